"""The marks that keep an object from being pruned: ours, and those that users wrote for other tools."""

from kapplyx.core.model import Body
from kapplyx.core.paths import annotation, label

_FLUX = "kustomize.toolkit.fluxcd.io/prune"
_MARKS = {
    "kapplyx/prune": {"false"},
    "helm.sh/resource-policy": {"keep"},
    "argocd.argoproj.io/sync-options": {"prune=false", "prune=confirm", "delete=false", "delete=confirm"},
    _FLUX: {"disabled"},
    "kapp.k14s.io/delete-strategy": {"orphan"},
    "cli-utils.sigs.k8s.io/on-remove": {"keep"},
    "client.lifecycle.config.k8s.io/deletion": {"detach"},
}


def why_protected(live: Body) -> str | None:
    for key, marks in _MARKS.items():
        for part in (annotation(live, key) or "").split(","):
            if part.strip().lower() in marks:
                return f'it is annotated {key}: "{part.strip()}"'
    if (label(live, _FLUX) or "").lower() in _MARKS[_FLUX]:  # Flux takes a label too
        return f'it is labelled {_FLUX}: "disabled"'
    return None
