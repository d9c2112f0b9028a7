"""The plan of a whole environment: a saved plan for each set. docs/reference/plans.md describes the format."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass

from kapplyx.core.paths import dig
from kapplyx.rules.formats import saved_plan, typed
from kapplyx.rules.formats.saved_plan import PROJECT_KIND, SavedPlan

VERSION = 1


@dataclass(frozen=True, kw_only=True)
class ProjectPlan:
    version: int = VERSION
    project: str
    environment: str
    salt: str
    sets: Mapping[str, SavedPlan]
    unknown: Mapping[str, str]
    """For each set that was not yet known: a slow hash of its files, its chart and its values."""


def dumps(plan: ProjectPlan) -> str:
    return json.dumps({"kind": PROJECT_KIND, **asdict(plan)}, indent=1) + "\n"


def loads(data: bytes, name: str) -> ProjectPlan:
    with saved_plan.refusing_damage(name, "a project", "diff -e NAME --save-plan"):
        document = json.loads(data)
        if dig(document, "kind") != PROJECT_KIND or dig(document, "version") != VERSION:
            raise ValueError
        plan = typed.read(ProjectPlan, document)
        if any(each.version != saved_plan.VERSION for each in plan.sets.values()):
            raise typed.Damaged("a set's plan is of another version")
        saved_plan.check_salts(plan.salt, *(each.salt for each in plan.sets.values()))
    return plan
