"""What Kubernetes and OpenShift put into every namespace."""

from olm_gc.model import openshift
from olm_gc.model.objects import Obj

_ACCOUNTS = ("default", "builder", "deployer", "pipeline")
_CONFIG_MAPS = ("kube-root-ca.crt", "openshift-service-ca.crt")


def is_stock(obj: Obj) -> bool:
    match obj.kind:
        case "ServiceAccount":
            return obj.name in _ACCOUNTS
        case "ConfigMap":
            return obj.name in _CONFIG_MAPS
        case "Secret":
            return any(openshift.is_generated_for(account, obj.name) for account in _ACCOUNTS)
        case _:
            return obj.kind == "RoleBinding" and obj.name.startswith("system:")
