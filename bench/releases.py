"""Whole releases with the lock, the history and pruning, beside kubectl and Helm on their defaults."""

from contextlib import nullcontext
from statistics import median

import helm
from rig import ratio_cells, rig

TOOLS = ("kapplyx", "kubectl", "helm")
# Objects, seconds of round trip, the ceilings for a create and for nothing changed, and repeats for every five.
WORK = ((4, 0, (1.7, 1.4), 15), (4, 0.020, (1.2, 0.9), 15), (40, 0.080, (0.38, 0.2), 7), (1000, 0.020, (0.15, 0.03), 3))


def releases(repeats):
    print("| Release | Wall time over kubectl's | Ceiling | kapplyx, s | kubectl, s | Helm, s | Requests |")
    print("|---" * 7 + "|")
    for count, round_trip, ceilings, share in WORK:
        with rig() as on, on.round_trip(round_trip) if round_trip else nullcontext():
            rounds = [one_round(on, count, repeat) for repeat in range(max(1, repeats * share // 5))]
        where = f"{round_trip * 1000:g} ms" if round_trip else "local"
        for action, title, ceiling in zip(
            ("created", "unchanged"), ("create", "nothing changed"), ceilings, strict=True
        ):
            samples = [[each[tool, action] for each in rounds] for tool in TOOLS]
            walls = (f"{median(each.wall for each in column):.2f}" for column in samples)
            requests = " / ".join(f"{median(each.requests for each in column):.0f}" for column in samples)
            cells = [f"{count:,} objects, {where}, {title}", *ratio_cells(*samples[:2], ceiling), *walls, requests]
            print("|", " | ".join(cells), "|", flush=True)


def one_round(on, count, repeat):
    """Each tool deploys into a namespace of its own, and then again. They take turns at going first."""
    file, samples = on.manifests(count), {}
    if not repeat:  # so that kubectl's and Helm's discovery caches are warm
        for tool in TOOLS:
            deploy(on, tool, on.manifests(4), on.namespace(), 4, "created")
    for tool in TOOLS[repeat % 3 :] + TOOLS[: repeat % 3]:
        home = on.namespace()
        for action in ("created", "unchanged"):
            samples[tool, action] = deploy(on, tool, file, home, count, action)
    return samples


def deploy(on, tool, file, home, count, action):
    if tool == "helm":
        revision = f"^REVISION: {1 if action == 'created' else 2}$"
        return on.measure(tool, ["upgrade", "--install", "shop", helm.chart(file), "-n", home], (revision, 1))
    if tool == "kubectl":
        return on.measure(tool, ["apply", "--server-side", "-f", file, "-n", home], (" serverside-applied$", count))
    return on.measure(tool, ["apply", "--set", "shop", "--prune", "-f", file, "-n", home], (f"/.* {action}", count))
