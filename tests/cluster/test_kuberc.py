"""A kuberc file limits which credential plugins run."""

import json
import os

import pytest

from kapplyx.cluster.kuberc import permitted
from kapplyx.core.errors import ClusterError
from tests.support import objects as o
from tests.support.plugins import plugin

HEAD = "apiVersion: kubectl.config.k8s.io/v1beta1\nkind: Preference\n"
DENY = HEAD + "credentialPluginPolicy: DenyAll\n"


def allowing(*commands, key="command"):
    entries = json.dumps([{key: each} for each in commands])
    return f"{HEAD}credentialPluginPolicy: Allowlist\ncredentialPluginAllowlist: {entries}\n"


@pytest.fixture
def kuberc(tmp_path, monkeypatch):
    """The default file of a home in which bin/login is on PATH, and other/login is a link to it."""
    for folder in ("bin", "other", ".kube"):
        (tmp_path / folder).mkdir()
    (tmp_path / "bin/login").touch(0o755)
    (tmp_path / "other/login").symlink_to(tmp_path / "bin/login")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("KUBERC")
    return tmp_path / ".kube/kuberc"


@pytest.mark.parametrize(
    ("text", "command", "program"),
    [
        ("", "login", "login"),
        (HEAD + "aliases: []", "login", "login"),
        (HEAD + "credentialPluginPolicy: AllowAll", "login", "login"),
        (allowing("absent", "login"), "login", "~/bin/login"),
        (allowing("login", key="name"), "~/bin/login", "~/bin/login"),
        (allowing("~/bin/login"), "login", "~/bin/login"),
        (allowing("~/bin/login"), "~/other/../bin/login", "~/bin/login"),
        (allowing("absent"), "absent", "absent"),
    ],
)
def test_what_may_run(kuberc, tmp_path, text, command, program):
    kuberc.write_text(text.replace("~", str(tmp_path)))
    assert permitted(command.replace("~", str(tmp_path))) == program.replace("~", str(tmp_path))


@pytest.mark.parametrize(
    ("text", "command", "error"),
    [
        (DENY, "login", "3: the credential plugin login may not run"),
        (f"{HEAD}---\n{DENY.replace('v1beta1', 'v1')}", "login", "6: the credential plugin login may not run"),
        (allowing("login"), "~/other/login", "4: .*other/login may not run; add it"),
        (allowing("~/other/login"), "login", "4: .*bin/login may not run; add it"),
        (allowing("~/bin/*"), "login", "4: .* may not run"),
        (allowing(), "login", "3: the policy Allowlist needs a list"),
        (allowing("login", ""), "login", "4: each of .* needs a `command`"),
        (allowing("login", "./login"), "login", "4: each of .* needs a `command`"),
        (HEAD + "credentialPluginPolicy: denyall", "login", "3: .* must be AllowAll"),
        (HEAD + "credentialPluginAllowlist: [{command: login}]", "login", "3: .* needs `credentialPluginPolicy"),
        (DENY + "aliases: [", "login", "4: invalid YAML"),
        (DENY.replace("Preference", "Preferences"), "login", "2: a kuberc must hold a Preference"),
    ],
)
def test_what_may_not_run(kuberc, tmp_path, text, command, error):
    kuberc.write_text(text.replace("~", str(tmp_path)))
    with pytest.raises(ClusterError, match=f"kuberc:{error}"):
        permitted(command.replace("~", str(tmp_path)))


def test_the_variables_choose_the_file(kuberc, monkeypatch):
    assert permitted("login"), "the default file need not exist"
    kuberc.write_text(DENY)
    monkeypatch.setenv("KUBERC", "off")
    assert permitted("login")
    monkeypatch.setenv("KUBERC", f"{kuberc}-absent")
    with pytest.raises(ClusterError, match="cannot read kuberc"):
        permitted("login")
    monkeypatch.setenv("KUBECTL_KUBERC", "false")
    assert permitted("login")


def test_a_forbidden_plugin_is_not_started(kube, kx, use_config, kuberc):
    use_config(kube.config(user=plugin(kx.folder, {"token": kube.token})))
    kuberc.write_text(allowing("login"))
    assert "may not run" in kx.apply(o.config_map(), code=4).err
    assert not (kx.folder / "calls").exists()
    kuberc.write_text(allowing(str(kx.folder / "plugin")))
    kx.apply(o.config_map())
