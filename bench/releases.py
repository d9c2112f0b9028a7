"""Whole releases with the lock, the history and pruning, beside kubectl and Helm on their defaults."""

from contextlib import nullcontext
from statistics import median

import helm
from rig import ratio_cells, rig

TOOLS = ("kapplyx", "kubectl", "helm")
TITLES = {"created": "create", "unchanged": "nothing changed", "replaced": "4 changed"}
# Objects, seconds of round trip, repeats for every five, and each action that is measured with its ceiling.
WORK = (
    (4, 0, 15, {"created": 1.7, "unchanged": 1.4, "replaced": None}),
    (4, 0.020, 15, {"created": 1.2, "unchanged": 0.9, "replaced": None}),
    (40, 0.080, 5, {"created": 0.38, "unchanged": 0.2, "replaced": None}),
    (1000, 0.020, 3, {"created": 0.15, "unchanged": 0.03}),
)


def releases(repeats):
    print("| Release | Wall time over kubectl's | Ceiling | kapplyx, s | kubectl, s | Helm, s | Requests |")
    print("|---" * 7 + "|")
    for count, round_trip, share, ceilings in WORK:
        with rig() as on, on.round_trip(round_trip) if round_trip else nullcontext():
            for tool in TOOLS:  # so that kubectl's and Helm's discovery caches are warm
                deploy(on, tool, on.namespace(), 4, "created")
            rounds = [one_round(on, count, ceilings, repeat) for repeat in range(max(1, repeats * share // 5))]
        where = f"{round_trip * 1000:g} ms" if round_trip else "local"
        for action, ceiling in ceilings.items():
            samples = [[each[tool, action] for each in rounds] for tool in TOOLS]
            walls = (f"{median(each.wall for each in column):.2f}" for column in samples)
            requests = " / ".join(f"{median(each.requests for each in column):.0f}" for column in samples)
            title = f"{count:,} objects, {where}, {TITLES[action]}"
            print("|", " | ".join([title, *ratio_cells(*samples[:2], ceiling), *walls, requests]), "|", flush=True)


def one_round(on, count, actions, repeat):
    """Each tool has a namespace of its own. They take turns at going first."""
    samples = {}
    for tool in TOOLS[repeat % 3 :] + TOOLS[: repeat % 3]:
        home = on.namespace()
        samples |= {(tool, action): deploy(on, tool, home, count, action) for action in actions}
    return samples


def deploy(on, tool, home, count, action):
    file = on.manifests(count, int(action == "replaced"))
    if tool == "helm":
        revision = f"^REVISION: {list(TITLES).index(action) + 1}$"
        return on.measure(tool, ["upgrade", "--install", "shop", helm.chart(file), "-n", home], (revision, 1))
    if tool == "kubectl":
        return on.measure(tool, ["apply", "--server-side", "-f", file, "-n", home], (" serverside-applied$", count))
    says = (f"/.* {action}", 4 if action == "replaced" else count)
    return on.measure(tool, ["apply", "--set", "shop", "--prune", "-f", file, "-n", home], says)
