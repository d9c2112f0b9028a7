"""`history`, `rollback` and `status`."""

import base64
import gzip
import json
import random
import signal

import pytest

from tests.support import kubelet
from tests.support import objects as o
from tests.support.admission import deny
from tests.support.kube import eventually

SET = ("--set", "shop")
PRUNE = (*SET, "--prune")
RECORD = o.config_map("kapplyx.set.shop")
IDLE = {"replicas": 0}


def version(number):
    return o.config_map(data={"v": str(number)})


def archive(kube):
    return kube.list(o.secret(), labelSelector="kapplyx/history=shop")


def numbers(kx):
    return [each["revision"] for each in kx.history(*SET)]


def test_a_revision_says_who_when_why_and_how_it_went(kube, kx, monkeypatch):
    monkeypatch.setenv("CI_COMMIT_SHA", "3f2a1c")
    ran = kx.apply(o.secret(value="hunter2-hunter2"), *SET, "--as", "ada", "--as-group", "system:masters")
    assert {key: ran.json[key] for key in ("context", "revision", "rollback")} == {
        "context": "test",
        "revision": 1,
        "rollback": None,
    }
    assert kx.apply(o.secret(value="hunter2-hunter2"), *SET).json["revision"] is None
    kx.apply(o.config_map("Bad"), *SET, "--note", "[bold]oops\x1b", code=3)
    first, second = kx.history(*SET)
    assert (first["status"], first["user"], first["note"]) == ("succeeded", "ada", "3f2a1c")
    assert (first["summary"], second["status"], second["summary"]) == ({"created": 1}, "failed", {"failed": 1})
    assert first["time"][:10] == kube.get(RECORD)["metadata"]["creationTimestamp"][:10]
    assert kx("history", *SET).out.splitlines()[2].endswith("1 failed    [bold]oops\\x1b")
    record = json.dumps(kube.get(RECORD))
    assert "hunter2" not in record and base64.b64encode(b"hunter2-hunter2").decode() not in record


def test_rollback_brings_back_removes_and_keeps_what_controllers_wrote(kube, kx, use_config, unique):
    first = (version(1), o.secret(), o.deployment(spec=IDLE))
    kx.apply(*first, *PRUNE)
    kx.apply(version(2), o.service(), o.deployment(image="app:2", spec=IDLE), *PRUNE)
    kx.apply(version(3), o.service(), o.config_map("later"), o.deployment(image="app:3", spec=IDLE), *PRUNE)
    kube.patch(o.deployment(), {"metadata": {"annotations": {"example.com/seen": "yes"}}})
    assert '"3" -> "2"' in kx("rollback", *SET, "--dry-run", "--diff").out
    use_config(
        o.edited(kube.config(), {"contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}]})
    )
    ran = kx("rollback", *SET, "-n", unique, "--to", "1", "--atomic", "-o", "json")
    assert (ran.json["summary"], ran.json["revision"]) == ({"created": 1, "replaced": 2, "pruned": 2}, 4)
    kx.diff(*first, *PRUNE, "-n", unique, code=0)
    assert kube.get(o.deployment())["metadata"]["annotations"]["example.com/seen"] == "yes"
    latest = kx.history(*SET, "-n", unique)[-1]
    assert (latest["command"], latest["note"]) == ("rollback", "rollback to 1")
    assert "no revision 9; the set has 1, 2, 3, 4" in kx("rollback", *SET, "-n", unique, "--to", "9", code=2).err


def test_rollback_prunes_only_members_that_joined_later(kube, kx):
    for given in ([o.service()], [version(1)], [version(2), o.secret()]):
        kx.apply(*given, *SET)
    for to in ("2", "5"):  # a rollback's own revision remembers the same
        kx.apply(o.secret(), *SET)
        ran = kx("rollback", *SET, "--to", to, "-o", "json")
        assert ran.actions["Secret/login"] == "pruned" and kube.get(o.service())


def test_rollback_runs_no_generated_job_again_and_prunes_none(kube, kx):
    for number in (1, 2):
        kx.apply(version(number), o.generated(o.job(image=f"app:{number}", suspend=True)), *PRUNE)
    old = next(each for each in kube.list(o.job()) if each["metadata"]["annotations"]["kapplyx/incarnation"] == "1")
    kube.delete(o.job(old["metadata"]["name"]))
    ran = kx("rollback", *SET, "-o", "json")
    assert ran.json["summary"] == {"replaced": 1} and "migrate- is not run again" in ran.err
    assert len(kube.list(o.job())) == 1


def test_rollback_after_a_killed_run(kube, kx):
    kx.apply(version(1), *PRUNE)
    process = kx.start("apply", version(2), o.deployment(), *PRUNE, "--atomic", lease=1)
    process.says("Waiting for")
    process.finish(signal.SIGKILL)
    eventually(lambda: kx.history(*SET)[-1]["status"] == "interrupted")
    assert kx("rollback", *SET, "-o", "json").json["summary"] == {"replaced": 1, "pruned": 1}


def test_a_run_that_changes_nothing_is_recorded_only_if_history_would_mislead(kube, proxy, kx):
    kx.apply(version(1), *SET, "--history", "0")
    assert (numbers(kx), archive(kube)) == ([], [])
    assert kx.apply(version(1), *SET).json["revision"] == 1
    kx.apply(version(2), o.config_map("Bad"), *SET, code=3)
    assert kx.apply(version(2), *SET).json["revision"] == 3
    proxy.log.clear()
    for flags in ((), ("--read-ahead", "never"), ("--atomic", "--prune")):
        assert kx.apply(version(2), *SET, *flags).json["revision"] is None
    assert {each.method for each in proxy.log} == {"GET"}


def test_trimming_keeps_successful_revisions_and_delete_takes_all(kube, kx):
    kx.apply(version(1), *SET)
    for number in (2, 3, 4):
        kx.apply(version(number), o.config_map("Bad"), *SET, "--history", "2", code=3)
    assert (numbers(kx), len(archive(kube))) == ([1, 3, 4], 3)
    kx.apply(version(5), *SET, "--history", "2")
    assert (numbers(kx), len(archive(kube))) == ([1, 3, 4, 5], 4)
    kx.apply(version(6), *SET, "--history", "2")
    assert (numbers(kx), len(archive(kube))) == ([3, 4, 5, 6], 4)
    assert kx.delete(*SET).json["summary"] == {"deleted": 1}
    assert not archive(kube) and "there is no set" in kx("history", *SET, code=3).err


def test_an_input_larger_than_a_secret_is_split(kube, kx):
    noise = [base64.b64encode(random.Random(seed).randbytes(600_000)).decode() for seed in (1, 2)]
    large = [o.config_map(f"large-{index}", {"a": text}) for index, text in enumerate(noise)]
    kx("apply", *large, *PRUNE)
    assert len(archive(kube)) == 2
    kx("apply", version(1), *PRUNE)
    kx("rollback", *SET)
    assert [kube.get(each)["data"] for each in large] == [each["data"] for each in large]
    kube.delete(o.secret(archive(kube)[0]["metadata"]["name"]))
    assert "is missing" in kx("rollback", *SET, "--to", "1", code=3).err


def test_without_rights_to_secrets_there_is_one_warning_and_no_input(kube, kx):
    kube.grant("old", ["get", "list", "create", "update", "delete"], ["configmaps"], [""])
    for number in (1, 2):
        assert kx.apply(version(number), *PRUNE, "--as", "old").err.count("warning") == 1
    assert "warning" not in kx.apply(version(2), *PRUNE, "--as", "old").err
    assert [each["restorable"] for each in kx.history(*SET, "--as", "old")] == [False, False]
    assert "could not store it" in kx("rollback", *SET, code=3).err


def test_history_does_not_pile_up_where_it_cannot_be_deleted(kube, kx):
    kube.grant("old", ["get", "create", "update"])
    for number in range(5):
        assert kx.apply(version(number), *SET, "--as", "old", "--history", "1").err.count("warning") <= 1
    assert len(archive(kube)) == 2


def test_history_leaves_a_quota_to_the_app(kube, kx):
    kube.create(o.quota(secrets="1"))
    eventually(lambda: kube.get(o.quota()).get("status", {}).get("used"))
    assert "quota of Secrets" in kx.apply(o.secret(), *SET).err


def test_status(kube, kx):
    kx.apply(version(1), o.secret(), o.deployment(), *SET, "--note", "v1")
    assert "deployment.apps/web   not ready" in kx("status", *SET, code=3).out
    kubelet.report(kube, kubelet.pods(kube, "web")[0], "Running")
    status = eventually(lambda: (ran := kx("status", *SET, "-o", "json", code=None)).code == 0 and ran.json)
    assert (status["revision"]["note"], status["lock"], len(status["members"])) == ("v1", None, 3)
    kube.delete(o.secret())
    assert "it is missing" in kx("status", *SET, code=3).out


def test_status_does_not_call_failed_what_it_may_not_list(kube, kx):
    kx.apply(version(1), o.secret(), *SET)
    kube.grant("reader", ["get", "list"], ["configmaps"], [""])
    rows = [line.split()[1:3] for line in kx("status", *SET, "--as", "reader", code=3).out.splitlines()[-2:]]
    assert rows == [["configmap/settings", "ready"], ["secret/*", "unknown"]]


def test_another_try_at_a_failed_rollback_has_the_same_target(kube, proxy, kx):
    for number in (1, 2, 3):
        kx.apply(version(number), *SET)
    proxy.once(lambda each: each.is_write and each.path.endswith("/settings"), 403)
    kx("rollback", *SET, "--to", "1", "--history", "1", code=3)
    assert "Rolling back to revision 1" in kx("rollback", *SET).err


def test_a_webhook_cannot_give_the_stored_input_away(kube, webhook, kx):
    webhook.decide = lambda request: "history" in request["name"] and deny(400, json.dumps(request["object"]["data"]))
    ran = kx.apply(o.secret(), *SET)
    assert "denies it" in ran.err and "H4sI" not in ran.err


def test_members_that_joined_off_the_record_are_put_on_it(kube, kx):
    kx.apply(version(1), *PRUNE)
    kx.apply(version(1), o.secret(), *PRUNE, "--history", "0")
    assert kx.apply(version(1), o.secret(), *PRUNE).json["revision"] == 2


def test_old_inputs_give_way_under_a_quota(kube, kx):
    kube.create(o.quota(secrets="2"))
    eventually(lambda: kube.get(o.quota()).get("status", {}).get("used"))
    for number in (1, 2, 3):
        assert "warning" not in kx.apply(version(number), *SET).err
    assert [each["restorable"] for each in kx.history(*SET)] == [False, True, True]
    kx.apply(o.secret("a"), o.secret("b"), *SET)
    assert not archive(kube)


def test_a_conflict_is_no_proof_that_the_input_is_stored(kube, proxy, kx):
    proxy.once(lambda each: each.method == "POST" and each.path.endswith("/secrets"), 409)
    kx.apply(version(1), *SET)
    assert len(archive(kube)) == 1


def test_rollback_does_not_shorten_a_long_history(kube, kx):
    for number in range(12):
        kx.apply(version(number), *SET, "--history", "50")
    kx("rollback", *SET)
    assert numbers(kx) == list(range(2, 14))


def test_status_forgets_a_failed_job_that_was_superseded_and_not_a_missing_member(kube, kx):
    kx.apply(version(1), *SET)
    name = kx.apply(version(2), o.generated(o.job()), *SET).results[1]["name"]
    kubelet.finish(kube, o.job(name), "Failed")
    kx("status", *SET, code=3)
    kx("rollback", *SET)
    kx("status", *SET)
    kx.apply(o.config_map("Bad"), *SET, code=3)
    kube.delete(version(1))
    assert "it is missing" in kx("status", *SET, code=3).out


@pytest.mark.parametrize("make", [lambda value: o.config_map(data={"a": value}), lambda value: o.secret(value=value)])
def test_an_input_that_is_live_already_is_a_revision_once(kube, kx, make):
    kx.apply(make("broken"), *PRUNE)
    kx.apply(make("fixed"))
    assert [kx.apply(make("fixed"), *PRUNE).json["revision"] for _ in range(2)] == [2, None]


def test_the_record_is_the_same_whatever_a_secret_holds(kube, kx):
    def record(value):
        kx.apply(version(1), o.secret(value=value), *SET)
        (revision,) = json.loads(kube.get(RECORD)["data"]["history"])
        kx.delete(*SET)
        return revision | {"time": None, "secrets": None}

    assert record("one") == record("another")


def test_history_is_read_and_trimmed_after_a_restore_from_backup(kube, kx):
    for number in (1, 2):
        kx.apply(version(number), *PRUNE)
    backup = [kube.get(RECORD), kube.get(version(1)), *({**o.secret(), **each} for each in archive(kube))]
    for each in backup[::-1]:
        kube.delete(each)
    for each in backup:
        gone = dict.fromkeys(("uid", "resourceVersion", "ownerReferences", "managedFields"))
        kube.create(o.edited(each, {"stringData": None, "metadata": gone}), by="velero")
    kx("rollback", *SET, "--history", "1")
    assert (kube.get(version(1))["data"], numbers(kx), len(archive(kube))) == ({"v": "1"}, [3], 1)


@pytest.mark.parametrize("damage", [{"revision": "2"}, {"secrets": ["x"]}, {"created": 5}])
def test_a_damaged_history_is_named_and_apply_still_deploys(kube, kx, damage):
    kx.apply(version(1), *SET)
    (good,) = json.loads(kube.get(RECORD)["data"]["history"])
    kube.patch(RECORD, {"data": {"history": json.dumps([good | damage])}})
    for command in ("history", "status", "rollback"):
        assert f'is damaged ("{next(iter(damage))}" has the wrong type); remove it' in kx(command, *SET, code=3).err
    assert "not in the history" in kx.apply(version(2), *SET).err and kube.get(version(2))["data"] == {"v": "2"}


@pytest.mark.parametrize(
    "damage", [{"objects": [{"source": ["a", 1], "body": {"kind": 5}}]}, {"keep": [1]}, {"namespace": 3}]
)
def test_a_damaged_input_is_named_and_apply_still_deploys(kube, kx, damage):
    kx.apply(o.secret(), *SET)
    (old,) = archive(kube)
    document = json.loads(gzip.decompress(base64.b64decode(old["data"]["input"]))) | damage
    data = {"input": base64.b64encode(gzip.compress(json.dumps(document).encode())).decode()}
    kube.delete(o.secret(old["metadata"]["name"]))
    kube.create(o.make("v1", "Secret", old["metadata"]["name"], data=data))
    assert "is damaged" in kx("rollback", *SET, "--to", "1", code=3).err
    kx("status", *SET)
    kx.apply(o.secret(), *SET)


def test_a_set_that_has_never_been_deployed_is_not_ready(kube, kx):
    kx.apply(o.config_map(data={"not a key": "1"}), "--set", "shop", code=3)
    ran = kx("status", "--set", "shop", "-o", "json", code=3)
    assert not ran.json["ready"] and "is not deployed" in ran.err
    kx.apply(o.config_map(), "--set", "shop")
    kx("status", "--set", "shop")
