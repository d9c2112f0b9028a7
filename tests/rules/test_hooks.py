import pytest

from kapplyx.rules.ordering.hooks import hook_of
from tests.support import objects as o

ARGO = "argocd.argoproj.io/hook"


@pytest.mark.parametrize(
    ("annotations", "events"),
    [
        ({}, None),
        ({"helm.sh/hook": " Pre-Install , post-delete"}, {"pre-install"}),
        ({"helm.sh/hook": "test-success"}, set()),
        ({"helm.sh/hook": "crd-install"}, None),
        ({ARGO: "PreSync"}, None),
        ({ARGO: "Sync,SyncFail"}, None),
        ({ARGO: "PostDelete"}, set()),
        ({ARGO: "Skip", "helm.sh/hook": "pre-install"}, set()),
    ],
)
def test_what_is_a_hook_and_when_it_runs(annotations, events):
    hook = hook_of(o.secret(annotations=annotations))
    assert (hook and hook.events) == events


@pytest.mark.parametrize(("written", "weight"), [("-5", -5), ("", 0), ("heavy", 0)])
def test_weights(written, weight):
    assert hook_of(o.secret(annotations={"helm.sh/hook": "test", "helm.sh/hook-weight": written})).weight == weight
