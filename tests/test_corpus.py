"""Real bundles, from the folder that KAPPLYX_CORPUS names (docs/development.md)."""

import os
from pathlib import Path

import pytest

CORPUS = os.environ.get("KAPPLYX_CORPUS")


@pytest.mark.own_plane
@pytest.mark.skipif(not CORPUS, reason="KAPPLYX_CORPUS is not set")
def test_real_bundles_are_created_in_one_run_and_then_left_alone(kube, proxy, kx):
    for bundle, count in (("kube-prometheus", 131), ("ingress-nginx", 19)):
        given = ("-R", "-f", Path(CORPUS, bundle))
        assert kx.diff(*given).json["summary"] == {"created": count}
        assert kx.apply(*given).json["summary"] == {"created": count}
        proxy.log.clear()
        assert kx.apply(*given).json["summary"] == {"unchanged": count}
        assert not proxy.writes()
        assert not [each for each in proxy.log if each.is_write and each.method != "POST"]
        kx.diff(*given, code=0)
