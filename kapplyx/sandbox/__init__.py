"""A throwaway real control plane: etcd, kube-apiserver and kube-controller-manager on loopback."""

from importlib.util import find_spec

from kapplyx.core.errors import ClusterError

if not find_spec("fcntl"):  # its modules could not even be imported
    raise ClusterError("the sandbox needs a POSIX system; on Windows, run it in WSL")
