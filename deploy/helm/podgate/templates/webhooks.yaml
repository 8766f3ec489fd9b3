apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "podgate.clusterMetadata" (list . "podgate") }}
webhooks:
  - name: pods.podgate.dev
    sideEffects: NoneOnDryRun
    reinvocationPolicy: IfNeeded
    {{- include "podgate.endpoint" (list . "/mutate/pods") | nindent 4 }}
    {{- include "podgate.podCreation" . | nindent 4 }}
    objectSelector:
      matchExpressions:
        - { key: podgate.dev/queue, operator: Exists }
  - name: default-queue.podgate.dev
    sideEffects: NoneOnDryRun
    reinvocationPolicy: IfNeeded
    {{- include "podgate.endpoint" (list . "/mutate/pods") | nindent 4 }}
    {{- include "podgate.podCreation" . | nindent 4 }}
        - { key: podgate.dev/default-queue, operator: Exists }
    objectSelector:
      matchExpressions:
        - { key: podgate.dev/queue, operator: DoesNotExist }
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
{{ include "podgate.clusterMetadata" (list . "podgate") }}
webhooks:
  - name: pods.podgate.dev
    sideEffects: None
    {{- include "podgate.endpoint" (list . "/validate/pods") | nindent 4 }}
    {{- include "podgate.podCreation" . | nindent 4 }}
    objectSelector:
      matchExpressions:
        - { key: podgate.dev/queue, operator: Exists }
  - name: policy.podgate.dev
    sideEffects: None
    {{- include "podgate.endpoint" (list . "/validate/policy") | nindent 4 }}
    # The policy must stay editable while podgate is down. If a bad one gets in, the last good one stays in force.
    failurePolicy: Ignore
    rules:
      - { apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE], scope: Namespaced }
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}
    objectSelector:
      matchExpressions:
        - { key: podgate.dev/status, operator: DoesNotExist }
