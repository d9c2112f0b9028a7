"""A real admission webhook on loopback, which sees only one test's namespace."""

import base64
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import trustme

from tests.support import objects as o
from tests.support.kube import eventually

CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
PROBE = o.config_map("is-the-webhook-in-force")


def deny(code, message):
    return {"allowed": False, "status": {"code": code, "message": message}}


def mutate(*operations):
    """Allow it, with these JSON Patch operations."""
    patch = base64.b64encode(json.dumps(operations).encode()).decode()
    return {"patchType": "JSONPatch", "patch": patch} if operations else {}


class Webhook:
    """Set `decide` to a function from an AdmissionRequest to the fields of its response, or to None to allow it."""

    def __init__(self, kube, resources=("configmaps", "secrets", "deployments")):
        self.decide = lambda request: None
        self._kube = kube
        webhook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["request"]
                probed = request.get("name") == PROBE["metadata"]["name"]
                verdict = deny(418, "in force") if probed else webhook.decide(request)
                response = {"uid": request["uid"], "allowed": True, **(verdict or {})}
                review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
                data = json.dumps(review).encode()
                self.send_response(200)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(data)))
                self.end_headers()
                self.wfile.write(data)

            def log_message(self, *_):
                pass

        authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(context)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        client = {
            "url": f"https://127.0.0.1:{self._server.server_port}/",
            "caBundle": base64.b64encode(authority.cert_pem.bytes()).decode(),
        }
        hook = {
            "name": "test.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": kube.namespace}},
            "clientConfig": client,
            "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": resources}],
        }
        kube.must("POST", CONFIGURATIONS, {"metadata": {"name": kube.namespace}, "webhooks": [hook]})
        eventually(lambda: kube.request("POST", kube.collection(PROBE), PROBE, dryRun="All")[0] == 418)

    def close(self):
        self._kube.must("DELETE", f"{CONFIGURATIONS}/{self._kube.namespace}")
        self._server.shutdown()
        self._server.server_close()
