apiVersion: v2
name: olm-gc
description: A garbage collector for what Kubernetes operators leave behind
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.25.0-0"
keywords: [olm, operators, garbage-collection, rbac]
