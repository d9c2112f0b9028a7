"""A random chart, in as many versions as a history needs."""

import json
from typing import NamedTuple

from tests.support import objects as o
from tests.support.charts import chart, telling

RUNS = ("Job", "Pod")
EVENTS = [f"{when}-{event}" for event in ("install", "upgrade", "rollback", "delete") for when in ("pre", "post")]
BEFORE, SUCCEEDED, FAILED = "before-hook-creation", "hook-succeeded", "hook-failed"
POLICIES = [(), (), (BEFORE,), (BEFORE, SUCCEEDED), (BEFORE, FAILED), (BEFORE, SUCCEEDED, FAILED)] * 2
POLICIES += [(SUCCEEDED,), (SUCCEEDED,), (SUCCEEDED, FAILED), (SUCCEEDED, FAILED), (FAILED,)]
PASSWORD = """apiVersion: v1
kind: Secret
metadata: {name: login}
data:
  password: {{ dig "data" "password" (randAlphaNum 16 | b64enc) (lookup "v1" "Secret" .Release.Namespace "login") }}
"""


class Part(NamedTuple):
    """One object of the chart. It is a hook if it has events."""

    kind: str
    name: str
    is_in_subchart: bool
    is_kept: bool = False
    events: tuple = ()
    weight: int = 0
    policies: tuple = ()

    @property
    def key(self):
        return f"{self.kind}/{self.name}"

    def manifest(self, group, content):
        annotations = {
            "helm.sh/hook": ",".join(self.events),
            "helm.sh/hook-weight": self.weight and str(self.weight),
            "helm.sh/hook-delete-policy": ",".join(self.policies),
            "helm.sh/resource-policy": self.is_kept and "keep",
        }
        image = f"app:{content['version']}"
        body = {
            "ConfigMap": o.config_map(self.name, content),
            "Secret": o.make("v1", "Secret", self.name, stringData={"version": content["version"]}),
            "ServiceAccount": o.make("v1", "ServiceAccount", self.name, labels=content),
            "Widget": o.widget(group, self.name, spec=content),
            "Job": o.job(self.name, image, managedBy="example.com/test"),  # the controller would take a second
            "Pod": o.make("v1", "Pod", self.name, spec=o.pod_spec(image, restartPolicy="Never", **NO_TOKEN)),
        }[self.kind]
        return o.annotated(body, {key: value for key, value in annotations.items() if value})


NO_TOKEN = {"automountServiceAccountToken": False}  # its volume has a random name


def crd(group, number):
    return o.labelled(o.crd(group), version=str(number))


class Version(NamedTuple):
    number: int
    parts: tuple
    has_crd: bool
    has_subchart: bool
    has_optional_field: bool
    told: tuple

    @property
    def rendered(self):
        return [each for each in self.parts if self.has_subchart or not each.is_in_subchart]

    @property
    def members(self):
        return {"ConfigMap/app", "Secret/login", *(each.key for each in self.rendered if not each.events)}

    def write(self, folder, group):
        """CRDs are cluster-wide, so each release has a `group` of its own."""
        expressions = {
            "install": ".Release.IsInstall",
            "upgrade": ".Release.IsUpgrade",
            "revision": ".Release.Revision",
            "previous": 'dig "data" "version" "none" (lookup "v1" "ConfigMap" .Release.Namespace "app")',
            # On an install, Helm 4 sees the chart's new CRD only by chance.
            "served": f'or .Release.IsInstall (.Capabilities.APIVersions.Has "{group}.example.com/v1/Widget")',
        }
        app = telling("app", version=self.number, values="toJson .Values", **{k: expressions[k] for k in self.told})
        content = {"version": "{{ .Chart.AppVersion }}", "given": "{{ .Values.global.given }}"}
        content |= {key: f"{{{{ {expressions[key]} }}}}" for key in ("install", "revision") if key in self.told}
        content |= {"optional": "yes"} if self.has_optional_field else {}
        own, subcharts = (
            [json.dumps(each.manifest(group, content)) for each in self.parts if each.is_in_subchart == is_in]
            for is_in in (False, True)
        )
        chart(
            folder,
            app,
            PASSWORD,
            *own,
            values={"global": {"given": "none"}, "sub": {"enabled": self.has_subchart}},
            crds=[crd(group, self.number)] if self.has_crd else [],
            dependencies=[{"name": "sub", "version": "1.0.0", "condition": "sub.enabled"}],
            appVersion=str(self.number),
        )
        chart(folder / "charts" / "sub", *subcharts, appVersion=str(self.number))
        return folder


class RandomChart:
    def __init__(self, random):
        self._random, self._count = random, 0
        self.has_widgets = random.random() < 0.3
        self._gains_crd = random.random() < 0.15
        kinds = ["ConfigMap", "Secret", "ServiceAccount", *["Widget"] * 2 * self.has_widgets]
        members = [
            Part(random.choice(kinds), f"member-{n}", random.random() < 0.3, random.random() < 0.15) for n in range(3)
        ]
        hooks = [self._hook(kind) for kind in (random.choice(RUNS), *random.choices([*kinds, *RUNS], k=3))]
        self._parts = [*members, *{each.key: each for each in hooks}.values()]
        told = ("install", "upgrade", "revision", "previous", *["served"] * self.has_widgets)
        self._told = tuple(each for each in told if random.random() < 0.6)

    def _hook(self, kind):
        """Few names and weights, so that there are ties."""
        random = self._random
        events = random.sample([*EVENTS, *EVENTS[:4], "test"], random.randint(1, 4))
        return Part(
            kind,
            f"hook-{random.choice('ab')}",
            random.random() < 0.25,
            events=tuple(dict.fromkeys(events)),
            weight=random.choice([0, 0, 0, -1, 2, 10]),
            policies=random.choice(POLICIES),
        )

    def next_version(self):
        random = self._random
        self._count += 1
        return Version(
            self._count,
            tuple(each for each in self._parts if random.random() < (0.9 if each.events else 0.65)),
            has_crd=self.has_widgets or (self._gains_crd and random.random() < 0.5),
            has_subchart=random.random() < 0.75,
            has_optional_field=random.random() < 0.5,
            told=self._told,
        )
