"""The marks that keep an object from being pruned: ours, and those that users wrote for other tools."""

from kapplyx.core.model import Body
from kapplyx.core.paths import label
from kapplyx.rules.unchecked import mapping

_FLUX = "kustomize.toolkit.fluxcd.io/prune"
_OURS = "kapplyx/prune"
_MARKS = {
    "helm.sh/resource-policy": {"keep"},
    "argocd.argoproj.io/sync-options": {"prune=false", "prune=confirm", "delete=false", "delete=confirm"},
    _FLUX: {"disabled"},
    "kapp.k14s.io/delete-strategy": {"orphan"},
    "cli-utils.sigs.k8s.io/on-remove": {"keep"},
    "client.lifecycle.config.k8s.io/deletion": {"detach"},
}


def keep_marks(body: Body) -> dict[tuple[str, str, str], str]:
    """The path of each annotation or label that protects the object, with the part of its value that does."""
    annotations = mapping(body, "metadata", "annotations")
    found = {
        ("metadata", "annotations", key): part.strip()
        for key, marks in _MARKS.items()
        if annotations.get(key)
        for part in annotations[key].split(",")[::-1]
        if part.strip().lower() in marks
    }
    if (ours := (annotations.get(_OURS) or "").strip()).lower() not in ("", "true"):  # "no" is meant as "false"
        found = {("metadata", "annotations", _OURS): ours, **found}
    if (label(body, _FLUX) or "").lower() in _MARKS[_FLUX]:  # Flux takes a label too
        found["metadata", "labels", _FLUX] = "disabled"
    return found


def why_protected(live: Body) -> str | None:
    for (_, section, key), value in keep_marks(live).items():
        return f'it is {"labelled" if section == "labels" else "annotated"} {key}: "{value}"'
    return None
