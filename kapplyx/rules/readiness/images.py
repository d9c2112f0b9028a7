"""Whether a Pod still runs an image that its spec has replaced."""

from kapplyx.core.model import Body
from kapplyx.core.paths import dig
from kapplyx.rules.readiness.conditions import generation
from kapplyx.rules.unchecked import mappings, text


def outdated_container(pod: Body) -> str | None:
    """The name of a container that its kubelet has yet to restart with the image in the spec.

    A node reports an image by any of the names that it has for it. So another name counts only if the spec may have
    changed since the container started.
    """
    if generation(pod) == 1:
        return None
    writes = [each for each in mappings(pod, "metadata", "managedFields") if dig(each, "fieldsV1", "f:spec")]
    written = max((text(each, "time") for each in writes), default="")
    for wanted, reported in (("containers", "containerStatuses"), ("initContainers", "initContainerStatuses")):
        images = {text(each, "name"): text(each, "image") for each in mappings(pod, "spec", wanted)}
        for container in mappings(pod, "status", reported):
            name, started = text(container, "name"), text(container, "state", "running", "startedAt")
            if dig(container, "state", "terminated") or (written and started > written):
                continue
            if f'"{images.get(name)}"' in text(container, "state", "waiting", "message"):
                continue  # the kubelet has tried the new image
            if _differ(images.get(name, ""), text(container, "image")):
                return name
    return None


def _differ(wanted: str, reported: str) -> bool:
    """Whether two image names clearly differ. Nodes swap registries, add `:latest`, and swap tags and digests."""
    if not wanted or not reported or reported.startswith("sha256:"):
        return False
    (name, _, digest), (other_name, _, other_digest) = wanted.partition("@"), reported.partition("@")
    if digest or other_digest:
        return bool(digest and other_digest) and digest != other_digest
    return _name_and_tag(name) != _name_and_tag(other_name)


def _name_and_tag(image: str) -> tuple[str, str]:
    name, _, tag = image.rpartition("/")[2].partition(":")
    return name, tag or "latest"
