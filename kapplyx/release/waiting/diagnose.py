"""Why is it not ready? Its Pods' states and the recent warning events, as far as we may read them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from kapplyx.cluster.client import Cluster
from kapplyx.core.errors import ApiError, KapplyxError
from kapplyx.core.model import Body, Collection, Ref, Target
from kapplyx.core.paths import dig, is_terminating
from kapplyx.rules import kinds
from kapplyx.rules.masking.redact import Masker
from kapplyx.rules.ordering import order
from kapplyx.rules.readiness import pods, status
from kapplyx.rules.readiness.dispatch import readiness_of
from kapplyx.rules.readiness.status import Readiness

SHOWN = 3

Versions = Mapping[Ref, Sequence[Body]]
"""The states of Secrets that a Pod may have read, besides the live ones."""


def list_pods(cluster: Cluster, workload: Body) -> list[Body]:
    """Raises if they cannot be listed."""
    template = kinds.of(workload).pod_template
    if not (selector := pods.selector(workload) if template else ""):
        return [workload] if template == () else []
    found = cluster.items(Collection(kinds.PODS, workload["metadata"]["namespace"]), {"labelSelector": selector})
    return [pod for pod in found if pods.belongs_to(pod, workload)]


def current_pods(cluster: Cluster, workload: Body, found: Sequence[Body]) -> list[Body]:
    """Those of its current template. An old one that crashes may be what the release is there to mend."""
    if not found or readiness_of(workload) == status.UNSEEN:
        return []
    replica_sets = Collection(kinds.REPLICA_SETS, workload["metadata"]["namespace"])
    has_owners = kinds.of(workload).pods_through
    owners = _first_page(cluster, replica_sets, labelSelector=pods.selector(workload)) if has_owners else []
    return [pod for pod in found if not is_terminating(pod) and pods.is_current(pod, workload, owners)]


def cause(
    cluster: Cluster, target: Target, body: Body, current: Sequence[Body], versions: Versions
) -> Readiness | None:
    """What stands behind an object's own status. `failed` means that one of its new Pods is stuck."""
    if target.ref.group_kind == kinds.CLAIM:
        return (
            Readiness(ready=True, detail="it is bound once a Pod uses it") if _awaits_consumer(cluster, body) else None
        )
    if kinds.of(body).pod_template is None or readiness_of(body) == status.UNSEEN:
        return None
    if failure := pods.replica_failure(body):
        return status.waiting(failure)
    unready = [pod for pod in current if not readiness_of(pod).ready]
    if pod := max(
        unready, key=lambda pod: (pods.is_stuck(pod, body), pod["metadata"]["creationTimestamp"]), default=None
    ):
        state, is_stuck = _state(cluster, pod, versions), pods.is_stuck(pod, body)
        # A probe's output and a volume that cannot be mounted are in events alone.
        event = None if is_stuck else _last_warning(cluster, target, pod)
        said = (
            f"; {_message(cluster, event, [pod], versions)}" if event and str(event.get("message")) not in state else ""
        )
        is_news = said or state not in ("Pending", "Running")
        whose = f"pod/{pod['metadata']['name']}: " if kinds.of(body).pod_template else ""
        return Readiness(failed=is_stuck, detail=f"{whose}{state}{said}") if is_news else None
    event = None if current else _last_warning(cluster, target, body)
    return status.waiting(str(event.get("message"))) if event else None


def explain(cluster: Cluster, target: Target, body: Body, found: Sequence[Body], versions: Versions) -> list[str]:
    unready = [pod for pod in found if not readiness_of(pod).ready]
    restarted = [pod for pod in found if pods.has_restarted(pod)]
    # A Pod's own state is in its error, but for its termination message.
    others = [pod for pod in unready if kinds.of(body).pod_template or status.termination_message(pod)]
    lines = [f"pod/{pod['metadata']['name']}: {_state(cluster, pod, versions)}" for pod in others[:SHOWN]]
    if others[SHOWN:]:
        lines.append(f"and {len(others) - SHOWN} more Pods")
    kills = ((pod, _probe_kill(cluster, pod)) for pod in restarted[:SHOWN] if pod not in others[:SHOWN])
    lines += [f"pod/{pod['metadata']['name']}: {kill}" for pod, kill in kills if kill]
    events = _events(cluster, target, "type=Warning")
    for event in sorted((event for event in events if _concerns(event, body, [*unready, *restarted])), key=_when)[
        -SHOWN:
    ]:
        about = event["involvedObject"]
        message = _message(cluster, event, [body, *found], versions)
        lines.append(f"event on {about['kind'].lower()}/{about['name']}: {event.get('reason')}: {message}")
    return lines


def masker_of(cluster: Cluster, pod: Body, versions: Versions) -> Masker | None:
    """For the Secrets that the Pod uses, and whose values it may print. None if one of them cannot be read."""
    needs = order.dependencies(Target.of(kinds.PODS, pod), pod, optional=True)
    used = {ref for ref in needs if ref.group_kind == kinds.SECRET}
    with suppress(KapplyxError):
        live = [cluster.get(Target(kinds.SECRETS, ref.namespace, ref.name)) for ref in used]
        return Masker(*live, *(each for ref in used for each in versions.get(ref, ())))
    return None


def _state(cluster: Cluster, pod: Body, versions: Versions) -> str:
    """A Pod's state, with the probe that has restarted it, and its termination message if that can be masked."""
    state = "; ".join(filter(None, (status.pod_state(pod), _probe_kill(cluster, pod))))
    if not (message := status.termination_message(pod)):
        return state
    masker = masker_of(cluster, pod, versions)
    return f"{state}; its termination message{f': {masker.text(message)}' if masker else ' cannot be masked'}"


def _probe_kill(cluster: Cluster, pod: Body) -> str | None:
    """Which probe has had a container stopped. The Pod's status shows only the exit code."""
    selector = f"involvedObject.uid={pod['metadata']['uid']},reason=Killing"
    events = _events(cluster, Target.of(kinds.PODS, pod), selector) if pods.has_restarted(pod) else []
    return next(filter(None, map(pods.probe_kill, sorted(events, key=_when, reverse=True))), None)


def _message(cluster: Cluster, event: Body, among: Sequence[Body], versions: Versions) -> str:
    """A probe's output is a program's, like a log, so it is shown only if the Pod's Secrets can be masked."""
    message = str(event.get("message")).strip()
    pod = next((pod for pod in among if pod["metadata"]["uid"] == event["involvedObject"].get("uid")), None)
    if not pod or not pods.quotes_program(event):
        return message
    masker = masker_of(cluster, pod, versions)
    return masker.text(message) if masker else f"{message.partition(':')[0]} (its output cannot be masked)"


def _last_warning(cluster: Cluster, target: Target, body: Body) -> Body | None:
    return max(
        _events(cluster, target, f"involvedObject.uid={body['metadata']['uid']},type=Warning"), key=_when, default=None
    )


def _awaits_consumer(cluster: Cluster, claim: Body) -> bool:
    """Its StorageClass says so. Whoever may not read that can learn it from the claim's events."""
    name = dig(claim, "spec", "storageClassName")
    if not name or pods.has_consumer(claim):
        return False
    with suppress(ApiError):
        return bool(dig(cluster.get(Target(kinds.STORAGE_CLASSES, "", name)), "volumeBindingMode") == pods.ON_FIRST_USE)
    selector = f"involvedObject.uid={claim['metadata']['uid']},reason={pods.ON_FIRST_USE}"
    return bool(_events(cluster, Target.of(kinds.CLAIMS, claim), selector))


def how_it_ended(cluster: Cluster, target: Target, uid: str) -> Readiness | None:
    """For a Job that has gone, by the events that its controller left."""
    for event in _events(cluster, target, f"involvedObject.uid={uid}"):
        if event.get("reason") == "Completed":
            return status.READY
        if event.get("type") == "Warning" and str(event.get("reason")).endswith(("Exceeded", "Policy")):
            return status.failed(f"{event['reason']}: {event.get('message')}")
    return None


def _events(cluster: Cluster, target: Target, selector: str) -> list[Body]:
    return _first_page(cluster, Collection(kinds.EVENTS, target.namespace or "default"), fieldSelector=selector)


def _first_page(cluster: Cluster, collection: Collection, **query: str) -> list[Body]:
    items: list[Body] = []
    with suppress(KapplyxError):
        items = next(cluster.pages(collection, query))["items"]
    return items


def _concerns(event: Body, body: Body, pods: Sequence[Body]) -> bool:
    about = event["involvedObject"]
    about_kind = about.get("apiVersion", "").rpartition("/")[0], about.get("kind")
    if about_kind == kinds.of(body).pods_through:  # it may have failed to make any Pod
        return bool(about.get("name", "").rpartition("-")[0] == body["metadata"]["name"])
    return any(about.get("uid") == each["metadata"]["uid"] for each in (body, *pods))


def _when(event: Body) -> str:
    return str(event.get("lastTimestamp") or event.get("eventTime") or event["metadata"]["creationTimestamp"])
