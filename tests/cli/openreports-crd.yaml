# The names, types, enums and required fields of the published ClusterReport CRD, without its descriptions and
# the fields that olm-gc never writes. Strict validation refuses any field that is missing here.
# Source: config/crd/openreports.io_clusterreports.yaml in github.com/openreports/reports-api at commit 6570684,
# by the Kubernetes authors, under the Apache License 2.0.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: clusterreports.openreports.io}
spec:
  group: openreports.io
  names: {kind: ClusterReport, plural: clusterreports}
  scope: Cluster
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            source: &text {type: string}
            configuration:
              type: object
              required: [limits]
              properties:
                limits: {type: object, properties: {maxResults: &number {type: integer}}}
            summary:
              type: object
              properties: {pass: *number, fail: *number, warn: *number, error: *number, skip: *number}
            results:
              type: array
              items:
                type: object
                required: [policy]
                properties:
                  category: *text
                  message: *text
                  policy: *text
                  rule: *text
                  source: *text
                  scored: {type: boolean}
                  result: {type: string, enum: [pass, fail, warn, error, skip]}
                  severity: {type: string, enum: [critical, high, low, medium, info]}
                  properties: {type: object, additionalProperties: *text}
                  resources:
                    type: array
                    items:
                      type: object
                      properties: {apiVersion: *text, kind: *text, namespace: *text, name: *text, uid: *text}
                  timestamp:
                    type: object
                    required: [nanos, seconds]
                    properties: {nanos: {type: integer, format: int32}, seconds: {type: integer, format: int64}}
