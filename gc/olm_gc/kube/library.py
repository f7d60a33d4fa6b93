"""The few parts of kubernetes-asyncio that olm-gc uses, without its generated models and API classes.

The library's `__init__` files import all of those, which costs a quarter of the worker's memory.
"""

# ruff: noqa: E402
import importlib.util
import sys
from types import ModuleType


def _defer(name: str) -> ModuleType:
    """Let a package's modules be imported, and run its `__init__` only if a name from there is asked for."""
    if name in sys.modules:
        return sys.modules[name]
    spec = importlib.util.find_spec(name)
    assert spec, "the library is a dependency"
    package = sys.modules[name] = importlib.util.module_from_spec(spec)

    def load(attribute: str) -> object:
        del vars(package)["__getattr__"]
        importlib.reload(package)
        return getattr(package, attribute)

    vars(package)["__getattr__"] = load
    return package


# The library needs it only to build a basic-auth header, which olm-gc never asks it for.
_defer("urllib3")
_root = _defer("kubernetes_asyncio")
_client = vars(_root)["client"] = _defer("kubernetes_asyncio.client")
vars(_client)["models"] = _defer("kubernetes_asyncio.client.models")

# `api_client` asks its package for `rest`, so that comes first.
from kubernetes_asyncio.client.rest import RESTClientObject

# isort: split
from kubernetes_asyncio.client.api_client import ApiClient
from kubernetes_asyncio.client.configuration import Configuration
from kubernetes_asyncio.client.exceptions import ApiException

# `kube_config` asks the package for these two.
vars(_client).update(ApiClient=ApiClient, Configuration=Configuration)

from kubernetes_asyncio.config import ConfigException
from kubernetes_asyncio.config.kube_config import KubeConfigLoader

__all__ = ["ApiException", "ConfigException", "Configuration", "KubeConfigLoader", "RESTClientObject"]
