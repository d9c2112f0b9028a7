"""The two classes that we use of the kubernetes package, without importing the rest of it.

Its `__init__` files pull in OAuth, requests, PyYAML, websockets and the typed models, which is a third
of a short run. So they are skipped, and the half-loaded package is then taken out of `sys.modules`,
where a later `import kubernetes` would find it.
"""

import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager

__all__ = ["Configuration", "RESTClientObject"]


@contextmanager
def _without_initialisers(*packages: str) -> Iterator[None]:
    if packages[0] in sys.modules:
        yield
        return
    try:
        for name in packages:
            if spec := importlib.util.find_spec(name):
                sys.modules[name] = importlib.util.module_from_spec(spec)
        yield
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == packages[0]]:
            del sys.modules[name]


with _without_initialisers("kubernetes", "kubernetes.utils"):
    from kubernetes.client.configuration import Configuration
    from kubernetes.client.rest import RESTClientObject
