"""`kapplyx/restart-on-change`."""

import json
import signal

from tests.support import objects as o

SET = ("--set", "shop", "--prune")
IDLE = {"replicas": 0}
READS = {"envFrom": [{"configMapRef": {"name": "settings"}}, {"secretRef": {"name": "login"}}]}
RESTARTS = {"kapplyx/restart-on-change": "true"}
CREATE_ONLY = {"kapplyx/create-only": "true"}


def stamp(kube, name="web"):
    return kube.get(o.deployment(name))["spec"]["template"]["metadata"].get("annotations")


def test_a_change_restarts_exactly_the_annotated_workloads_that_read_it(kube, kx):
    web = o.annotated(o.deployment(spec=IDLE, container=READS), RESTARTS)
    others = (
        o.deployment("plain", spec=IDLE, container=READS),
        o.annotated(o.deployment("other", spec=IDLE), RESTARTS),
    )
    created = kx.apply(o.config_map(), o.secret(), web, *others, *SET)
    first = stamp(kube)
    assert first["kapplyx/config-version"] not in created.out  # which has the Secret's uid
    for configuration in (
        (o.config_map(data={"a": "2"}), o.secret()),
        (o.config_map(data={"a": "2"}), o.secret(value="2")),
    ):
        given = (*configuration, web, *others, *SET)
        foretold, ran = kx.diff(*given), kx.apply(*given, "--atomic")
        assert foretold.results[2]["changes"] == ran.results[2]["changes"] != []
        assert [each["action"] for each in ran.results[2:]] == ["replaced", "unchanged", "unchanged"]
        assert kx.apply(*given).json["summary"] == {"unchanged": 5}
    kx("rollback", *SET[:2], "--to", "1")
    assert stamp(kube) == first and stamp(kube, "plain") is None
    # The same value under another uid gives another stamp, so the stamp alone confirms no guess.
    kube.delete(o.secret())
    kx.apply(o.config_map(), o.secret(), web, *others, *SET)
    assert stamp(kube) != first


def test_a_create_only_secret_restarts_nothing_and_sync_restarts_on_an_edit(kube, kx):
    web = o.annotated(o.deployment(spec=IDLE, container=READS), RESTARTS)
    kx.apply(o.config_map(), o.annotated(o.secret(), CREATE_ONLY), web)
    random = o.annotated(o.secret(value="random"), CREATE_ONLY)
    kx.diff(o.config_map(), random, web, code=0)
    path = kx.write(o.config_map(), random, web)
    process = kx.start("sync", "-f", path, "-o", "json")
    process.says("Watching")
    kx.write(o.config_map(data={"a": "2"}), random, web, name=path.name)
    assert [each["kind"] for each in process.events(2)] == ["ConfigMap", "Deployment"]
    assert "config-version" in json.dumps(process.events(2)[1]["changes"]) and process.finish(signal.SIGTERM)
