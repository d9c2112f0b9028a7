"""Who the server takes us for."""

from contextlib import suppress

from kapplyx.cluster.client import Cluster
from kapplyx.cluster.request import Request
from kapplyx.core.errors import ApiError
from kapplyx.core.paths import dig

_VERSION = "authentication.k8s.io/v1"


def whoami(cluster: Cluster) -> str | None:
    """Every signed-in user may ask, from Kubernetes 1.28 on. The review is not stored."""
    with suppress(ApiError):
        review = {"apiVersion": _VERSION, "kind": "SelfSubjectReview"}
        answer = cluster.send(Request("POST", f"/apis/{_VERSION}/selfsubjectreviews", body=review))
        name: str | None = dig(answer, "status", "userInfo", "username")
        return name
    return None
