"""What Kubernetes and OpenShift put into every namespace, and what every cluster serves."""

from olm_gc.model import kinds, openshift
from olm_gc.model.objects import Obj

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


def is_stock(obj: Obj) -> bool:
    if kinds.is_custom(obj):
        return False
    match obj.kind:
        case "ServiceAccount":
            return obj.name in _ACCOUNTS
        case "ConfigMap":
            return obj.name in _CONFIG_MAPS
        case "Secret":
            return any(openshift.is_generated_for(account, obj.name) for account in _ACCOUNTS)
        case _:
            return obj.kind == "RoleBinding" and obj.name.startswith("system:")
