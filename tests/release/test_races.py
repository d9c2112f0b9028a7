"""Four versions of one set race behind a faulty proxy, and some of their runs are killed or frozen."""

import os
import random
import signal
import threading

import pytest

from tests.support import objects as o
from tests.support.kube import eventually
from tests.support.proxy import LOSE_REPLY, LOSE_REQUEST

SET = ("--set", "shop", "--prune")
LEASE = 3
KINDS = (o.config_map(), o.secret(), o.service(), o.deployment())


def version(number):
    stamp = {"metadata": {"labels": {"version": str(number)}}}
    some = [[], [o.secret()], [o.service()], [o.secret(), o.service("other")], []][number]
    given = [o.config_map(), o.config_map(f"only-{number}"), o.deployment(spec={"replicas": 0}), *some]
    return [o.edited(each, stamp) for each in given]


def content(objects):
    return sorted((each["kind"], each["metadata"]["name"], each["metadata"]["labels"]["version"]) for each in objects)


def live(kube):
    return content({**like, **each} for like in KINDS for each in kube.list(like, labelSelector="version"))


@pytest.mark.parametrize("seed", range(int(os.environ.get("KAPPLYX_TEST_SEEDS", 2))))
def test_the_set_ends_as_exactly_its_newest_successful_revision(kube, proxy, kx, seed):
    rng, drawing = random.Random(seed), threading.Lock()
    if rng.random() < 0.7:
        kx.apply(*version(0), *SET, "--note", "0")
    fates = {f"run-{number}": rng.choice([None, None, signal.SIGKILL, signal.SIGSTOP]) for number in (1, 2, 3, 4)}
    writes_left = {user: rng.randint(1, 8) for user in fates}
    runs, struck = {}, {}

    def fault(each):
        user = each.headers.get("Impersonate-User")
        with drawing:
            if each.is_write and user in runs:
                writes_left[user] -= 1
                if fates[user] and writes_left[user] == 0:
                    runs[user].popen.send_signal(struck.setdefault(user, fates[user]))
            return rng.choice([500, 502, LOSE_REPLY, LOSE_REQUEST]) if rng.random() < 0.2 else None

    proxy.inject(fault)
    for number, user in enumerate(fates, 1):
        flags = ["--note", number, "--as", user, "--as-group", "system:masters", *["--atomic"] * (number % 2)]
        runs[user] = kx.start("apply", *version(number), *SET, *flags, lease=LEASE)
    eventually(lambda: all(user in struck or run.popen.poll() is not None for user, run in runs.items()), 150)
    ended = {user: run.finish(signal.SIGCONT) for user, run in runs.items()}
    proxy.heal()
    told = "\n".join(f"{user}, {struck.get(user)}, exit {ran.code}:\n{ran.err}" for user, ran in ended.items())
    assert all(ran.code in (0, 3, -signal.SIGKILL) for ran in ended.values()), told
    history = kx.history(*SET[:2]) if kube.get(o.config_map("kapplyx.set.shop")) else []
    if not history or history[-1]["status"] != "succeeded":
        assert struck, told
        kx.apply(*version(0), *SET, "--note", "0")
        history = kx.history(*SET[:2])
    print(f"struck: {len(struck)}, exits: {[ran.code for ran in ended.values()]}, newest: {history[-1]['note']}")
    assert live(kube) == content(version(int(history[-1]["note"]))), told
    succeeded = {each["user"] for each in history if each["status"] == "succeeded"}
    assert {user for user, ran in ended.items() if ran.code == 0} <= succeeded, told
