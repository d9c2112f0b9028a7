"""How the create-only mark and the keep marks of a live object follow its manifest.

A live mark ends only if the object's last stored manifest had it and the new one does not. Field managers cannot tell
here whether we wrote a mark, because joining a set makes a person's create-only mark ours.
"""

from functools import reduce

from kapplyx.core.model import DIGEST, PART_OF, Body
from kapplyx.core.paths import dig, with_value, without
from kapplyx.core.plan import Step
from kapplyx.core.values import is_subset
from kapplyx.rules.annotations import CREATE_ONLY, is_on
from kapplyx.rules.fields.normalize import digest_of
from kapplyx.rules.protection import keep_marks

_DIGEST = ("metadata", "annotations", DIGEST)


def may_end(step: Step, live: Body) -> bool:
    """Whether the live object has a mark that only its last stored manifest can decide about."""
    if is_on(step.body, CREATE_ONLY):
        return not keep_marks(live).keys() <= keep_marks(step.body).keys()
    return is_on(live, CREATE_ONLY)


def is_create_only(step: Step, live: Body) -> bool:
    has_ended = step.previous is not None and is_on(step.previous, CREATE_ONLY)
    return bool(step.policy.left_alone) or is_on(step.body, CREATE_ONLY) or (is_on(live, CREATE_ONLY) and not has_ended)


def without_ended(step: Step, live: Body) -> Body:
    """A replace would keep a create-only mark that a restore from backup has given to another manager."""
    has_ended = is_on(live, CREATE_ONLY) and not is_create_only(step, live)
    return without(live, ("metadata", "annotations", CREATE_ONLY)) if has_ended else live


def with_keep_marks(step: Step, live: Body) -> Body:
    """`live` with the manifest's keep marks, less those that it has dropped. `live` itself if nothing changes."""
    body, wanted, present = live, keep_marks(step.body), keep_marks(live)
    dropped = (keep_marks(step.previous or {}).keys() & present.keys()) - wanted.keys()
    for path in (wanted.keys() - present.keys()) | dropped:
        body = without(body, path) if (value := dig(step.body, *path)) is None else with_value(body, path, value)
    return live if body is live else with_value(body, _DIGEST, "")  # the digest no longer vouches for its fields


def unused_content_warnings(step: Step, live: Body) -> tuple[str, ...]:
    """A warning if the manifest differs and is ignored, unless the manifest itself asks for that."""
    stated = reduce(without, (_DIGEST, ("metadata", "labels", PART_OF), *keep_marks(step.body)), step.body)
    is_same = is_subset(stated, live) and digest_of(live) in (None, "", digest_of(step.body))
    if is_same or is_on(step.body, CREATE_ONLY):
        return ()
    if step.policy.left_alone:
        return (step.policy.left_alone,)
    return (f'its manifest differs and is ignored, because the live object is annotated {CREATE_ONLY}: "true"',)
