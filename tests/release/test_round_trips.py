"""Requests that need not wait for each other go together."""

import threading

from tests.support import objects as o

APP = (o.make("v1", "ServiceAccount", "web"), o.config_map(), o.service(), o.deployment())


def hold_until_all_have_come(proxy, *rounds):
    """Each round is a list of requests. Returns a check that those of each were all in flight together."""
    barriers = {path: barrier for paths in rounds for barrier in [threading.Barrier(len(paths))] for path in paths}
    met = []

    def hold(exchange):
        path = f"{exchange.method} {exchange.path.rpartition('/namespaces/')[2].partition('/')[2]}"
        if barrier := barriers.pop(path + "?members" * ("labelSelector" in exchange.query), None):
            try:
                barrier.wait(5)
                met.append(path)
            except threading.BrokenBarrierError:
                pass

    proxy.log.clear()
    proxy.inject(hold)
    proxy.armed.clear()
    return lambda: len(met) == sum(map(len, rounds))


def test_objects_of_all_stages_are_read_by_name_at_once(kube, proxy, kx):
    kx.apply(*APP, "--set=shop")
    names = ["serviceaccounts/web", "configmaps/settings", "services/web", "deployments/web"]
    met = hold_until_all_have_come(proxy, [f"GET {name}" for name in names])
    assert kx.apply(*APP, "--set=shop").json["summary"] == {"unchanged": 4}
    assert met()
