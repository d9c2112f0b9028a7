"""A small release in numbered versions, for tests of a set that has a history."""

from tests.support import objects as o

SET = ("--set", "shop")
WEB = o.deployment()


def version(number):
    web = o.deployment(image=f"app:{number}", spec={"replicas": 0})
    return web, o.config_map(data={"a": str(number)}), o.secret(value=f"password-{number}")


def image(kube):
    return kube.get(WEB)["spec"]["template"]["spec"]["containers"][0]["image"]
