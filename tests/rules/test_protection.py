import pytest

from kapplyx.rules.protection import why_protected
from tests.support import objects as o

ARGO = "argocd.argoproj.io/sync-options"
FLUX = "kustomize.toolkit.fluxcd.io/prune"


@pytest.mark.parametrize(
    ("key", "value", "protected"),
    [
        ("kapplyx/prune", "False", True),
        ("kapplyx/prune", "never", True),
        ("kapplyx/prune", "true", False),
        ("helm.sh/resource-policy", " Keep", True),
        (ARGO, "ServerSideApply=true, Prune=false", True),
        (ARGO, "Delete=false", True),
        (ARGO, "PruneLast=true,Validate=false", False),
        (FLUX, "disabled", True),
        (FLUX, "enabled", False),
        ("kapp.k14s.io/delete-strategy", "orphan", True),
        ("kapp.k14s.io/delete-strategy", "", False),
        ("cli-utils.sigs.k8s.io/on-remove", "keep", True),
    ],
)
def test_annotations(key, value, protected):
    assert (key in (why_protected(o.config_map(annotations={key: value})) or "")) == protected


def test_only_flux_takes_a_label():
    assert why_protected(o.config_map(labels={FLUX: "disabled"}))
    assert not why_protected(o.config_map(labels={"helm.sh/resource-policy": "keep"}))
