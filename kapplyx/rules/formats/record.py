"""The entries of a set's record other than its lock and its history. docs/reference/stored-data.md lists them."""

from kapplyx.core.model import Body
from kapplyx.core.options import Environment
from kapplyx.core.paths import dig, label, with_value, without
from kapplyx.rules.formats.revisions import Status, readable_in

LAST_RUN = ("data", "last-run")
UNFINISHED_HOOKS = ("data", "unfinished-hooks")
"""`install` or `upgrade`, from the start of a first run, or of one with hooks to run, until a run succeeds."""
RAN_JOBS = ("data", "ran-jobs")
"""JSON that maps the key of each Job that has run and removes itself to a hash of its content."""
NOT_INSTALLED = ("data", "not-installed")
"""On a new record, and on one that a `delete` left for the sake of spared members: its latest revision, or 0."""
UNSTORED_VALUES = ("data", "unstored-values")
"""After a chart's run with `--history 0`: the latest revision, or 0, and `:given` or `:none` for its values."""
PROJECT = "kapplyx/project"
ENVIRONMENT = "kapplyx/environment"


def environment_of(record: Body) -> Environment | None:
    project, name = label(record, PROJECT), label(record, ENVIRONMENT)
    return Environment(project, name) if project and name else None


def with_environment(record: Body, environment: Environment) -> Body:
    record = with_value(record, ("metadata", "labels", PROJECT), environment.project)
    return with_value(record, ("metadata", "labels", ENVIRONMENT), environment.name)


def last_run(record: Body | None) -> str | None:
    """`COMMAND:ID` of the last run that wrote a new input to the set."""
    value: str | None = dig(record, *LAST_RUN)
    return value


def unfinished_hooks(record: Body | None) -> str | None:
    """`install` or `upgrade`, if a run that was due to run its hooks did not succeed."""
    value: str | None = dig(record, *UNFINISHED_HOOKS)
    return value if value in (None, "install") else "upgrade"


def as_not_installed(record: Body) -> Body:
    latest = max((each.revision for each in readable_in(record)), default=0)
    return with_value(without(record, RAN_JOBS), NOT_INSTALLED, str(latest))


def is_installed(record: Body | None) -> bool:
    """Whether a run has succeeded since the set was created or deleted. With no history to tell, one has."""
    listed, since = readable_in(record), str(dig(record, *NOT_INSTALLED))
    if not listed:
        return record is not None and not since.isdecimal()
    # By number, since a success of release 0.2 leaves the entry in place.
    after = int(since[:9]) if since.isdecimal() else 0
    return any(each.status == Status.SUCCEEDED and each.revision > after for each in listed)


def was_deleted(record: Body) -> bool:
    """Whether `delete` has done all that it can, and nothing has been applied since."""
    return record == as_not_installed(record)


def with_unstored_values(record: Body, *, were_given: bool) -> Body:
    """Note a chart's run that succeeded and is in no revision."""
    latest = max((each.revision for each in readable_in(record)), default=0)
    return with_value(record, UNSTORED_VALUES, f"{latest}:{'given' if were_given else 'none'}")


def unstored_values(record: Body | None) -> bool | None:
    """Whether a chart's last successful run was given values, if that run is in no revision."""
    after, _, values = str(dig(record, *UNSTORED_VALUES)).partition(":")
    if not after.isdecimal():
        return None
    later = (each for each in readable_in(record) if each.revision > int(after[:9]))
    is_outdated = any(each.status == Status.SUCCEEDED and each.has_values is not None for each in later)
    return None if is_outdated else values == "given"
