"""How the time grows with the size of one object, and with the number of managers, waves and revisions."""

import json
from statistics import median

SCALE = 10
OVER_KUBECTL = 3
DIFF_SECONDS = 5
GROWTH = 12

GROUP = "bench.example.com"
RULE = {"type": "object", "required": ["name"], "properties": {"name": {"type": "string"}, "to": {"type": "string"}}}
KEYED = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]}


def growth(on, repeats):
    """The ratios to kubectl and the plain list's figure are medians of at most three runs. The rest are run once."""
    repeats = min(repeats, 3)
    on.kubectl("create", "-f", write(on, definition("Keyed", KEYED), definition("Plain", {})))
    on.kubectl("wait", "--for=condition=Established", "crd", "--all")
    print("\n| Work | Measure | Figure | Ceiling | Wall, s |\n" + "|---" * 5 + "|")
    beside_kubectl(on, repeats, "Dashboard of {:,} panels, all ids shift", dashboard, 220)
    beside_kubectl(on, repeats, "Keyed list of {:,} items, one changes", keyed_list, 300)
    given = deployed(on, [plain_list(5000, 0)])
    seconds = median(run(on, "diff", [plain_list(5000, 1)], given) for _ in range(repeats))
    row("Plain list of 5,000 items, all change", "`diff`, seconds", seconds, DIFF_SECONDS, seconds)
    for title, setup, size in (
        ("Map of {:,} keys, all change", map_keys, 1000),
        ("{:,} field managers", managers, 20),
        ("{:,} waves", waves, 20),
        ("History of {:,} revisions", revisions, 10),
    ):
        walls = []
        for count in (size, size * SCALE):
            objects, given = setup(on, count)
            walls.append(run(on, "apply", objects(1), given))
        factor(title, size, "apply", walls)


def beside_kubectl(on, repeats, title, make, size):
    """Each tool has its own copy, and changes it back and forth."""
    applies, diffs = [], []
    for count in (size, size * SCALE):
        given, elsewhere = deployed(on, [make(count, 0)]), ["-n", on.namespace()]
        on.kubectl("create", "-f", write(on, make(count, 0)), *elsewhere)
        diff, samples = run(on, "diff", [make(count, 1)], given), []
        for repeat in range(repeats):
            objects = [make(count, 1 - repeat % 2)]
            theirs = on.measure("kubectl", ["replace", "-f", write(on, *objects), *elsewhere], (" replaced$", 1))
            samples.append((run(on, "apply", objects, given), theirs.wall))
        ours, theirs = map(median, zip(*samples, strict=True))
        applies.append(ours)
        diffs.append(diff)
    row(title.format(count), "`apply` over `kubectl replace`", ours / theirs, OVER_KUBECTL, ours, theirs)
    row(title.format(count), "`diff`, seconds", diff, DIFF_SECONDS, diff)
    factor(title, size, "apply", applies)
    factor(title, size, "diff", diffs)


def factor(title, size, command, walls):
    small, large = walls
    row(title.format(size * SCALE), f"`{command}` over that of {size:,}", large / small, GROWTH, large, small)


def row(title, measure, figure, ceiling, *walls):
    verdict = f"{ceiling}" + ("" if figure <= ceiling else ", **missed**")
    seconds = " / ".join(f"{wall:.2f}" for wall in walls)
    print("|", " | ".join([title, measure, f"**{figure:.1f}**", verdict, seconds]), "|", flush=True)


def run(on, command, objects, given):
    args, says = [command, "-f", write(on, *objects), *given], (r"^\S+/\S+ replaced", len(objects))
    return on.measure("kapplyx", args, says, code=int(command == "diff")).wall


def deployed(on, objects, *flags):
    """Create them in a new namespace. Returns the flags for later runs."""
    given = ["-n", on.namespace(), *flags]
    on.measure("kapplyx", ["apply", "-f", write(on, *objects), *given], (r"^\S+/\S+ created", len(objects)))
    return given


def write(on, *objects):
    path = on.folder / "growth.yaml"
    path.write_text("".join(f"---\n{json.dumps(each)}\n" for each in objects))
    return path


def config_map(data, name="subject", **metadata):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, **metadata}, "data": data}


def dashboard(panels, version):
    """310 bytes a panel. Version 1 has one more panel, in front."""
    shown = [
        {
            "id": place,
            "title": f"Requests of service {number}",
            "type": "graph",
            "gridPos": {"x": place % 3 * 8, "y": place // 3 * 6, "w": 8, "h": 6},
            "targets": [{"refId": "A", "expr": f"sum(http_{number % 140}_total)"}],
            "pool": f"p{number % 120}",
        }
        for place, number in enumerate(range(1 - version, panels))
    ]
    return config_map({"dashboard.json": json.dumps({"panels": shown}, indent=2)})


def definition(kind, list_type):
    spec = {"type": "object", "properties": {"rules": {"type": "array", "items": RULE, **list_type}}}
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.lower()}s.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


def custom(kind, values):
    rules = [{"name": f"r{number}", "to": str(value)} for number, value in enumerate(values)]
    return {"apiVersion": f"{GROUP}/v1", "kind": kind, "metadata": {"name": "subject"}, "spec": {"rules": rules}}


def keyed_list(items, version):
    return custom("Keyed", [version if number == items // 2 else 0 for number in range(items)])


def plain_list(items, version):
    return custom("Plain", [version] * items)


def map_keys(on, count):
    def objects(version):
        return [config_map({f"key-{number}": str(version) for number in range(count)})]

    return objects, deployed(on, objects(0))


def managers(on, count):
    """Each owns one key. They are appliers, because the server merges other managers once there are ten."""
    given = deployed(on, one_value(0))
    live = json.loads(on.kubectl("get", "configmap/subject", "-o=json", "--show-managed-fields", *given))
    live["data"] |= {f"key-{number}": "theirs" for number in range(count)}
    on.kubectl("replace", "-f", write(on, live))
    del live["metadata"]["resourceVersion"]
    entry = {"operation": "Apply", "apiVersion": "v1", "fieldsType": "FieldsV1"}
    live["metadata"]["managedFields"] += [
        {**entry, "manager": f"operator-{number}", "fieldsV1": {"f:data": {f"f:key-{number}": {}}}}
        for number in range(count)
    ]
    stored = json.loads(on.kubectl("replace", "-f", write(on, live), "-o=json", "--show-managed-fields"))
    assert len(stored["metadata"]["managedFields"]) == count + 1
    return one_value, given


def waves(on, count):
    def objects(version):
        data = {"version": str(version)}
        return [config_map(data, f"wave-{wave}", annotations={"kapplyx/wave": str(wave)}) for wave in range(count)]

    return objects, deployed(on, objects(0))


def revisions(on, count):
    """The history is filled with copies of the first revision, since real runs would take minutes."""
    given = deployed(on, one_value(0), "--set", "app", "--history", str(count))
    listed = json.loads(on.kubectl("get", "configmaps", "-o=json", *given[:2]))["items"]
    [record] = [each for each in listed if "history" in each.get("data", {})]
    [first] = json.loads(record["data"]["history"])
    record["data"]["history"] = json.dumps([{**first, "revision": number + 1} for number in range(count)])
    on.kubectl("replace", "-f", write(on, record), "--field-manager=kapplyx")
    return one_value, given


def one_value(version):
    return [config_map({"version": str(version)})]
