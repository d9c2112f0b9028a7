"""The everyday run, in which one image changes: of files beside kubectl, and of a chart beside Helm."""

import os
from pathlib import Path
from statistics import median

from rig import ratio_cells, rig

CHART = Path(__file__).parents[1] / "fixtures" / "chart"
# Objects, seconds of round trip, repeats for every five, and the ceiling.
FILES = ((4, 0.020, 9, 1.1), (12, 0.020, 9, 0.8), (40, 0.080, 5, 0.23))
# A folder in KAPPLYX_CHARTS, the key of an image tag, values that turn off what needs containers, and the ceiling.
PUBLIC = (
    ("postgresql", "image.tag", "", 0.65),
    ("argo-cd", "server.image.tag", "redisSecretInit.enabled=false,", 0.4),
    (
        "kube-prometheus-stack",
        "prometheusOperator.image.tag",
        "prometheusOperator.admissionWebhooks.enabled=false,",
        0.4,
    ),
)


def everyday(repeats):
    print("\n| One image changes | Peer | Wall time over the peer's | Ceiling | kapplyx, s | Peer, s | Requests |")
    print("|---" * 7 + "|")
    with rig() as on:
        for count, round_trip, share, ceiling in FILES:
            with on.round_trip(round_trip):
                title = f"{count} objects, {round_trip * 1000:g} ms"
                row({"kapplyx": on, "kubectl": on}, title, ceiling, max(1, repeats * share // 5), files(count))
        with on.round_trip(0.020):
            title = "A chart of 3 objects with a lookup, 20 ms"
            row({"kapplyx": on, "helm": on}, title, 0.7, repeats, chart(CHART, "image=app:"))
    for name, key, values, ceiling in PUBLIC if os.environ.get("KAPPLYX_CHARTS") else ():
        # A cluster for each tool, since these charts have CRDs.
        with rig() as ours, ours.round_trip(0.020), rig() as helms, helms.round_trip(0.020):
            deploy = chart(Path(os.environ["KAPPLYX_CHARTS"], name), f"{values}{key}=v")
            row({"kapplyx": ours, "helm": helms}, f"{name}, 20 ms", ceiling, repeats, deploy)


def files(count):
    def deploy(on, tool, home, tag):
        given = ["-f", on.manifests(count, tag=tag), "-n", home]
        if tool == "kubectl":
            return on.measure(tool, ["apply", "--server-side", *given], (" serverside-applied$", count))
        return on.measure(tool, ["apply", "--set", "shop", "--prune", *given], ("^deployment.apps/app-0 (cre|rep)", 1))

    return deploy


def chart(folder, key):
    def deploy(on, tool, home, tag):
        if tool == "helm":
            given = ["upgrade", "--install", "shop", folder, "-n", home, f"--set={key}{tag}"]
            return on.measure(tool, given, (f"^REVISION: {tag}$", 1))
        given = ["apply", "--chart", folder, "--set", "shop", "--prune", "-n", home, f"--set-value={key}{tag}"]
        return on.measure(tool, given, (r"^\d+ objects: .*(created|replaced)", 1))

    return deploy


def row(rigs, title, ceiling, repeats, deploy):
    """The first release is not measured. The tools take turns at going first."""
    homes = {tool: on.namespace() for tool, on in rigs.items()}
    samples = {tool: [] for tool in homes}
    for tag in range(1, repeats + 2):
        for tool in list(homes)[:: 1 if tag % 2 else -1]:
            samples[tool].append(deploy(rigs[tool], tool, homes[tool], tag))
    sides = [each[1:] for each in samples.values()]
    walls = (f"{median(each.wall for each in side):.2f}" for side in sides)
    requests = " / ".join(f"{median(each.requests for each in side):.0f}" for side in sides)
    print("|", " | ".join([title, list(rigs)[1], *ratio_cells(*sides, ceiling), *walls, requests]), "|", flush=True)
