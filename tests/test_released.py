"""What programs rely on in release 0.1.0. A later release may add to any of it, and these tests are never edited."""

import inspect
import json
import signal

import pytest
import typer

import kapplyx
from kapplyx import cli
from tests.support import objects as o

# A trailing = marks a flag that takes a value, and =* one that may be repeated.
EVERYWHERE = (
    "--kubeconfig= --context= -n= --namespace= --as= --as-group=* --request-timeout=30s -o= --output= "
    "--show-secrets -v --verbose --version"
)
LABELS = "--has-label=* --no-label=* --match-label=* -l=* --selector=*"
INPUT = f"-f=* --filename=* -R --recursive -k= --kustomize= --default-namespace= --allow-empty {LABELS}"
SHAPING = (
    "--exact --keep=* --validate=strict --read-ahead=auto --concurrency=16 --recreate --set= --prune --adopt "
    "--keep-incarnations= --timeout=5m"
)
WHERE = f"-A --all-namespaces --field-selector=* {LABELS}"
COMMANDS = {
    "apply": f"{INPUT} {SHAPING} --dry-run --diff --wait --atomic --rerun --report= --sandbox --kube-version=",
    "diff": f"{INPUT} {SHAPING} --rerun --report=",
    "delete": f"{INPUT} --set= --dry-run --wait --timeout=5m --report=",
    "list": f"{WHERE} --show-labels -L=* --label-columns=* --print-selector --fail-if-empty",
    "watch": f"{WHERE} --predicate=*",
    "sync": f"{INPUT} {SHAPING} --interval=5m",
    "sandbox up": "--kube-version=",
    "sandbox down": "--all",
    "sandbox run": "--kube-version=",
}
RESULT_KEYS = {"action", "apiVersion", "kind", "namespace", "name", "uid", "source"}
RESULT_KEYS |= {"changes", "kept", "warnings", "error"}


@pytest.mark.parametrize("words", COMMANDS)
def test_commands_keep_their_flags_and_defaults(words):
    command = typer.main.get_command(cli.app)
    for word in words.split():
        command = command.commands[word]
    offered = set()
    for option in command.params:
        default = "" if option.default is None else option.default
        value = "" if getattr(option, "is_flag", False) else "=*" if option.multiple else f"={default}"
        offered |= {name + value for name in option.opts}
    assert set(f"{EVERYWHERE} {COMMANDS[words]}".split()) <= offered


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("connect", "kubeconfig=None context=None * as_user=None as_groups=()"),
        ("load_manifests", "*paths recursive=False namespace=None"),
        ("create_or_replace", "cluster manifest * dry_run=False exact=False keep=()"),
        ("watch", "cluster kind * namespace=None all_namespaces=False selector=None"),
        ("Manifest", "body source"),
        ("Ref", "group kind namespace name"),
        ("Ref.of", "body"),
        ("FieldChange", "path op old=None new=None"),
        ("Result", "* action ref api_version uid=None source=None changes=() kept=() warnings=() error=None"),
        ("WatchEvent", "type object delete_state_unknown=False"),
        ("Predicates", "*names"),
        ("Predicates.passes", "self event"),
        ("Selector.parse", "expression"),
        ("Selector.of", "* has_label=() no_label=() match_label=() expressions=()"),
        ("Selector.matches", "self labels"),
        ("Selector.contradictions", "self"),
        ("InputError", "problems"),
    ],
)
def test_python_signatures_only_gain_optional_parameters(name, parameters):
    owner, _, member = name.partition(".")
    assert owner in kapplyx.__all__
    thing = getattr(getattr(kapplyx, owner), member) if member else getattr(kapplyx, owner)
    released = [word.partition("=")[0].lstrip("*") for word in parameters.split()]
    words = []
    for each in inspect.signature(thing).parameters.values():
        if each.name not in released:
            assert each.default is not each.empty and each.kind == each.KEYWORD_ONLY
            continue
        if each.kind == each.KEYWORD_ONLY and not any(word.startswith("*") for word in words):
            words.append("*")
        star = "*" if each.kind == each.VAR_POSITIONAL else ""
        words.append(star + each.name + ("" if each.default is each.empty else f"={each.default!r}"))
    assert " ".join(words) == parameters


def test_python_values_keep_their_members():
    actions = "created replaced recreated unchanged pruned deleted absent rolled-back skipped failed"
    assert all(kapplyx.Action[each.upper().replace("-", "_")] == each for each in actions.split())
    assert all(issubclass(each, kapplyx.KapplyxError) for each in (kapplyx.InputError, kapplyx.ClusterError))
    assert {"Action", "Cluster", "ClusterError", "KapplyxError", "__version__"} <= set(kapplyx.__all__)
    ref = kapplyx.Ref("apps", "Deployment", "shop", "web")
    assert (str(ref), ref.group_kind) == ("deployment.apps/web", ("apps", "Deployment"))
    event = kapplyx.WatchEvent("added", o.edited(o.deployment(), {"metadata": {"namespace": "shop", "uid": "u"}}))
    assert (event.ref, event.uid) == (ref, "u")
    assert str(kapplyx.Selector.parse("b") & kapplyx.Selector.parse("a=1")) == "a=1,b"


def test_python_results_keep_the_fields_of_their_parts(kube, kx, unique):
    (manifest,) = kapplyx.load_manifests(file := kx.write(o.config_map()))
    assert (manifest.source.file, manifest.source.line, manifest.generated) == (str(file), 2, False)
    with kapplyx.connect() as cluster:
        assert (cluster.context, cluster.server, cluster.namespace) == ("test", kube.server, unique)
        kapplyx.create_or_replace(cluster, manifest)
        kube.patch(o.config_map(), {"data": {"theirs": "x"}})
        (kept,) = kapplyx.create_or_replace(cluster, manifest).kept
    assert (kept.path, kept.manager) == (("data", "theirs"), "some-controller")
    with pytest.raises(kapplyx.InputError) as raised:
        kapplyx.load_manifests(kx.write({"apiVersion": "v1", "metadata": {"name": "a"}}))
    assert [(each.message, each.source.line) for each in raised.value.problems] == [("kind is missing", 2)]


def test_json_of_apply_diff_and_delete(kube, kx):
    kx.apply(o.config_map())
    kube.patch(o.config_map(), {"data": {"theirs": "x"}})
    changed = o.config_map(data={"a": "2"})
    for ran, dry_run, action in (
        (kx.diff(changed), True, "replaced"),
        (kx.apply(changed), False, "replaced"),
        (kx.delete(changed), False, "deleted"),
    ):
        assert (ran.json["dryRun"], ran.json["summary"]) == (dry_run, {action: 1})
        assert ran.result.keys() >= RESULT_KEYS
        if action == "replaced":
            assert ran.result["changes"] == [{"path": ["data", "a"], "op": "change", "old": "1", "new": "2"}]
            assert ran.result["kept"] == [{"path": ["data", "theirs"], "manager": "some-controller"}]


def test_json_of_list_watch_and_sync_and_the_exit_codes_of_signals(kube, kx):
    syncing = kx.start("sync", o.secret(), "-o", "json")
    assert syncing.events(1)[0].keys() >= {"time", *RESULT_KEYS}
    watching = kx.start("watch", "secrets", "-o", "json")
    keys = {"type", "apiVersion", "kind", "namespace", "name", "uid", "deleteStateUnknown", "object"}
    assert watching.events(1)[0].keys() >= keys
    assert (syncing.finish(signal.SIGTERM).code, watching.finish(signal.SIGINT).code) == (143, 130)
    listed = json.loads(kx("list", "secrets", "-o", "json").out)
    assert (listed["apiVersion"], listed["kind"], listed["items"][0]["metadata"]["name"]) == ("v1", "List", "login")


def test_exit_codes_and_one_line_an_object(kube, kx):
    assert kx("diff", o.secret(), code=1).out.startswith("secret/login created (dry run)\n")
    kx("list", "secrets", "--fail-if-empty", code=1)
    assert kx("apply", o.secret(), code=0).out == "secret/login created\n1 object: 1 created.\n"
    kx("diff", o.secret(), code=0)
    assert kx("apply", {"kind": "Secret"}, code=2).out == ""
    assert kx("apply", o.secret("Bad"), code=3).out == "secret/Bad failed\n1 object: 1 failed.\n"
    assert kx("apply", o.secret(), "--context", "unknown", code=4).out == ""
