"""Helm's own records of a release."""

import base64
import gzip
import json
import os
import zlib
from contextlib import suppress

from kapplyx.cluster.client import METADATA, Cluster
from kapplyx.core.errors import Forbidden, InputError
from kapplyx.core.model import Body, Collection, Target
from kapplyx.core.paths import label
from kapplyx.rules.kinds import CONFIG_MAPS, SECRETS
from kapplyx.rules.owners import HelmRelease
from kapplyx.rules.unchecked import number
from kapplyx.selectors import Selector


def last_deployed(cluster: Cluster, release: HelmRelease) -> tuple[Body, int] | None:
    """The last deployed revision, and the number that Helm would give the next. None if none can be read."""
    resource = CONFIG_MAPS if os.environ.get("HELM_DRIVER", "").startswith("configmap") else SECRETS
    with suppress(Forbidden, InputError, ValueError, KeyError, TypeError, OSError, EOFError, zlib.error):
        query = {"labelSelector": str(Selector.of(match_label=["owner=helm", f"name={release.name}"]))}
        records = sorted(cluster.items(Collection(resource, release.namespace), query, accept=METADATA), key=_version)
        deployed = [each for each in records if label(each, "status") == "deployed"]
        if deployed and (record := cluster.get(Target.of(resource, deployed[-1]))):
            packed = base64.b64decode(record["data"]["release"])
            packed = base64.b64decode(packed) if resource == SECRETS else packed
            return {**json.loads(gzip.decompress(packed)), "version": _version(record)}, _version(records[-1]) + 1
    return None


def _version(record: Body) -> int:
    return number(record, "metadata", "labels", "version") or 1
