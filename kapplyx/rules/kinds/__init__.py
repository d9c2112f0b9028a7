"""The table of kinds: every fact that holds for one Kubernetes kind and not for all.

A kind is known by its group and its name together, because anybody may define an `Event` or a `Namespace` in a group
of their own. `table.py` has the built-in kinds, `addons.py` those of operators, and `defaults.py` the server defaults.
"""

from functools import cache
from typing import Any

from kapplyx.core.model import Body, GroupKind, Ref, Resource, group_kind
from kapplyx.core.paths import dig
from kapplyx.rules.kinds.names import *  # noqa: F403
from kapplyx.rules.kinds.names import BUILT_IN_GROUPS
from kapplyx.rules.kinds.row import Enforcer as Enforcer
from kapplyx.rules.kinds.row import Kind as Kind
from kapplyx.rules.kinds.row import Stage as Stage
from kapplyx.rules.kinds.table import TABLE as TABLE
from kapplyx.rules.kinds.table import TEMPLATE

_ANY_BUILT_IN = Kind()


def of(thing: Body | Ref | Resource) -> Kind:
    """The row of an object's kind."""
    key = group_kind(thing) if isinstance(thing, dict) else thing.group_kind
    return TABLE.get(key) or (_add_on(key) if is_custom(key[0]) else _ANY_BUILT_IN)


@cache
def _add_on(key: GroupKind) -> Kind:
    from kapplyx.rules.kinds import addons  # only input with a custom kind needs it

    return addons.ROWS.get(key, addons.ANY_OTHER)


def is_custom(group: str) -> bool:
    """Whether the group can only be an add-on's, as `gateway.networking.k8s.io` is and `networking.k8s.io` is not."""
    return "." in group and group not in BUILT_IN_GROUPS


def is_meant_as_secret(body: Body) -> bool:
    """Whether it is a Secret, or would be one but for a slip such as `kind: secret` or `apiVersion: core/v1`."""
    group, kind = group_kind(body)
    return not is_custom(group) and (kind.lower() in ("secret", "secrets") or "stringData" in body)


def is_list(document: Any) -> bool:
    """Whether a document is a List of other objects. A custom `AllowList` may have `items` too, but it has a name."""
    kind = dig(document, "kind")
    if not (isinstance(kind, str) and kind.endswith("List") and isinstance(document.get("items") or [], list)):
        return False
    if kind == "List" and not is_custom(str(document.get("apiVersion")).rpartition("/")[0]):
        return True
    return "items" in document and not (dig(document, "metadata", "name") or dig(document, "metadata", "generateName"))


def pod_spec(body: Body) -> Body | None:
    """Return a workload's Pod spec, or None. A custom workload is taken to keep it where a built-in one does."""
    path = of(body).pod_template
    if path is not None:
        spec = dig(body, *path, "spec")
    else:
        spec = dig(body, *TEMPLATE, "spec") or dig(body, "spec", "jobTemplate", *TEMPLATE, "spec")
    return spec if isinstance(spec, dict) else None
