"""`make bench`: kapplyx beside its peers, as whole processes on a sandbox. docs/performance.md has the method."""

import argparse
import os
import subprocess
import time
from pathlib import Path
from statistics import median

from everyday import everyday
from growth import growth
from project import project
from releases import releases
from rig import KAPPLYX, Sample, ratio_cells, rig

import kapplyx

TOOLS = ("kapplyx", "kubectl")


def row(title, ceiling, run, repeats):
    """`run(tool, repeat)` makes one sample. The tools take turns at going first."""
    pairs = []
    for repeat in range(repeats):
        samples = {tool: run(tool, repeat) for tool in (TOOLS if repeat % 2 else TOOLS[::-1])}
        pairs.append([samples[tool] for tool in TOOLS])
    sides = list(zip(*pairs, strict=True))
    ours, theirs = (Sample(*map(median, zip(*side, strict=True))) for side in sides)
    figures = [f"{a:.{digits}f} / {b:.{digits}f}" for a, b, digits in zip(ours, theirs, (2, 2, 0, 0), strict=True)]
    print("|", " | ".join([title, *ratio_cells(*sides, ceiling), *figures]), "|", flush=True)


def apply(on, tool, given, count, action):
    if tool == "kubectl":
        return on.measure(tool, ["apply", "--server-side", *given], (" serverside-applied$", count))
    return on.measure(tool, ["apply", *given], (f"/.* {action[0]}", action[1]))


def create_and_repeat(on, repeats, suffix, ceilings):
    file, homes = on.manifests(1000), {}

    def create(tool, _):
        homes[tool] = on.namespace()
        return apply(on, tool, ["-f", file, "-n", homes[tool]], 1000, ("created", 1000))

    def repeat(tool, _):
        return apply(on, tool, ["-f", file, "-n", homes[tool]], 1000, ("unchanged", 1000))

    row(f"1,000 objects, create{suffix}", ceilings[0], create, repeats)
    row(f"1,000 objects, nothing changed{suffix}", ceilings[1], repeat, repeats)
    return homes


def local(on, repeats):
    homes = create_and_repeat(on, repeats, "", (0.65, 0.25))

    def change(tool, repeat):
        return apply(on, tool, ["-f", on.manifests(1000, repeat + 1), "-n", homes[tool]], 1000, ("replaced", 100))

    def diff(tool, _):
        given = ["diff", "-f", on.manifests(1000), "-n", homes[tool]]
        if tool == "kubectl":
            return on.measure(tool, [*given, "--server-side"], ("^diff ", 100), code=1)
        return on.measure(tool, given, ("/.* replaced", 100), code=1)

    row("1,000 objects, a tenth changed", 0.4, change, repeats)
    row("`diff` of 1,000 objects, a tenth changed", 0.25, diff, repeats)


def distant(on, repeats):
    with on.round_trip(0.020):
        create_and_repeat(on, repeats, ", 20 ms round trip", (0.2, 0.05))


def startup(on, repeats):
    given = {tool: ["-f", on.manifests(4), "-n", on.namespace()] for tool in TOOLS}
    for tool in TOOLS:
        apply(on, tool, given[tool], 4, ("created", 4))
    row(
        "4 objects, nothing changed",
        3.0,
        lambda tool, _: apply(on, tool, given[tool], 4, ("unchanged", 4)),
        repeats * 3,
    )


def corpus(on, repeats):
    if not (folder := os.environ.get("KAPPLYX_CORPUS")):
        print("| kube-prometheus, nothing changed | not measured: KAPPLYX_CORPUS is not set |")
        return
    given = ["-R", "-f", Path(folder, "kube-prometheus")]
    # A cluster for each tool, so that neither finds the other's marks on the objects.
    with rig() as other:
        rigs = dict(zip(TOOLS, (on, other), strict=True))
        apply(on, "kapplyx", given, 131, ("created", 131))
        other.kubectl("apply", "--server-side", "-f", Path(folder, "kube-prometheus", "setup"))
        other.kubectl("wait", "--for=condition=Established", "--all", "crd")
        apply(other, "kubectl", given, 131, None)
        row(
            "kube-prometheus, nothing changed",
            0.5,
            lambda tool, _: apply(rigs[tool], tool, given, 131, ("unchanged", 131)),
            repeats,
        )


def large(on, repeats):
    samples = {}
    for count in (1000, 10_000):
        home = on.namespace()
        given = ["-f", on.manifests(count), "-n", home]
        samples[count, "created"] = apply(on, "kapplyx", given, count, ("created", count))
        samples[count, "unchanged"] = sorted(
            apply(on, "kapplyx", given, count, ("unchanged", count)) for _ in range(3)
        )[1]

    def table(tool, _):
        verb = "list" if tool == "kapplyx" else "get"
        return on.measure(tool, [verb, "cm,sa,svc,deploy", "-l", "app", "-n", home], ("/app-", 10_000))

    row("`list` of 10,000 objects as a table", 1.0, table, repeats)
    print()
    for action in ("created", "unchanged"):
        small, big = samples[1000, action], samples[10_000, action]
        growth = f"{big.wall / small.wall:.1f} times the {small.wall:.1f} s of 1,000"
        print(f"10,000 objects {action}: {big.wall:.1f} s, {growth}, in {big.megabytes:.0f} MB.")


def churn(on, _):
    """The resident memory of `sync` while objects come and go in a collection that it watches."""
    command = [KAPPLYX, "sync", "-f", on.manifests(4), "--kubeconfig", on.kubeconfig]
    batch = on.folder / "batch.yaml"
    readings = []
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        for number in range(20):
            head = "---\napiVersion: v1\nkind: ConfigMap\ndata: {a: %s}\nmetadata: {name: c%d-%d}\n"
            batch.write_text("".join(head % ("x" * 1000, number, index) for index in range(500)))
            for verb in ("apply", "delete"):
                subprocess.run([KAPPLYX, verb, "-f", batch, "--kubeconfig", on.admin], capture_output=True, check=True)
            time.sleep(0.2)
            readings.append(
                int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20
            )
        assert process.poll() is None, "sync ended"
        process.terminate()
    shown = ", ".join(f"{readings[index]:.1f}" for index in (1, 9, 19))
    print(f"`sync` after 1,000, 5,000 and 10,000 objects came and went: {shown} MB.")


PLAIN = {each.__name__: each for each in (local, distant, startup, corpus, large)}
GROUPS = ["releases", "everyday", "project", *PLAIN, "churn", "growth"]


def main(groups, repeats):
    print(f"kapplyx {kapplyx.__version__} on {os.cpu_count()} cores.\n")
    if "releases" in groups:
        releases(repeats)
    if "everyday" in groups:
        everyday(repeats)
    if "project" in groups:
        project(repeats)
    if PLAIN.keys() & groups:
        print("\n| Work | Wall time over kubectl's | Ceiling | Wall, s | CPU, s | Peak MB | Requests |")
        print("|---" * 7 + "|")
    for group in (*PLAIN.values(), churn, growth):
        if group.__name__ in groups:
            with rig() as fresh:
                group(fresh, repeats)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(GROUPS)}; default: all")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"no group {', '.join(unknown)}")
    main(options.groups or GROUPS, options.repeats)
