"""The rules that the recorded tables exercise, wherever they live, so that moving one does not edit its table."""

from kapplyx.errors import ApiError
from kapplyx.managers import claims, folded, last_writer, only_deployer, owns_membership, writers
from kapplyx.ownership import merge
from kapplyx.paths import format_path, patterns
from kapplyx.refusals import blamed, frozen_fields, is_early, shorten
from kapplyx.reverting import edit_since, reverted

__all__ = [
    "blamed",
    "claims",
    "edit_since",
    "folded",
    "format_path",
    "frozen_fields",
    "is_early",
    "last_writer",
    "merge",
    "only_deployer",
    "owns_membership",
    "patterns",
    "refusal",
    "reverted",
    "shorten",
    "writers",
]


def refusal(status):
    """The error that a Status body becomes."""
    return ApiError(status["code"], status["message"], status.get("details"))
