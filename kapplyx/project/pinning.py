"""Choose the context of an environment, so that a run cannot reach another cluster than the file names."""

from collections.abc import Mapping
from urllib.parse import urlsplit

from kapplyx.core.errors import InputError, Problem
from kapplyx.core.text import abridged
from kapplyx.project.keys import nearest
from kapplyx.project.model import Project


def context_for(project: Project, asked: str | None, current: str, servers: Mapping[str, str]) -> str:
    """`asked` is `--context`, and `servers` has each context's address. Raises InputError for any mismatch."""

    def refusal(cause: str) -> InputError:
        return InputError([Problem(f"the environment {project.environment.name} {cause}", project.source)])

    if project.context and asked not in (None, project.context):
        raise refusal(f"is pinned to the context {project.context}, and --context names {asked}")
    named = project.context or asked
    if named and named not in servers:
        raise refusal(f"is to use the context {named}, which the kubeconfig lacks{nearest(named, list(servers))}")
    if named and not project.server:
        return named
    if not (server := _normalised(project.server or "")):
        raise refusal("has a server that is no URL")
    fitting = [name for name, address in servers.items() if _normalised(address) == server]
    if named and named not in fitting:
        raise refusal(f"is pinned to the server {server}, but the context {named} has {_normalised(servers[named])}")
    if not fitting:
        raise refusal(f"is pinned to the server {server}, which no context of the kubeconfig has")
    if not (named or current in fitting or len(fitting) == 1):
        raise refusal(f"has the server of several contexts; pick one with --context: {abridged(fitting, 5)}")
    return named or (current if current in fitting else fitting[0])


def _normalised(address: str) -> str | None:
    """One spelling for each address, without any password. A proxy such as Rancher's tells clusters apart by path."""
    try:
        parts = urlsplit(address if "://" in address else f"https://{address}")
        port = parts.port or {"http": 80, "https": 443}[parts.scheme]
    except (ValueError, KeyError):
        return None
    host = f"[{parts.hostname}]" if ":" in (parts.hostname or "") else parts.hostname
    return host and f"{parts.scheme}://{host}:{port}{parts.path.rstrip('/')}"
