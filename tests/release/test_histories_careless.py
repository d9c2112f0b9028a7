"""Random histories of a careless team. After every move, nothing may be lost that `--allow-loss` did not name.

The team deploys a folder with `-R`, and with `--ignore` for a password that `helm template` makes anew each time.
A slip lasts for one run. A failure prints its moves.
"""

import base64
import itertools
import json
import shutil
from random import Random

import pytest

from tests.support import objects as o
from tests.support.kube import eventually
from tests.support.valuables import BY_HAND, GENERATED, declared_fields, valuables
from tests.support.world import RECORD, REFUSED, SET, World, killed_after, seeds

MOVES = 7
WEIGHTS = {
    "apply": 30,
    "killed_apply": 10,
    "failed_atomic": 8,
    "rollback": 10,
    "killed_rollback": 3,
    "consent": 12,
    "add_key": 12,
    "use_field": 6,
    "delete_workload": 4,
    "restore": 4,
}
FILES = {
    "settings": "settings.yaml",
    "schema": "schema.yaml",
    "password": "chart.yaml",
    "db": "chart.yaml",
    "claim": "more/claim.yaml",
    "login": "more/login.yaml",
}
SLIPS = {
    **{f"drop {name}": 0.25 for name in FILES if name != "settings"},
    "drop the chart": 0.2,
    "drop a field": 0.15,
    "empty a file": 0.1,
    "forget -R": 0.1,
    "forget --ignore": 0.15,
    "forget --prune": 0.15,
}
REFUSABLE = {"drop a field", "empty a file", "forget -R", "forget --ignore"}
CLAIM = o.annotated(o.claim("none", "claim"), {"kapplyx/wait": "false"})
DATA = o.claim("none", "data-db-0")
DB = o.deployment(
    "db",
    "StatefulSet",
    {"replicas": 0, "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": DATA["spec"]}]},
    container={"envFrom": [{"secretRef": {"name": "password"}}]},
)


def schema(group, *fields):
    return o.crd(group, spec={"type": "object", "properties": {field: {"type": "string"} for field in fields}})


class History:
    def __init__(self, seed, world, proxy, kx):
        self.random, self.world, self.kube, self.proxy, self.kx = Random(seed), world, world.kube, proxy, kx
        self.group = self.kube.namespace
        self.crd, self.theirs = schema(self.group, "size", "note"), o.widget(self.group, spec={"size": "1"})
        self.numbers = itertools.count(1)
        self.held = set()
        self.were_live = set()
        self.of_data = set()  # the passwords that the database has run with

    def play(self):
        self.apply(self.slips() if self.random.random() < 0.4 else set())
        if self.random.random() < 0.5:
            self.add_key()
        self.use_field()
        for name in self.random.choices(list(WEIGHTS), WEIGHTS.values(), k=MOVES):
            getattr(self, name)()

    def slips(self):
        return {slip for slip, probability in SLIPS.items() if self.random.random() < probability}

    # What kapplyx is asked to do

    def apply(self, slips=None, flags=(), fault=None):
        slips = self.slips() if slips is None else slips
        folder, unread = self.write_files(slips)
        usual = {"-R": (), "--prune": (), "--ignore": ("secret/password:data.password",)}
        usual = [word for flag, rest in usual.items() if f"forget {flag}" not in slips for word in (flag, *rest)]
        serial = ["--concurrency", 1] if fault else []  # so that a seed always hits the same write
        there = [body for body in unread if self.kube.alive(body)]
        print("apply", *flags, sorted(slips))
        code = self.run("apply", "-f", folder, *usual, *serial, *flags, fault=fault)
        assert all(map(self.kube.alive, there)), "pruned what it had failed to read"
        assert code == 0 or fault or (code == 2 and slips & REFUSABLE), "failed for no reason"

    def killed_apply(self):
        self.apply(fault=self.kill(9))

    def failed_atomic(self):
        writes, doomed = itertools.count(), self.random.randrange(4)
        print(f"(write {doomed} of an object is refused)")

        def fault(exchange):
            name = (exchange.body or {}).get("metadata", {}).get("name")
            return exchange.is_write and name in FILES and next(writes) == doomed

        self.apply(flags=["--atomic"], fault=fault)

    def rollback(self, fault=None):
        listed = list(self.world.revisions())
        flags = ["--to", self.random.choice(listed)] if listed and self.random.random() < 0.7 else []
        print("rollback", *flags)
        self.run("rollback", *flags, fault=fault)

    def killed_rollback(self):
        self.rollback(self.kill(5))

    def kill(self, most):
        last = self.random.randint(1, most)
        print(f"(killed after {last} writes)")
        return killed_after(last)

    def consent(self):
        """Make the slip that would lose something, and name it. Then it has to go, and nothing else may."""
        ways = {
            ("claim", "pvc/claim"): [{"drop claim"}],
            ("key", "secret/login"): [{"drop login"}],
            ("key", "secret/password"): [{"drop password"}],
            ("password", "secret/password"): [{"forget --ignore"}, {"drop the chart"}],
            ("field", f"crd/{self.crd['metadata']['name']}"): [{"drop a field"}],
        }
        choices = [(each, slips) for each in sorted(self.held) for slips in ways.get(each[:2], ())]
        if choices := [(each, slips) for each, slips in choices if not self.is_restored(each.holder)]:
            valuable, slips = self.random.choice(choices)
            self.apply(slips, ["--allow-loss", valuable.holder])
            assert valuable not in self.held, f"--allow-loss did not let go of {valuable}"

    def is_restored(self, holder):
        """A prune leaves such an object, since it may be a copy."""
        kind, name = holder.split("/")
        managers = self.kube.get(o.secret(name))["metadata"]["managedFields"] if kind == "secret" else ()
        return {each["manager"] for each in managers} & {"velero", "kapplyx"} == {"velero"}

    def write_files(self, slips):
        """Returns the folder, and the manifests that were meant to be read and will not be."""
        number = next(self.numbers)
        bodies = {
            "settings": o.config_map(data={"version": str(number)}),
            "schema": schema(self.group, "size") if "drop a field" in slips else self.crd,
            "password": o.secret("password", f"{GENERATED}{number}"),
            "db": DB,
            "claim": CLAIM,
            "login": o.secret("login", f"given-{number // 2}"),
        }
        dropped = {name for name in FILES if f"drop {name}" in slips}
        dropped |= {"db", "password"} if "drop the chart" in slips else set()
        bodies = {name: body for name, body in bodies.items() if name not in dropped}
        emptied = FILES[self.random.choice(list(bodies))] if "empty a file" in slips else None
        folder, unread = self.kx.folder / "deploy", []
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "more").mkdir(parents=True)
        for name, body in bodies.items():
            file = FILES[name]
            comment = f"# Source: shop/templates/{name}.yaml\n" if file == "chart.yaml" else ""
            with (folder / file).open("a") as stream:
                stream.write("" if file == emptied else f"---\n{comment}{json.dumps(body)}\n")
            if (file == emptied) != ("/" in file and "forget -R" in slips):  # with both, nothing tells of it
                unread.append(body)
        return folder, unread

    def run(self, *args, fault):
        start = len(self.proxy.log)
        self.proxy.inject(lambda exchange: REFUSED if fault and fault(exchange) else None)
        self.proxy.armed.clear()  # a run may end before its fault is due
        ran = self.kx(*args, "--set", SET, "-n", self.kube.namespace, "--timeout", "30s", code=None)
        self.proxy.heal()
        self.world.hurry_lock()
        print(f"    exit {ran.code}")
        print("".join(f"      | {line}\n" for line in (ran.err + ran.out).splitlines()), end="")
        assert ran.code in (0, 2, 3)
        written = {each.path for each in self.proxy.log[start:] if each.wrote}
        written.discard(self.kube.path(RECORD))  # to take a killed run's lock over
        assert ran.code != 2 or not written, "a refused run made changes"
        self.check_nothing_is_lost(args)
        self.run_the_database()
        return ran.code

    # What others do

    def run_the_database(self):
        """Its first Pod makes a claim, and locks the data in it with the password."""
        if (passwords := {each for each in self.held if each.sort == "password"}) and self.kube.alive(DB):
            self.of_data |= passwords
            if not self.kube.get(DATA):
                self.kube.create(DATA, by="kube-controller-manager")
                self.look()

    def add_key(self):
        secret = o.secret(self.random.choice(["login", "password"]))
        by = self.random.choice(["kubectl-edit", "kubectl-patch", "Mozilla", "OpenAPI-Generator"])
        if self.kube.get(secret):
            key = f"{BY_HAND}{next(self.numbers)}"
            print(by, "adds", key, "to", secret["metadata"]["name"])
            self.kube.patch(secret, {"data": {key: base64.b64encode(b"only copy").decode()}}, by=by)
            self.look()

    def use_field(self):
        if (crd := self.kube.get(self.crd)) and "note" in declared_fields(crd):
            theirs = o.edited(self.theirs, {"spec": {"note": f"{BY_HAND}{next(self.numbers)}"}})
            print("another team stores", theirs["spec"])

            def is_stored():  # the server takes a moment to follow a CRD
                patch = ("PATCH", self.kube.path(theirs), theirs, "application/apply-patch+yaml")
                status, live = self.kube.request(*patch, fieldManager="another-team")
                return status < 300 and live["spec"] == theirs["spec"]

            eventually(is_stored)
            self.look()

    def delete_workload(self):
        print("delete db by hand")
        self.world.remove(DB)

    def restore(self):
        print("restore from a backup")
        self.world.restore([o.secret("login"), o.secret("password"), DB])

    # The promise

    def look(self):
        self.held = valuables(self.kube, self.crd, self.theirs)
        self.were_live |= self.held

    def check_nothing_is_lost(self, args):
        before, earlier = self.held, set(self.were_live)
        self.look()
        successor = next((each for each in self.held if each.sort == "password"), None)
        for lost in before - self.held:
            is_unused = lost.sort == "password" and not successor and lost not in self.of_data
            is_taken_back = lost.sort == "password" and args[0] == "rollback" and successor in earlier
            assert lost.holder in args or is_unused or is_taken_back, f"lost {lost}"


@pytest.mark.parametrize("seed", seeds(6))
def test_a_careless_history_loses_nothing_unasked(kube, proxy, kx, unique, seed):
    history = History(seed, World(kube, f"{unique}-shop"), proxy, kx)
    try:
        history.play()
    finally:
        kube.request("DELETE", kube.path(history.crd))  # hundreds of them would slow the server down
