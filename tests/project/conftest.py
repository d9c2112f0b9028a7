from functools import partial

import pytest

from tests.support.projects import write_project


@pytest.fixture
def project(kube, kx, monkeypatch):
    """Writes the project file into the current folder."""
    monkeypatch.chdir(kx.folder)
    return partial(write_project, kx.folder, kube.namespace)
