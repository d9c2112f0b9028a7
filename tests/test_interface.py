"""What the manual promises to programs: flags, Python names, JSON keys and exit codes.

Anything may be added. An edit that takes something away is a break, and needs its upgrade step in CHANGELOG.md.
"""

import inspect
import json
import signal
import tempfile
from operator import attrgetter
from pathlib import Path

import pytest
import typer

import kapplyx
from kapplyx import cli
from tests.support import objects as o

SET = ("--set", "shop")

# A trailing = marks a flag that takes a value, and =* one that may be repeated.
EVERYWHERE = (
    "--kubeconfig= --context= -n= --namespace= --as= --as-group=* --request-timeout=30s -o= --output= --show-secrets -v"
)
LABELS = "--has-label=* --no-label=* --match-label=* -l=*"
INPUT = f"-f=* -R -k= --exclude=* --default-namespace= --allow-empty {LABELS}"
CHART = (
    "--chart= --chart-version= --values=* --set-value=* --helm-arg=* --reuse-values --reset-values --skip-crds "
    "--post-renderer="
)
WRITING = (
    "--exact --keep=* --ignore=* --validate=strict --read-ahead=auto --concurrency=16 --create-namespace --recreate "
    "--set= --prune --max-prune= --adopt --allow-loss=* --keep-incarnations= --timeout=5m"
)
ROLLOUT = "--history= --note= --dry-run --diff --wait --atomic --stable-for= --logs=failed --report="
PROJECT = "-e= --env= --project= --var=*"
WHERE = f"-A --field-selector=* {LABELS}"
COMMANDS = {
    "apply": (
        f"{INPUT} {CHART} {WRITING} {ROLLOUT} --rerun --test --fail-fast --preflight= --plan= "
        "--sandbox --kube-version= --nodes="
    ),
    "diff": (
        f"{INPUT} {CHART} {WRITING} --rerun --report= --read-only --allow-unread --save-plan= --preflight= "
        "--from= --to="
    ),
    "delete": f"{INPUT} --set= --orphan --hooks --logs=failed --dry-run --wait --timeout=5m --report=",
    "rollback": f"{ROLLOUT} --set= --to= --hooks --recreate --timeout=5m",
    "sets": "-A",
    "status": "--set=",
    "history": "--set=",
    "show": "--set= --revision=",
    "list": f"{WHERE} --set= --show-labels -L=* --no-headers --sort-by= --print-selector --fail-if-empty",
    "watch": f"{WHERE} --predicate=*",
    "sync": f"{INPUT} {WRITING} --history=10 --interval=5m --health-addr=",
    "sandbox up": "--kube-version= --nodes=0",
    "sandbox down": "--all",
    "sandbox run": "--kube-version= --nodes=0",
}
COMMANDS |= {name: f"{COMMANDS[name]} {PROJECT}" for name in ("apply", "diff", "rollback", "status", "history", "show")}
COMMANDS["delete"] += f" {PROJECT} --all"
LONG_NAMES = {
    "-f": "--filename",
    "-R": "--recursive",
    "-k": "--kustomize",
    "-l": "--selector",
    "-A": "--all-namespaces",
    "-L": "--label-columns",
    "-v": "--verbose",
}
REQUIRED = {"history": 1, "rollback": 1, "status": 1, "show": 1, "watch": 1, "sandbox run": 1}

WHICH = "cluster kind * namespace=None all_namespaces=False selector=None"
SIGNATURES = {
    "connect": "kubeconfig=None context=None * as_user=None as_groups=() api_client=None",
    "apply": (
        "cluster manifests * namespace=None set_name=None prune=False max_prune=None allow_empty=False wait=False "
        "atomic=False dry_run=False recreate=False exact=False keep=() note=None timeout=300 stable_for=None "
        "ignore=() adopt=False allow_loss=()"
    ),
    "diff": (
        "cluster manifests * namespace=None set_name=None prune=False allow_empty=False read_only=False "
        "recreate=False exact=False keep=() timeout=300 ignore=() adopt=False allow_loss=() allow_unread=False"
    ),
    "delete": "cluster manifests=None * namespace=None set_name=None wait=False dry_run=False timeout=300",
    "list_objects": WHICH,
    "watch": WHICH,
    "load_manifests": "* recursive=False namespace=None exclude=()",
    "create_or_replace": "cluster manifest * dry_run=False exact=False keep=()",
    "readiness_of": "body",
    "Predicates": "",
    "Predicates.passes": "self event",
    "Selector.parse": "expression",
    "Selector.of": "* has_label=() no_label=() match_label=() expressions=()",
    "Selector.matches": "self labels",
    "Selector.contradictions": "self",
}
TYPES = (
    "Action Cluster ClusterError FieldChange InputError KapplyxError KeptField Manifest Problem Readiness Ref Report "
    "Result Source WatchEvent"
)

DOCUMENT_KEYS = {"dryRun", "context", "revision", "rollback", "rollbackReady", "notes", "results", "summary"}
RESULT_KEYS = {"action", "apiVersion", "kind", "namespace", "name", "uid", "source"}
RESULT_KEYS |= {"changes", "kept", "warnings", "error"}


def holds(found, **expected):
    assert {key: found[key] for key in expected} == expected


def flags_of(command):
    offered = set()
    for option in command.params:
        if getattr(option, "is_flag", False):
            value = " is on" if option.default else ""
        else:
            value = "=*" if option.multiple else f"={'' if option.default is None else option.default}"
        offered |= {name + value for name in option.opts}
    return offered


def test_the_program_keeps_its_own_flags():
    assert {"--version", "--install-completion"} <= flags_of(typer.main.get_command(cli.app))


@pytest.mark.parametrize("words", COMMANDS)
def test_commands_keep_their_flags_and_defaults_and_require_no_more(words):
    command = typer.main.get_command(cli.app)
    for word in words.split():
        command = command.commands[word]
    assert set(f"{EVERYWHERE} {COMMANDS[words]}".split()) <= flags_of(command)
    assert all(LONG_NAMES[name] in each.opts for each in command.params for name in LONG_NAMES.keys() & each.opts)
    assert sum(bool(option.required) for option in command.params) <= REQUIRED.get(words, 0)


def test_python_names_are_exported():
    assert {*TYPES.split(), *(name.partition(".")[0] for name in SIGNATURES)} <= set(kapplyx.__all__)


@pytest.mark.parametrize("name", SIGNATURES)
def test_python_signatures_only_gain_optional_parameters(name):
    positional, _, keywords = (part.split() for part in SIGNATURES[name].partition("*"))
    offered = {
        each.name + ("" if each.default is each.empty else f"={each.default!r}"): each
        for each in inspect.signature(attrgetter(name)(kapplyx)).parameters.values()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }
    assert all(each.kind != each.POSITIONAL_ONLY for each in offered.values())
    assert [word for word, each in offered.items() if each.kind != each.KEYWORD_ONLY][: len(positional)] == positional
    assert set(keywords) <= offered.keys()
    assert {word for word, each in offered.items() if each.default is each.empty} <= {*positional, *keywords}


def test_python_values_keep_their_members():
    actions = "created replaced recreated unchanged pruned deleted absent rolled-back skipped failed"
    assert all(kapplyx.Action[each.upper().replace("-", "_")] == each for each in actions.split())
    assert all(issubclass(each, kapplyx.KapplyxError) for each in (kapplyx.InputError, kapplyx.ClusterError))
    ref = kapplyx.Ref("apps", "Deployment", "shop", "web")
    assert (ref.group, ref.kind, ref.namespace, ref.name) == ("apps", "Deployment", "shop", "web")
    assert str(ref) == "deployment.apps/web"
    assert str(kapplyx.Selector.parse("b") & kapplyx.Selector.parse("a=1")) == "a=1,b"


def test_python_results_keep_the_fields_of_their_parts(kube, kx, unique):
    (manifest,) = kapplyx.load_manifests(file := kx.write(o.config_map()))
    assert (manifest.source.file, manifest.source.line) == (str(file), 2)
    assert (manifest.body["kind"], manifest.ref.name) == ("ConfigMap", "settings")
    with kapplyx.connect() as cluster:
        assert (cluster.context, cluster.server, cluster.namespace) == ("test", kube.server, unique)
        kapplyx.create_or_replace(cluster, manifest)
        kube.patch(o.config_map(), {"data": {"theirs": "x"}})
        result = kapplyx.create_or_replace(cluster, o.config_map(data={"a": "2"}))
        event = next(kapplyx.watch(cluster, "configmaps"))
    assert (result.api_version, result.uid) == ("v1", kube.get(o.config_map())["metadata"]["uid"])
    assert all(hasattr(result, name) for name in ("source", "warnings", "error", "template", "ran_again"))
    assert (event.type, event.delete_state_unknown) == ("added", False)
    assert (event.ref.name, event.uid) == (event.object["metadata"]["name"], event.object["metadata"]["uid"])
    (change,), (kept,) = result.changes, result.kept
    assert (change.path, change.op, change.old, change.new) == (("data", "a"), "change", "1", "2")
    assert all(hasattr(change, name) for name in ("manager", "time", "known_at_apply"))
    assert (kept.path, kept.manager) == (("data", "theirs"), "some-controller")
    with pytest.raises(kapplyx.InputError) as raised:
        kapplyx.load_manifests(kx.write({"apiVersion": "v1", "metadata": {"name": "a"}}))
    assert [(each.message, each.source.line) for each in raised.value.problems] == [("kind is missing", 2)]


def test_python_reports_keep_their_members(kube, kx):
    with kapplyx.connect() as cluster:
        foretold = kapplyx.diff(cluster, [o.config_map()], set_name="shop")
        applied = kapplyx.apply(cluster, [o.config_map()], set_name="shop")
        listed = {each["metadata"]["name"]: each for each in kapplyx.list_objects(cluster, "configmaps")}
        deleted = kapplyx.delete(cluster, set_name="shop")
    for report, action, revision in ((foretold, "created", None), (applied, "created", 1), (deleted, "deleted", None)):
        assert isinstance(report, kapplyx.Report)
        assert (report.ok, report.summary, report.context) == (True, {action: 1}, "test")
        assert (report.revision, report.rollback, report.rollback_ready) == (revision, None, None)
        assert [(each.action, each.wave, each.hook) for each in report.results] == [(action, None, ())]
    readiness = kapplyx.readiness_of(listed["settings"])
    assert isinstance(readiness, kapplyx.Readiness) and (readiness.ready, readiness.failed) == (True, False)
    assert isinstance(readiness.detail, str)


def test_json_of_apply_diff_rollback_and_delete(kube, kx):
    kx.apply(o.config_map(), *SET)
    kube.patch(o.config_map(), {"data": {"theirs": "x"}})
    changed = o.config_map(data={"a": "2"})
    for ran, dry_run, revision, action in (
        (kx.diff(changed, *SET), True, None, "replaced"),
        (kx.apply(changed, *SET), False, 2, "replaced"),
        (back := kx("rollback", *SET, "-o", "json"), False, 3, "replaced"),
        (kx.delete(*SET), False, None, "deleted"),
    ):
        assert ran.json.keys() >= DOCUMENT_KEYS and ran.result.keys() >= RESULT_KEYS
        holds(ran.json, dryRun=dry_run, context="test", revision=revision, rollback=None, summary={action: 1})
    (change,), (kept,) = back.result["changes"], back.result["kept"]
    holds(kept, path=["data", "theirs"], manager="some-controller")
    holds(change, path=["data", "a"], op="change", old="2", new="1")


def test_json_of_a_run_that_was_undone(kube, proxy, kx):
    kx.apply(o.config_map(), *SET)
    proxy.always(lambda each: each.is_write and each.path.endswith("/deployments"), 403)
    ran = kx.apply(o.config_map(data={"a": "2"}), o.deployment(), *SET, "--atomic", code=3)
    holds(ran.json, revision=2, rollback="complete")
    holds(kx.history(*SET)[-1], status="failed", rollback="complete")


def test_json_of_waves_and_hooks(kube, kx):
    late = o.config_map("late", annotations={"kapplyx/wave": "1"})
    hook = o.config_map("hook", annotations={"helm.sh/hook": "pre-install"})
    results = {each["name"]: each for each in kx.apply(o.config_map(), late, hook, *SET).results}
    assert (results["settings"]["wave"], results["late"]["wave"], results["hook"]["hook"]) == (0, 1, ["pre-install"])


def test_json_of_history_and_status(kube, kx, unique):
    kx.apply(o.config_map(), *SET, "--note", "first")
    (listed,) = kx.history(*SET)
    status = kx("status", *SET, "-o", "json").json
    for revision in (listed, status["revision"]):
        holds(revision, revision=1, status="succeeded", user="admin", note="first", summary={"created": 1})
        holds(revision, command="apply", rollback=None, restorable=True)
        assert revision["time"].endswith("Z")
    holds(status, set="shop", namespace=unique, lock=None, ready=True)
    (member,) = status["members"]
    holds(member, group="", kind="ConfigMap", namespace=unique, name="settings", ready=True, failed=False, detail="")
    when = "2020-01-01T00:00:00Z"
    holder = {"user": "ci", "host": "runner", "command": "apply", "since": when, "renewed": when}
    kube.patch(o.config_map("kapplyx.set.shop"), {"data": {"lock": json.dumps({"id": "1", "lease": 30, **holder})}})
    holds(kx("status", *SET, "-o", "json", code=None).json["lock"], **holder)


def test_json_of_sandbox_up(kx, binaries, monkeypatch):
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("TMPDIR", folder)
        monkeypatch.setenv("KUBEBUILDER_ASSETS", str(binaries))
        kubeconfig = Path(kx.start("sandbox", "up", "-o", "json").finish().json["kubeconfig"])
        try:
            assert kubeconfig.is_file()
        finally:
            kx.start("sandbox", "down", "--kubeconfig", kubeconfig).finish()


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
