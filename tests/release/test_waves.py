"""Each wave is ready before the next is written."""

from tests.support import kubelet
from tests.support import objects as o
from tests.support.kube import eventually

SET = ("--set", "shop", "--prune")
IDLE = {"replicas": 0}


def wave(number, obj):
    return o.annotated(obj, {"kapplyx/wave": str(number)})


def migration(image="app:1"):
    job = o.job(image=image)
    job["spec"]["template"]["spec"]["containers"][0]["envFrom"] = [{"configMapRef": {"name": "settings"}}]
    return wave(-1, job)


def test_a_wave_is_ready_before_the_next_is_written_and_they_are_deleted_in_reverse(kube, proxy, kx):
    given = (wave(1, o.service()), o.deployment(), o.secret(), o.config_map(), migration(), *SET)
    assert kx("diff", *given, code=1).out.startswith("configmap/settings created (wave -1, dry run)")
    process = kx.start("apply", *given, "-o", "json")
    process.says("Waiting for job")
    assert kube.get(o.config_map()) and not kube.get(o.secret()) and not kube.get(o.deployment())
    kubelet.finish(kube, o.job())
    process.says("Waiting for deployment")
    assert not kube.get(o.service())
    kubelet.report(kube, kubelet.pods(kube, "web")[0], "Running")
    assert [each["wave"] for each in process.finish().results] == [-1, -1, 0, 0, 1]
    deleted = [each["kind"] for each in kx.delete(*SET[:2]).results]
    assert (deleted[:2], deleted[-1]) == (["Service", "Deployment"], "Job")


def test_a_failed_wave_leaves_the_later_ones_untouched_and_atomic_undoes_the_earlier(kube, kx):
    kx.apply(o.config_map(), o.deployment(spec=IDLE))
    before = kube.get(o.deployment())["metadata"]["generation"]
    new = o.config_map(data={"a": "2"}), migration(), o.deployment(image="app:2", spec=IDLE)
    process = kx.start("apply", *new, "--atomic", "-o", "json")
    kubelet.finish(kube, o.job(), "Failed")
    ran = process.finish()
    assert (ran.code, list(ran.actions.values())) == (3, ["rolled-back", "rolled-back", "skipped"])
    assert (kube.get(o.deployment())["metadata"]["generation"], kube.get(o.config_map())["data"]) == (
        before,
        {"a": "1"},
    )


def test_a_need_in_a_later_wave_is_refused(kube, proxy, kx):
    ran = kx.apply(wave(0, o.config_map()), migration(), code=2)
    assert "configmap/settings is in wave 0, but job.batch/migrate needs it in wave -1" in ran.err
    assert "is not understood" in kx.apply(wave("first", o.secret()), code=2).err and not proxy.writes()


def test_sync_follows_waves(kube, kx):
    process = kx.start("sync", o.service(), o.config_map(), migration())
    process.says("Waiting for job")
    assert not kube.get(o.service())
    kubelet.finish(kube, o.job())
    eventually(lambda: kube.get(o.service()))


def test_a_webhook_of_the_same_input_is_given_time_and_being_early_is_a_warning(kube, proxy, kx, unique, monkeypatch):
    monkeypatch.setattr("kapplyx.cluster.transport.ATTEMPTS", 1)
    webhook = o.webhook(unique)
    rule = {
        "apiGroups": [f"{unique}.example.com"],
        "apiVersions": ["*"],
        "operations": ["CREATE"],
        "resources": ["widgets"],
    }
    webhook["webhooks"][0] |= {"rules": [rule], "failurePolicy": "Ignore"}
    assert "before the webhook check.example.com" in kx.diff(o.crd(unique), o.widget(unique), webhook).err
    refusals = [
        (500, {}, {"message": 'Internal error occurred: failed calling webhook "check.example.com": refused'})
    ] * 3
    proxy.inject(lambda each: refusals.pop() if refusals and each.is_write and "/widgets" in each.path else None)
    ran = kx.apply(o.crd(unique), wave(1, o.widget(unique)), webhook)
    assert ran.json["summary"] == {"created": 3} and "warning" not in ran.err and not refusals


def test_sync_does_not_get_past_a_failed_wave_by_repairing(kube, kx):
    kx.apply(o.service())
    path = kx.write(o.config_map(), o.service())
    process = kx.start("sync", "-f", path)
    process.says("Watching")
    kx.write(o.config_map(), migration(), o.service(ports=[{"port": 81}]), name=path.name)
    kubelet.finish(kube, o.job(), "Failed")
    process.says("service/web skipped")
    kube.patch(o.service(), {"metadata": {"labels": {"drift": "yes"}}}, by="kubectl-label")
    eventually(lambda: "".join(process.out).count("service/web skipped") >= 3)
    assert kube.get(o.service())["spec"]["ports"][0]["port"] == 80
