# Written by `make manifests` from gc/olm_gc/judge/. Change the code, not this file.
rules:
  cluster:
  - apiGroups: ['']
    resources: [namespaces, pods, replicationcontrollers]
    verbs: [list]
  - apiGroups: ['']
    resources: [serviceaccounts, services]
    verbs: [list, watch]
  - apiGroups: ['']
    resources: [namespaces]
    verbs: [get]
    resourceNames: [kube-system]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [list]
  - apiGroups: [apps.openshift.io]
    resources: [deploymentconfigs]
    verbs: [list]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [list]
  - apiGroups: [console.openshift.io]
    resources: [consoleclidownloads, consolelinks, consoleplugins, consolequickstarts, consoleyamlsamples]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
  - apiGroups: [olm.operatorframework.io]
    resources: [clusterextensionrevisions, clusterextensions, clusterobjectsets]
    verbs: [list, watch]
  - apiGroups: [operators.coreos.com]
    resources: [catalogsources, operators]
    verbs: [list]
  - apiGroups: [operators.coreos.com]
    resources: [clusterserviceversions, installplans, operatorgroups, subscriptions]
    verbs: [list, watch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings, clusterroles, rolebindings, roles]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    verbs: [list]
  - apiGroups: [velero.io]
    resources: [restores]
    verbs: [list, watch]
  state:
  - apiGroups: ['']
    resources: [configmaps]
    verbs: [create, delete, get, list, update, watch]
  - apiGroups: ['']
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, get, update]
  secrets:
  - apiGroups: ['']
    resources: [secrets]
    verbs: [list]
  catalog:
  - apiGroups: ['']
    resources: [configmaps]
    verbs: [list]
  admission:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    verbs: [list]
catalogNamespaces: [olm, openshift-marketplace]
policyLabel: olm-gc/limits-namespace
collected:
  MutatingWebhookConfiguration:
    group: admissionregistration.k8s.io
    resource: mutatingwebhookconfigurations
    spellings: [mutatingwebhookconfiguration, mutatingwebhookconfiguration.admissionregistration.k8s.io, mutatingwebhookconfiguration.v1.admissionregistration.k8s.io,
      mutatingwebhookconfigurations, mutatingwebhookconfigurations.admissionregistration.k8s.io, mutatingwebhookconfigurations.v1.admissionregistration.k8s.io]
  ValidatingWebhookConfiguration:
    group: admissionregistration.k8s.io
    resource: validatingwebhookconfigurations
    spellings: [validatingwebhookconfiguration, validatingwebhookconfiguration.admissionregistration.k8s.io, validatingwebhookconfiguration.v1.admissionregistration.k8s.io,
      validatingwebhookconfigurations, validatingwebhookconfigurations.admissionregistration.k8s.io, validatingwebhookconfigurations.v1.admissionregistration.k8s.io]
  APIService:
    group: apiregistration.k8s.io
    resource: apiservices
    spellings: [apiservice, apiservice.apiregistration.k8s.io, apiservice.v1.apiregistration.k8s.io, apiservices,
      apiservices.apiregistration.k8s.io, apiservices.v1.apiregistration.k8s.io]
  ClusterRoleBinding:
    group: rbac.authorization.k8s.io
    resource: clusterrolebindings
    spellings: [clusterrolebinding, clusterrolebinding.rbac.authorization.k8s.io, clusterrolebinding.v1.rbac.authorization.k8s.io,
      clusterrolebindings, clusterrolebindings.rbac.authorization.k8s.io, clusterrolebindings.v1.rbac.authorization.k8s.io,
      crb, crb.rbac.authorization.k8s.io, crb.v1.rbac.authorization.k8s.io]
  RoleBinding:
    group: rbac.authorization.k8s.io
    resource: rolebindings
    spellings: [rolebinding, rolebinding.rbac.authorization.k8s.io, rolebinding.v1.rbac.authorization.k8s.io, rolebindings,
      rolebindings.rbac.authorization.k8s.io, rolebindings.v1.rbac.authorization.k8s.io, rb, rb.rbac.authorization.k8s.io,
      rb.v1.rbac.authorization.k8s.io]
  ClusterRole:
    group: rbac.authorization.k8s.io
    resource: clusterroles
    spellings: [clusterrole, clusterrole.rbac.authorization.k8s.io, clusterrole.v1.rbac.authorization.k8s.io, clusterroles,
      clusterroles.rbac.authorization.k8s.io, clusterroles.v1.rbac.authorization.k8s.io]
  Role:
    group: rbac.authorization.k8s.io
    resource: roles
    spellings: [role, role.rbac.authorization.k8s.io, role.v1.rbac.authorization.k8s.io, roles, roles.rbac.authorization.k8s.io,
      roles.v1.rbac.authorization.k8s.io]
  ServiceAccount:
    group: ''
    resource: serviceaccounts
    spellings: [serviceaccount, serviceaccount.v1, serviceaccounts, serviceaccounts.v1, sa, sa.v1]
  ConsolePlugin:
    group: console.openshift.io
    resource: consoleplugins
    spellings: [consoleplugin, consoleplugin.console.openshift.io, consoleplugin.v1.console.openshift.io, consoleplugins,
      consoleplugins.console.openshift.io, consoleplugins.v1.console.openshift.io]
  ConsoleLink:
    group: console.openshift.io
    resource: consolelinks
    spellings: [consolelink, consolelink.console.openshift.io, consolelink.v1.console.openshift.io, consolelinks,
      consolelinks.console.openshift.io, consolelinks.v1.console.openshift.io]
  ConsoleCLIDownload:
    group: console.openshift.io
    resource: consoleclidownloads
    spellings: [consoleclidownload, consoleclidownload.console.openshift.io, consoleclidownload.v1.console.openshift.io,
      consoleclidownloads, consoleclidownloads.console.openshift.io, consoleclidownloads.v1.console.openshift.io]
  ConsoleQuickStart:
    group: console.openshift.io
    resource: consolequickstarts
    spellings: [consolequickstart, consolequickstart.console.openshift.io, consolequickstart.v1.console.openshift.io,
      consolequickstarts, consolequickstarts.console.openshift.io, consolequickstarts.v1.console.openshift.io]
  ConsoleYAMLSample:
    group: console.openshift.io
    resource: consoleyamlsamples
    spellings: [consoleyamlsample, consoleyamlsample.console.openshift.io, consoleyamlsample.v1.console.openshift.io,
      consoleyamlsamples, consoleyamlsamples.console.openshift.io, consoleyamlsamples.v1.console.openshift.io]
  PriorityClass:
    group: scheduling.k8s.io
    resource: priorityclasses
    spellings: [priorityclass, priorityclass.scheduling.k8s.io, priorityclass.v1.scheduling.k8s.io, priorityclasses,
      priorityclasses.scheduling.k8s.io, priorityclasses.v1.scheduling.k8s.io, pc, pc.scheduling.k8s.io, pc.v1.scheduling.k8s.io]
marks:
  keep: olm-gc/keep
  labels: [olm.managed, olm.owner, olm.operatorframework.io/owner-name]
  labelPrefix: olm.opgroup.permissions/aggregate-to-
  fieldManager: catalog
  ownerKind: ClusterServiceVersion
  builtIn: {operator-sdk: operator-sdk/primary-resource}
