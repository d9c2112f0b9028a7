"""For random inputs and live edits, `diff`, a saved plan, `apply` and the cluster tell one story.

The oracles here share no code with kapplyx. They work from its JSON output and from what a second client reads.
"""

import copy
import json
import os
import random
from collections import Counter
from functools import reduce
from operator import getitem

import pytest

from tests.support import objects as o

ROUNDS = 10
PRUNE = ("--set", "shop", "--prune")
POD = ("spec", "template", "spec")
APP = (*POD, "containers", 0)
WEB, DNS, SETTINGS, SEED, EXTRA = OBJECTS = (
    o.deployment(),
    o.service("dns"),
    *(o.config_map(name) for name in ("settings", "seed", "extra")),
)

MOUNTS = [{"name": "v", "mountPath": path} for path in ("/a", "/b", "/c")]
PORTS = [(53, "TCP"), (53, "UDP"), (80, "TCP")]
CONTAINER_PORTS = [{"containerPort": number, "protocol": protocol} for number, protocol in PORTS]
SERVICE_PORTS = [{"name": f"{p.lower()}-{number}", "port": number, "protocol": p} for number, p in PORTS]
TOLERATIONS = [{"key": "pool", "effect": effect} for effect in ("NoSchedule", "NoExecute", "PreferNoSchedule")]

# The object, the path to a list, the items that it may hold, and the field in which those vary.
LISTS = [
    (WEB, (*APP, "volumeMounts"), MOUNTS, "subPath"),
    (WEB, (*APP, "ports"), CONTAINER_PORTS, "hostPort"),
    (WEB, (*APP, "env"), [{"name": name} for name in "AAB"], "value"),
    (WEB, (*POD, "tolerations"), TOLERATIONS, "value"),
    (DNS, ("spec", "ports"), SERVICE_PORTS, "targetPort"),
]
IGNORABLE = [
    (WEB, "spec.template.spec.containers[name=app].volumeMounts[*].subPath"),
    (WEB, "spec.template.spec.containers[name=app].ports[*].hostPort"),
    (WEB, "spec.template.spec.containers[name=app].env[name=B].value"),
    (WEB, "spec.template.spec.tolerations"),
    (DNS, "spec.ports[*].targetPort"),
    (SETTINGS, "data.leader"),
]


def name_of(obj):
    return f"{obj['kind']}/{obj['metadata']['name']}"


def at(value, path):
    return reduce(getitem, path, value)


def with_random_value(rng, item, field, choices):
    """A port is not shared with another number, which the server would refuse."""
    number = item.get("containerPort") or item.get("port")
    choice = rng.choice(choices)
    return {**item, field: number * 100 + choice if number else f"v{choice}"}


def random_input(rng):
    """The manifests by name, their flags, and the paths that either tells kapplyx to ignore."""
    web = o.deployment(spec={"replicas": 0}, volumes=[{"name": "v", "emptyDir": {}}])
    settings = o.config_map(data={"leader": rng.choice("ab"), "level": rng.choice("ab")})
    seed = o.config_map("seed", {"level": rng.choice("ab")}, annotations={"kapplyx/create-only": "true"})
    given = {name_of(each): copy.deepcopy(each) for each in (web, DNS, settings, seed, *[EXTRA] * rng.randrange(2))}
    for obj, path, items, field in LISTS:
        chosen = rng.choice([items, items, items[:2], items[:2], items[1:], items[::-1]])
        at(given[name_of(obj)], path[:-1])[path[-1]] = [with_random_value(rng, each, field, (1, 2)) for each in chosen]
    flags, ignored = [*PRUNE], [each for each in IGNORABLE if rng.random() < 0.2]
    for obj, path in ignored:
        if rng.random() < 0.5:
            flags += ["--ignore", f"{name_of(obj).lower()}:{path}"]
        else:
            annotations = given[name_of(obj)]["metadata"].setdefault("annotations", {})
            annotations["kapplyx/ignore"] = f"{annotations.get('kapplyx/ignore', '')}{path}\n"
    return given, flags, [(name_of(obj), path) for obj, path in ignored]


def edit_at_random(rng, kube):
    """One write by a person or a controller. Most are to an item of a list."""
    by = rng.choice(["kubectl-edit", "kubectl-edit", "some-controller"])
    if rng.random() < 0.25:
        obj, key = rng.choice([SETTINGS, SETTINGS, SEED]), rng.choice(["leader", "level", "added"])
        kube.patch(obj, {"data": {key: rng.choice("abxy")}}, by=by)
        return
    obj, path, known, field = rng.choice([*LISTS, *LISTS[:2]])
    items = at(kube.get(obj), path)
    index, how = rng.randrange(len(items)), rng.choice(["alter"] * 5 + ["add", "drop", "move"])
    absent = [each for each in known if not any(each.items() <= item.items() for item in items)]
    if how == "add" and absent:
        items.insert(index, with_random_value(rng, absent[0], field, (1, 8)))
    elif how == "drop" and len(items) > 1:
        del items[index]
    elif how == "move":
        items.append(items.pop(index))
    else:
        items[index] = with_random_value(rng, items[index], field, (1, 2, 8, 9))
    patch = [{"op": "replace", "path": "".join(f"/{step}" for step in path), "value": items}]
    kube.must("PATCH", kube.path(obj), patch, "application/json-patch+json", fieldManager=by)


def read_all(kube):
    counter = {"deployment.kubernetes.io/revision": None}  # its controller writes that in its own time
    return {name_of(obj): o.content(o.annotated(live, counter)) for obj in OBJECTS if (live := kube.get(obj))}


def told(ran):
    """By object: the action, and each change as (path, op, old, new). What is created lists its whole manifest."""
    return {
        f"{each['kind']}/{each['name']}": (
            each["action"],
            [(tuple(c["path"]), c["op"], c["old"], c["new"]) for c in each["changes"] if each["action"] != "created"],
        )
        for each in ran.results
    }


def changed(value, changes):
    """`value` after these changes. A removed item has its old index, and any other its new one."""
    own = {path[0]: (op, new) for path, op, _, new in changes if len(path) == 1 and op != "remove"}
    gone = {path[0] for path, op, *_ in changes if len(path) == 1 and op == "remove"}
    if isinstance(value, list):
        result = [item for index, item in enumerate(value) if index not in gone]
        for index, (op, new) in sorted(own.items()):
            result[index : index + (op == "change")] = [new]
    else:
        result = {key: item for key, item in value.items() if key not in gone}
        result |= {key: new for key, (_, new) in own.items()}
    for step in {path[0] for path, *_ in changes if len(path) > 1}:
        inside = [(path[1:], *rest) for path, *rest in changes if len(path) > 1 and path[0] == step]
        result[step] = changed(result[step], inside)
    return result


def key_of(item):
    """What Kubernetes knows a list item by. A toleration has nothing of the kind."""
    port = item.get("containerPort") or item.get("port")
    return item.get("mountPath") or (port and f"{port}/{item['protocol']}") or item.get("name")


def as_a_reviewer_reads_it(ran, live):
    """The changes of a diff, with items known by their keys: one is the same change if only its neighbours moved."""
    found = Counter()
    for name, (action, changes) in told(ran).items():
        found[name, action] += 1
        for path, op, old, new in changes:
            steps = list(path)
            for depth in (depth for depth, step in enumerate(path) if isinstance(step, int)):
                sides = [at(each, path[:depth]) for each in (live[name], changed(live[name], changes))]
                is_whole = depth == len(path) - 1
                key = key_of(sides[not (is_whole and op == "remove")][path[depth]])
                counted = [sides[op == "add"]] if is_whole else sides
                if key and all([key_of(each) for each in side].count(key) <= 1 for side in counted):
                    steps[depth] = key
            found[name, json.dumps([steps, op, old, new], sort_keys=True)] += 1
    return found


def check_the_cluster(given, ignored, before, after):
    """What is ignored or create-only is as it was, and all else that the input states is there."""
    assert after.keys() == given.keys()
    assert after[name_of(SEED)] == before[name_of(SEED)]
    stated, was, now = (each[name_of(SETTINGS)]["data"] for each in (given, before, after))
    leader = (was if (name_of(SETTINGS), "data.leader") in ignored else stated)["leader"]
    assert (now["leader"], now["level"]) == (leader, stated["level"])
    for (obj, path, _, field), (_, pattern) in zip(LISTS, IGNORABLE, strict=False):
        stated, was, now = (at(each[name_of(obj)], path) for each in (given, before, after))
        if (name_of(obj), pattern) not in ignored:
            remaining = iter(now)
            assert all(any(item.items() <= each.items() for each in remaining) for item in stated), (stated, now)
        elif path[-1] == "tolerations":
            assert now == was
        else:
            old, new = ({key_of(each): each.get(field) for each in side if key_of(each) != "A"} for side in (was, now))
            assert all(new[key] == old[key] for key in map(key_of, stated) if key in old), (was, now)


@pytest.mark.parametrize("seed", range(int(os.environ.get("KAPPLYX_TEST_SEEDS", 1))))
def test_apply_does_what_diff_says_and_a_plan_holds_until_the_diff_differs(kube, kx, seed):
    rng, plan = random.Random(seed), kx.folder / "plan.json"
    given, flags, _ = random_input(rng)
    kx.apply(*given.values(), *flags)
    for _ in range(ROUNDS):
        given, flags, ignored = random_input(rng)
        args = (*given.values(), *flags)
        for _ in range(rng.randrange(3)):
            edit_at_random(rng, kube)
        reviewed = as_a_reviewer_reads_it(kx.diff(*args, "--save-plan", plan, code=None), read_all(kube))
        for _ in range(rng.choice([0, 1, 1, 1, 2])):
            edit_at_random(rng, kube)
        before, foretold = read_all(kube), kx.diff(*args, code=None)
        assert foretold.code == any(action != "unchanged" for action in foretold.actions.values()), foretold.err

        fresh = as_a_reviewer_reads_it(foretold, before)
        ran = kx.apply(*args, "--plan", plan, code=None)
        assert ran.code == (0 if fresh == reviewed else 3), (fresh - reviewed, reviewed - fresh, ran.err)
        if ran.code:
            assert "not as reviewed" in ran.err and read_all(kube) == before
            ran = kx.apply(*args, *rng.choice([(), ("--read-ahead", "always")]))

        after = read_all(kube)
        assert told(ran) == told(foretold)
        for name, (action, changes) in told(foretold).items():
            assert (name in before, name in after) == (action != "created", action != "pruned")
            if action in ("replaced", "unchanged"):
                assert after[name] == changed(before[name], changes)
        check_the_cluster(given, ignored, before, after)
        kx.diff(*args, code=0)
