"""A project of twelve sets beside `helmfile sync`, and one of 100 sets beside one of 10."""

import json
import os
from pathlib import Path
from statistics import median

from everyday import CHART
from rig import ratio_cells, rig

PUBLIC = ("postgresql", "redis", "rabbitmq", "nginx", "grafana", "etcd")
TOOLS = ("kapplyx", "helmfile")


def project(repeats):
    print("\n| Twelve sets, 20 ms | Wall time over helmfile's | Ceiling | kapplyx, s | helmfile, s | Requests |")
    print("|---" * 6 + "|")
    with rig() as on, on.round_trip(0.020):
        rows(on, "Six small charts", {f"wiki-{n}": CHART for n in range(6)}, repeats, (None, None))
    if folder := os.environ.get("KAPPLYX_CHARTS"):
        with rig() as on, on.round_trip(0.020):
            rows(on, "Six Bitnami charts", {name: Path(folder, name) for name in PUBLIC}, repeats, (0.8, 0.5))
    else:
        print("| Six Bitnami charts | not measured: KAPPLYX_CHARTS is not set |")
    with rig() as on:
        many_sets(on)


def rows(on, title, charts, repeats, ceilings):
    """Each set has a namespace of its own. Many charts settle only on their second run, which is not measured."""
    homes = {}

    def install(tool, _):
        homes[tool] = {name: on.namespace() for name in (*charts, *(f"app-{n}" for n in range(6)))}
        return deploy(on, tool, charts, homes[tool], 1)

    def change(tool, repeat):
        return deploy(on, tool, charts, homes[tool], repeat + 2)

    row(f"{title} and six folders, install", ceilings[0], install, repeats)
    for tool in TOOLS:
        deploy(on, tool, charts, homes[tool], 1)
    row(f"{title} and six folders, one image changes", ceilings[1], change, repeats)


def row(title, ceiling, run, repeats):
    samples = {tool: [] for tool in TOOLS}
    for repeat in range(repeats):
        for tool in TOOLS[:: 1 if repeat % 2 else -1]:
            samples[tool].append(run(tool, repeat))
    sides = list(samples.values())
    walls = (f"{median(each.wall for each in side):.2f}" for side in sides)
    requests = " / ".join(f"{median(each.requests for each in side):.0f}" for side in sides)
    print("|", " | ".join([title, *ratio_cells(*sides, ceiling), *walls, requests]), "|", flush=True)


def deploy(on, tool, charts, homes, tag):
    """A set that is no chart is a folder of eight objects. In the first, one image has `tag`."""
    folders = {}
    for name in (name for name in homes if name not in charts):
        (folder := on.folder / name).mkdir(exist_ok=True)
        (folder / "all.yaml").write_bytes(on.manifests(8, tag=1 if folders else tag).read_bytes())
        folders[name] = folder
    (values := on.folder / "values.yaml").write_text("preUpgradeJob: {enabled: false}")  # etcd's; no node could run it
    if tool == "helmfile":
        releases = [
            {"name": name, "namespace": homes[name], "chart": str(path), "values": [str(values)] * (name in charts)}
            for name, path in (charts | folders).items()
        ]
        (file := on.folder / "helmfile.yaml").write_text(f"releases: {json.dumps(releases)}")
        return on.measure(tool, ["sync", "--skip-deps", "-f", file], ("^STATUS: deployed", len(homes)))
    sets = {name: {"chart": str(path), "namespace": homes[name]} for name, path in charts.items()}
    sets |= {name: {"filename": str(path), "namespace": homes[name]} for name, path in folders.items()}
    whole = {"name": homes["app-0"], "environments": {"bench": {"context": "kapplyx-sandbox"}}, "sets": sets}
    (file := on.folder / "kapplyx.yaml").write_text(
        json.dumps(whole | {"defaults": {"prune": True, "values": str(values)}})
    )
    return on.measure(tool, ["apply", "-e", "bench", "--project", file], (r"^\S+ +bench-\d+ +succeeded", len(homes)))


def many_sets(on):
    samples = {}
    for count in (10, 100):
        homes = {f"app-{n}": on.namespace() for n in range(count)}
        for work, tag in (("install", 1), ("one image changes", 2)):
            samples[work, count] = deploy(on, "kapplyx", {}, homes, tag)
    print("\n| 100 sets of eight objects | Wall, s | Over that of 10 sets | Peak MB |\n|---|---|---|---|")
    for work in ("install", "one image changes"):
        few, many = samples[work, 10], samples[work, 100]
        print(f"| {work.capitalize()} | {many.wall:.1f} | {many.wall / few.wall:.1f} times | {many.megabytes:.0f} |")
