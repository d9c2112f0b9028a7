"""Apply kubectl's `kuberc` file, whose `credentialPluginPolicy` limits which exec plugins may run."""

import os
import shutil
from pathlib import Path
from typing import Any, NoReturn

from kapplyx.core.errors import ClusterError, Problem
from kapplyx.yamlio.documents import Document, Reader

_POLICY, _ALLOWLIST = "credentialPluginPolicy", "credentialPluginAllowlist"
_VERSIONS = [f"kubectl.config.k8s.io/{version}" for version in ("v1", "v1beta1", "v1alpha1")]


def permitted(command: str) -> str:
    """Return the program to run for a plugin's `command`, or raise ClusterError if the policy forbids it."""
    preference = _preference()
    if preference is None:
        return command
    policy = preference.value.get(_POLICY) or "AllowAll"
    if policy not in ("AllowAll", "DenyAll", "Allowlist"):
        _fail(preference, _POLICY, f"{_POLICY} must be AllowAll, DenyAll or Allowlist")
    if policy != "Allowlist" and preference.value.get(_ALLOWLIST) is not None:
        _fail(preference, _ALLOWLIST, f"{_ALLOWLIST} needs `{_POLICY}: Allowlist`")
    if policy == "AllowAll":
        return command
    if policy == "DenyAll":
        _fail(preference, _POLICY, f"the credential plugin {command} may not run, since {_POLICY} is DenyAll")
    program = _located(os.path.normpath(command))
    if program not in map(_located, _allowlist(preference)):
        _fail(preference, _ALLOWLIST, f"the credential plugin {program} may not run; add it to {_ALLOWLIST}")
    return program  # and not its name, which the plugin's own PATH could resolve to another


def _located(command: str) -> str:
    """Look a name up on PATH. As in kubectl, links are not followed."""
    return shutil.which(command) or command


def _allowlist(preference: Document) -> list[str]:
    entries = preference.value.get(_ALLOWLIST)
    if not entries or not isinstance(entries, list):
        _fail(preference, _POLICY, f"the policy Allowlist needs a list of commands in {_ALLOWLIST}")
    # Kubernetes 1.35 called the key `name`.
    commands: list[Any] = [isinstance(each, dict) and (each.get("command") or each.get("name")) for each in entries]
    if not all(isinstance(each, str) and each == os.path.normpath(each) for each in commands):
        _fail(preference, _ALLOWLIST, f"each of {_ALLOWLIST} needs a `command`, with no ./ or // in its path")
    return commands


def _preference() -> Document | None:
    """Find the document that kubectl would use. A file that cannot be read may hold a policy, so that is an error."""
    named = os.environ.get("KUBERC")
    if named == "off" or os.environ.get("KUBECTL_KUBERC", "").lower() == "false":
        return None
    path = named or os.path.expanduser("~/.kube/kuberc")  # noqa: PTH111 (Path raises if there is no home)
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        if not named and isinstance(error, FileNotFoundError | NotADirectoryError):
            return None
        raise ClusterError(f"cannot read kuberc {path}: {error.strerror}") from None
    problems: list[Problem] = []
    documents = list(Reader(problems.append, lambda _: None).read(data, path))
    if problems:
        raise ClusterError(str(problems[0]))
    for version in _VERSIONS:
        for each in documents:
            if isinstance(body := each.value, dict) and (body.get("apiVersion"), body.get("kind")) == (
                version,
                "Preference",
            ):
                return each
    if documents:
        _fail(documents[0], "kind", "a kuberc must hold a Preference of kubectl.config.k8s.io")
    return None


def _fail(document: Document, key: str, message: str) -> NoReturn:
    raise ClusterError(str(Problem(message, document.source_of((key,)))))
