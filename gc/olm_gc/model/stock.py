"""What Kubernetes and OpenShift put into every namespace, and what every cluster serves."""

from olm_gc.model import kinds, openshift
from olm_gc.model.objects import Obj, ServiceAccount

_ACCOUNTS = ("default", "builder", "deployer", "pipeline")
_CONFIG_MAPS = ("kube-root-ca.crt", "openshift-service-ca.crt")
# The plurals of Kubernetes' own resources.
BUILT_IN_RESOURCES = frozenset(
    """
    apiservices bindings certificatesigningrequests clusterrolebindings clusterroles componentstatuses
    configmaps controllerrevisions cronjobs csidrivers csinodes csistoragecapacities customresourcedefinitions
    daemonsets deployments deviceclasses endpoints endpointslices events flowschemas horizontalpodautoscalers
    ingressclasses ingresses ipaddresses jobs leases limitranges mutatingwebhookconfigurations namespaces
    networkpolicies nodes persistentvolumeclaims persistentvolumes poddisruptionbudgets pods podtemplates
    priorityclasses prioritylevelconfigurations replicasets replicationcontrollers resourceclaims
    resourceclaimtemplates resourcequotas resourceslices rolebindings roles runtimeclasses secrets
    selfsubjectaccessreviews serviceaccounts servicecidrs services statefulsets storageclasses
    subjectaccessreviews tokenreviews validatingadmissionpolicies validatingadmissionpolicybindings
    validatingwebhookconfigurations volumeattachments volumeattributesclasses
    """.split()  # noqa: SIM905
)


def _is_as_generated(account: Obj) -> bool:
    """Whether the account is still as the platform created it.

    An admin may have configured it, or have created `deployer` on a cluster that is not OpenShift.
    """
    pulls = (account.image_pull_secrets or ()) if isinstance(account, ServiceAccount) else ()
    by_openshift = [
        *(openshift.is_generated_for(account.name, secret.name or "") for secret in pulls),
        *(key.partition("/")[0].endswith("openshift.io") for key in account.annotations),
    ]
    has_openshifts_trace = by_openshift or any("openshift" in name for name in account.field_managers)
    return all(by_openshift) and (account.name == "default" or bool(has_openshifts_trace))


def is_stock(obj: Obj) -> bool:
    if kinds.is_custom(obj):
        return False
    match obj.kind:
        case "ServiceAccount":
            return obj.name in _ACCOUNTS and _is_as_generated(obj)
        case "ConfigMap":
            return obj.name in _CONFIG_MAPS
        case "Secret":
            return any(openshift.is_generated_for(account, obj.name) for account in _ACCOUNTS)
        case _:
            return obj.kind == "RoleBinding" and obj.name.startswith("system:")
