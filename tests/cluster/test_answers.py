"""Only the API server's own answer counts as one, and a denial is no more than a denial."""

import pytest

from tests.support import objects as o
from tests.support.admission import deny
from tests.support.kube import eventually

SET = ("--set", "s", "--prune")
HTML = {"Content-Type": "text/html"}
NGINX_404 = 404, HTML, b"<html>404 Not Found</html>"
GO_404 = 404, {"Content-Type": "text/plain; charset=utf-8"}, b"404 page not found\n"
JSON_404 = 404, {}, b'{"message": "no Route matched with those values"}'
JSON_200 = 200, {}, b'{"message": "ok"}\n'
LOGIN_PAGE = 200, HTML, b"<html>Sign in</html>"


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr("kapplyx.cluster.transport.ATTEMPTS", 3)
    monkeypatch.setattr("kapplyx.cluster.transport.backoff", lambda attempt: 0)


def deletes(each):
    return each.method == "DELETE"


def lists_secrets(each):
    return each.path.endswith("/secrets") and "labelSelector" in each.query


@pytest.mark.parametrize(
    ("matches", "reply"),
    [(deletes, NGINX_404), (deletes, JSON_200), (lists_secrets, GO_404), (lists_secrets, JSON_200)],
)
def test_a_gateways_reply_prunes_nothing_and_the_set_keeps_its_member(kube, proxy, kx, matches, reply):
    kx.apply(o.config_map(), o.secret(), *SET)
    proxy.always(matches, reply)
    ran = kx.apply(o.config_map(), *SET, code=3)
    assert "not a Kubernetes API server's" in ran.results[-1]["error"]
    proxy.once(matches, reply)
    assert kx.apply(o.config_map(), *SET).actions["Secret/login"] == "pruned"
    assert not kube.get(o.secret())


@pytest.mark.parametrize(
    "reply",
    [JSON_200, JSON_404, (401, HTML, b"no"), (409, HTML, b"no"), (302, {}, b"")],
    ids=lambda reply: reply[0],
)
def test_any_request_of_a_run_may_get_a_gateways_reply_once(kube, proxy, kx, reply):
    seen = set()

    def is_first(each):
        key = each.method, each.path, each.is_write
        return key not in seen and not seen.add(key)

    kx.apply(o.config_map())
    proxy.always(is_first, reply)
    ran = kx.apply(o.config_map(data={"a": "2"}), o.service())
    assert ran.actions == {"ConfigMap/settings": "replaced", "Service/web": "created"}
    assert kube.get(o.service()) and kube.get(o.config_map())["data"] == {"a": "2"}


@pytest.mark.parametrize(("reply", "message"), [(NGINX_404, "cannot reach"), ((401, HTML, b"no"), "rejects the cred")])
def test_a_gateway_with_no_cluster_behind_it_is_exit_4(proxy, kx, reply, message):
    proxy.always(lambda each: True, reply)
    assert message in kx("delete", o.config_map(), code=4).err


def test_a_gateways_404_leaves_no_kind_out_of_a_list_in_silence(proxy, kx):
    proxy.always(lambda each: each.path.endswith("/secrets"), NGINX_404)
    assert "secrets" in kx("list", code=3).err


def test_the_servers_own_plain_404_is_told_from_a_gateways_without_its_audit_id(kube, proxy, kx, unique):
    proxy.passed_headers.remove("Audit-Id")
    assert kx.diff(o.crd(unique), o.widget(unique)).json["summary"] == {"created": 2}
    assert "has no kind Widget" in kx.apply(o.widget(unique), code=3).result["error"]
    kube.create(o.ingress())
    for path in ("/apis/networking.k8s.io/v1", kube.path(o.ingress())):
        proxy.always(lambda each, path=path: each.path == path, GO_404)
        assert "not a Kubernetes API server's" in kx.delete(o.ingress(), code=3).result["error"]


def test_a_watch_gets_past_a_gateways_replies(kube, proxy, kx):
    replies = [JSON_200, LOGIN_PAGE, NGINX_404]
    proxy.inject(lambda each: replies.pop(0) if each.is_watch and replies else None)
    process = kx.start("watch", "secrets", "-o", "json")
    eventually(proxy.watching, 5)
    kube.create(o.secret())
    assert process.events(1)[0]["name"] == "login"
    process.says("is broken")


def test_a_wait_ends_behind_a_gateway_that_lets_no_watch_through(kube, proxy, kx):
    def refuse(each):
        if each.is_watch:
            kube.patch(o.pod(), {"status": {"phase": "Succeeded"}}, sub="status")
            return LOGIN_PAGE
        return None

    proxy.inject(refuse)
    kx.apply(o.pod(restartPolicy="Never"), "--wait", "--timeout", "5s")


def test_a_webhook_may_deny_any_verb_with_any_code(kube, proxy, webhook, kx):
    codes = (401, 404, 409, 422, 429, 500)

    def named(prefix, value="1"):
        return [o.config_map(f"{prefix}-{code}", {"a": value}) for code in codes]

    def decide(request):
        code = request["name"].rpartition("-")[2]
        denied = code.isdigit() and (request["operation"] != "CREATE" or request["name"].startswith("new"))
        return deny(int(code), "the real reason") if denied else None

    kx.apply(*named("changed"), *named("gone"))
    webhook.decide = decide
    proxy.log.clear()
    written = kx.apply(*named("new"), *named("changed", "2"), o.config_map(), code=3)
    deleted = kx.delete(*named("gone"), o.config_map(), code=3)
    assert written.json["summary"] == {"created": 1, "failed": 12}
    assert deleted.json["summary"] == {"deleted": 1, "failed": 6}
    errors = {each["error"] for each in written.results + deleted.results if each["action"] == "failed"}
    assert errors == {'admission webhook "test.example.com" denied the request: the real reason'}
    assert len([each for each in proxy.log if each.method != "GET" and each.status >= 400]) == 18


def test_an_admission_policys_denial_is_no_immutable_field(kube, kx, unique):
    group = "admissionregistration.k8s.io/v1"
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["configmaps"]}
    constraints = {
        "resourceRules": [rule],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": unique}},
    }
    validations = [{"expression": "object.data.a == '1'", "message": "frozen"}]
    parts = {
        f"/apis/{group}/validatingadmissionpolicies": {"matchConstraints": constraints, "validations": validations},
        f"/apis/{group}/validatingadmissionpolicybindings": {"policyName": unique, "validationActions": ["Deny"]},
    }
    if kube.request("GET", next(iter(parts)))[0] == 404:
        pytest.skip("admission policies need Kubernetes 1.30")
    uid, changed = kx.apply(o.config_map()).result["uid"], o.config_map(data={"a": "2"})
    for path, spec in parts.items():
        kube.must("POST", path, {"metadata": {"name": unique}, "spec": spec})
    eventually(lambda: kube.request("PUT", kube.path(changed), changed, dryRun="All")[0] == 422)
    assert "denied request: frozen" in kx.apply(changed, "--recreate", code=3).result["error"]
    assert kube.get(changed)["metadata"]["uid"] == uid
    for path in parts:
        kube.must("DELETE", f"{path}/{unique}")


@pytest.mark.parametrize("warnings", [["Größe fehlt, 镜像 à"], [f"finding {number}" for number in range(150)]], ids=len)
def test_warnings_are_utf8_and_may_be_many(webhook, kx, warnings):
    webhook.decide = lambda request: {"warnings": warnings}
    result = kx.apply(o.config_map()).result
    assert (result["action"], result["warnings"]) == ("created", warnings)
