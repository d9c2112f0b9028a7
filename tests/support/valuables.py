"""What a namespace holds that no file could make again. It reads the cluster alone, and shares no code with kapplyx."""

import base64
from typing import NamedTuple

from tests.support import objects as o

BY_HAND = "by-hand-"
"""Starts each key that a person adds to a Secret, and the value that a person gives to a custom object's field."""
GENERATED = "generated-"
"""Starts each password that a chart makes up."""


class Valuable(NamedTuple):
    sort: str
    holder: str
    """What `--allow-loss` has to name."""
    content: str

    def __repr__(self):
        return f"the {self.sort} {self.content} of {self.holder}"


def valuables(kube, crd, custom):
    """Those of the namespace. `custom` is somebody else's object of `crd`."""
    return {*_claims(kube), *_of_secrets(kube), *_stored_fields(kube, crd, custom)}


def _claims(kube):
    for metadata in (each["metadata"] for each in kube.list(o.claim("none"))):
        if "deletionTimestamp" not in metadata:
            yield Valuable("claim", f"pvc/{metadata['name']}", metadata["uid"])


def _of_secrets(kube):
    for secret in kube.list(o.secret(), fieldSelector="type=Opaque"):
        holder = f"secret/{secret['metadata']['name']}"
        for key, encoded in secret.get("data", {}).items():
            value = base64.b64decode(encoded).decode()
            if key.startswith(BY_HAND):
                yield Valuable("key", holder, f"{key}={value}")
            elif value.startswith(GENERATED):
                yield Valuable("password", holder, value)


def declared_fields(crd):
    return crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]


def _stored_fields(kube, crd, custom):
    """A field that the CRD has dropped is lost, even if the server has yet to notice."""
    if (schema := kube.get(crd)) and "deletionTimestamp" not in schema["metadata"] and (live := kube.get(custom)):
        for field, value in live["spec"].items():
            if field in declared_fields(schema) and value.startswith(BY_HAND):
                yield Valuable("field", f"crd/{crd['metadata']['name']}", f"{field}={value}")
