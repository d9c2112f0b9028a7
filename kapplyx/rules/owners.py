"""Whether a live object belongs to somebody else: to another set, or to a Helm release."""

import shlex
from typing import NamedTuple

from kapplyx.core.errors import Failure, OtherSet
from kapplyx.core.model import PART_OF, Body
from kapplyx.core.paths import annotation, label
from kapplyx.core.plan import Step


class HelmRelease(NamedTuple):
    name: str
    namespace: str

    def __str__(self) -> str:
        return f"the Helm release {self.name} (namespace {self.namespace})"


def helm_release(live: Body) -> HelmRelease | None:
    name = annotation(live, "meta.helm.sh/release-name")
    return HelmRelease(name, annotation(live, "meta.helm.sh/release-namespace") or "") if name else None


def is_others_crd(step: Step, live: Body) -> bool:
    """Whether a CRD of a chart's `crds/` was there before its set. It is then used as it is, as Helm would."""
    return step.policy.is_from_crds and not step.policy.adopt and label(live, PART_OF) != label(step.body, PART_OF)


def objection(step: Step, live: Body) -> Failure | None:
    """Why a set may not take the object. A Helm release that the set stands in for is no other owner."""
    ours, theirs = label(step.body, PART_OF), label(live, PART_OF)
    if not (ours and step.policy.set) or ours == theirs or step.policy.adopt or step.policy.is_from_crds:
        return None
    if theirs:
        return None if theirs in step.policy.takes_from else OtherSet(theirs)
    name, namespace = step.policy.set
    release, instance = helm_release(live), label(step.body, "app.kubernetes.io/instance")
    if not release or (release.namespace == namespace and release.name in (name, instance)):
        return None
    return Failure(f"it belongs to {release}; pass --adopt to take it over")


def takeover_warning(step: Step, live: Body) -> str | None:
    """What to say before writing an object that Helm has deployed."""
    release = helm_release(live)
    if release and not step.policy.set:
        return f"it belongs to {release}, whose next upgrade may undo this, and whose uninstall deletes it"
    if not release and not any(each.get("manager") == "helm" for each in live["metadata"].get("managedFields") or []):
        return None
    name, namespace = release or ("RELEASE", "NAMESPACE")
    command = shlex.join(["kubectl", "delete", "secret", "-n", namespace, "-l", f"owner=helm,name={name}"])
    danger = "Do not run helm uninstall, which deletes the app"
    return f"taking it over from Helm. {danger}; retire Helm's record with: {command}"
