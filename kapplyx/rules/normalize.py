"""Turn a manifest into what is sent: less what the server wrote, plus the digest of its field paths."""

import base64
import hashlib
import json
from collections.abc import Iterator
from typing import Any

from kapplyx.core.model import CRD, DIGEST, JOB, LAST_APPLIED, PART_OF, POD, SECRET, SERVICE, Body, group_kind
from kapplyx.core.paths import Pattern, annotation, dig, patterns, with_value, without

SERVER_METADATA = frozenset(
    {
        "creationTimestamp",
        "deletionGracePeriodSeconds",
        "deletionTimestamp",
        "generation",
        "managedFields",
        "resourceVersion",
        "selfLink",
        "uid",
    }
)

# Records that a manifest has only because it was copied from a cluster.
_RECORDS = (
    ("annotations", DIGEST),
    ("annotations", LAST_APPLIED),
    ("annotations", "deployment.kubernetes.io/revision"),  # an old one never converges
    ("annotations", "deprecated.daemonset.template.generation"),
    ("labels", PART_OF),  # membership comes from --set alone, or a copy could be pruned
)

JOB_GENERATED = patterns(
    "spec.selector",
    *(
        f"{metadata}.labels.{prefix}{key}"
        for metadata in ("metadata", "spec.template.metadata")
        for prefix in ("", "batch.kubernetes.io/")
        for key in ("controller-uid", "job-name")
    ),
)
VOLUME_BINDING = patterns(
    "metadata.annotations.pv.kubernetes.io/b*",
    "metadata.annotations.volume.kubernetes.io/*",
    "metadata.annotations.volume.beta.kubernetes.io/storage-provisioner",
)
TOKEN_DATA = patterns(
    "data.token", 'data["ca.crt"]', "data.namespace", "metadata.annotations.kubernetes.io/service-account.uid"
)

# Where a blank is a placeholder for what a controller fills in. "Cg==" is kubebuilder's blank.
_BLANKS = (None, "", "Cg==")
_PLACEHOLDERS = {
    CRD: ("spec", "conversion", "webhook", "clientConfig", "caBundle"),
    ("apiregistration.k8s.io", "APIService"): ("spec", "caBundle"),
    ("", "PersistentVolumeClaim"): ("spec", "volumeName"),
    SERVICE: ("spec", "clusterIP"),
}


def prepare(manifest: Body, keep: tuple[Pattern, ...] = ()) -> tuple[Body, tuple[Pattern, ...]]:
    """The body to send, and the paths at which the live object's values are to be kept."""
    residue = _export_residue(manifest)
    body = without_server_fields(manifest)
    for section, key in _RECORDS:
        if dig(body["metadata"], section, key) is not None:
            body = without(body, ("metadata", section, key))
    for pattern in residue:
        body = without(body, pattern)
    body = _without_placeholders(body)
    if group_kind(body) == SECRET:
        body = _fold_string_data(body)
    keep = (*keep, *residue)
    return with_value(body, ("metadata", "annotations", DIGEST), digest(body, keep)), keep


def without_server_fields(body: Body) -> Body:
    remains = {key: value for key, value in body.items() if key != "status"}
    remains["metadata"] = {key: value for key, value in body["metadata"].items() if key not in SERVER_METADATA}
    return remains


def digest(body: Body, keep: tuple[Pattern, ...] = ()) -> str:
    """Changes when a field is added or dropped. It holds no values, so it gives no Secret away.

    The kept paths count too: what `--keep` spared must go once the flag does.
    """
    lines = sorted(_leaf_paths(body, "")) + sorted(json.dumps(pattern) for pattern in keep)
    return "v1:" + hashlib.sha256("\n".join(lines).encode()).hexdigest()[:32]


def _leaf_paths(value: Any, path: str) -> Iterator[str]:
    for step, item in value.items() if type(value) is dict else enumerate(value):
        if item and type(item) in (dict, list):
            yield from _leaf_paths(item, f"{path}\0{step}")
        else:
            yield f"{path}\0{step}"


def _export_residue(manifest: Body) -> tuple[Pattern, ...]:
    """In the output of `kubectl get`, the fields that are true only of the cluster it came from."""
    metadata = manifest["metadata"]
    if not (metadata.get("uid") or metadata.get("resourceVersion")):
        return ()
    kind = group_kind(manifest)
    residue = patterns("metadata.ownerReferences")  # a stale owner gets the copy collected
    if kind == SERVICE and dig(manifest, "spec", "clusterIP") != "None":
        residue += patterns("spec.clusterIP", "spec.clusterIPs")
    elif kind == JOB and not dig(manifest, "spec", "manualSelector"):
        residue += JOB_GENERATED
    elif kind == POD:
        residue += patterns("spec.nodeName", "spec.ephemeralContainers")
    elif kind == SECRET and manifest.get("type") == "kubernetes.io/service-account-token":
        residue += TOKEN_DATA
    elif kind == ("", "PersistentVolume"):
        residue += VOLUME_BINDING + patterns("spec.claimRef.uid", "spec.claimRef.resourceVersion")
    elif kind == ("", "PersistentVolumeClaim"):
        residue += VOLUME_BINDING
        if annotation(manifest, "pv.kubernetes.io/bound-by-controller"):
            residue += patterns("spec.volumeName")
    return residue


def _without_placeholders(body: Body) -> Body:
    kind = group_kind(body)
    if kind in _PLACEHOLDERS:
        return _without_blank(body, _PLACEHOLDERS[kind])
    if kind[0] == "admissionregistration.k8s.io" and isinstance(body.get("webhooks"), list):
        hooks = [_without_blank(hook, ("clientConfig", "caBundle")) for hook in body["webhooks"]]
        return {**body, "webhooks": hooks}
    if kind == ("rbac.authorization.k8s.io", "ClusterRole") and body.get("aggregationRule"):
        return {key: value for key, value in body.items() if key != "rules"}
    return body


def _without_blank(body: Body, keys: tuple[str, ...]) -> Body:
    return without(body, keys) if dig(body, *keys) in _BLANKS else body


def _fold_string_data(secret: Body) -> Body:
    """The server never returns `stringData`, so it could never be compared."""
    plain = secret.get("stringData") or {}
    folded = {key: value for key, value in secret.items() if key != "stringData"}
    if plain:
        encoded = {key: base64.b64encode((value or "").encode()).decode() for key, value in plain.items()}
        folded["data"] = {**(secret.get("data") or {}), **encoded}
    return folded
