"""Why is it not ready? Its Pods' states and the recent warning events, as far as we may read them."""

from collections.abc import Sequence
from contextlib import suppress

from kapplyx.cluster.client import Cluster
from kapplyx.core.errors import KapplyxError
from kapplyx.core.model import Body, Collection, Target
from kapplyx.core.paths import dig
from kapplyx.rules import kinds, status
from kapplyx.rules.readiness import readiness_of

SHOWN = 3

_OPERATORS = {
    "In": "{key} in ({values})",
    "NotIn": "{key} notin ({values})",
    "Exists": "{key}",
    "DoesNotExist": "!{key}",
}


def explain(cluster: Cluster, target: Target, body: Body) -> list[str]:
    pods: list[Body] = []
    events: list[Body] = []
    with suppress(KapplyxError):
        if kinds.of(body).pod_template and (selector := _selector(body)):
            pods = _first_page(cluster, Collection(kinds.PODS, target.namespace), labelSelector=selector)
    with suppress(KapplyxError):
        events = _first_page(
            cluster, Collection(kinds.EVENTS, target.namespace or "default"), fieldSelector="type=Warning"
        )
    unready = [pod for pod in pods if not readiness_of(pod).ready]
    lines = [f"pod/{pod['metadata']['name']}: {status.pod_state(pod)}" for pod in unready[:SHOWN]]
    if unready[SHOWN:]:
        lines.append(f"and {len(unready) - SHOWN} more Pods")
    related = sorted((event for event in events if _concerns(event, body, unready)), key=_when)
    for event in related[-SHOWN:]:
        about = event["involvedObject"]
        lines.append(f"event on {about['kind'].lower()}/{about['name']}: {event.get('reason')}: {event.get('message')}")
    return lines


def _first_page(cluster: Cluster, collection: Collection, **query: str) -> list[Body]:
    items: list[Body] = next(cluster.pages(collection, query))["items"]
    return items


def _selector(workload: Body) -> str:
    terms = [f"{key}={value}" for key, value in (dig(workload, "spec", "selector", "matchLabels") or {}).items()]
    for term in dig(workload, "spec", "selector", "matchExpressions") or []:
        terms.append(_OPERATORS[term["operator"]].format(key=term["key"], values=",".join(term.get("values") or [])))
    return ",".join(terms)


def _concerns(event: Body, body: Body, pods: Sequence[Body]) -> bool:
    about = event["involvedObject"]
    about_kind = about.get("apiVersion", "").rpartition("/")[0], about.get("kind")
    if about_kind == kinds.of(body).pods_through:  # it may have failed to make any Pod
        return bool(about.get("name", "").rpartition("-")[0] == body["metadata"]["name"])
    return any(about.get("uid") == each["metadata"]["uid"] for each in (body, *pods))


def _when(event: Body) -> str:
    return str(event.get("lastTimestamp") or event.get("eventTime") or event["metadata"]["creationTimestamp"])
