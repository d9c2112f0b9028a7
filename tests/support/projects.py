"""Write a project file whose environment `prod` is the test's cluster."""

import json

from tests.support import objects as o

PROD = ("-e", "prod")


def gate(name="gate"):
    """An object that is ready once `open_gate` is called."""
    return o.config_map(name, annotations={"kapplyx/ready-when": "metadata.labels.open=yes"})


def open_gate(kube, name="gate"):
    kube.patch(gate(name), {"metadata": {"labels": {"open": "yes"}}})


def write_project(folder, namespace, environment=None, defaults=None, **sets):
    """Each set is a list of objects, or its keys, among which `objects` stands for a file."""
    entries = {}
    for name, each in sets.items():
        entry = entries[name] = dict(each) if isinstance(each, dict) else {"objects": each}
        if "objects" in entry:
            (folder / f"{name}.yaml").write_text("".join(f"---\n{json.dumps(x)}\n" for x in entry.pop("objects")))
            entry["filename"] = f"{name}.yaml"
    project = {
        "name": namespace,
        "environments": {"prod": {"context": "test", **(environment or {})}, "staging": {"context": "test"}},
        "defaults": {"namespace": namespace, "prune": True, **(defaults or {})},
        "sets": entries,
    }
    (folder / "kapplyx.yaml").write_text(json.dumps(project, indent=1, default=str))


def statuses(ran):
    return {each["set"]: each["status"] for each in ran.json["sets"]}


def of_set(ran, name):
    return next(each for each in ran.json["sets"] if each["set"] == name)


def actions(ran, name):
    return {f"{each['kind']}/{each['name']}": each["action"] for each in of_set(ran, name)["results"]}
