apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "podgate.webhookMetadata" . }}
webhooks:
  - name: pods.podgate.dev
    sideEffects: NoneOnDryRun
    reinvocationPolicy: IfNeeded
    {{- include "podgate.endpoint" (list . "/mutate/pods") | nindent 4 }}
    {{- include "podgate.podCreation" . | nindent 4 }}
    objectSelector:
      matchExpressions:
        - { key: podgate.dev/queue, operator: Exists }
  {{- if .Values.kueueLabels }}
  # podgate reads Kueue's keys while a webhook of this name exists.
  - name: kueue.podgate.dev
    sideEffects: NoneOnDryRun
    reinvocationPolicy: IfNeeded
    {{- include "podgate.endpoint" (list . "/mutate/pods") | nindent 4 }}
    {{- include "podgate.podCreation" . | nindent 4 }}
    objectSelector:
      matchExpressions:
        - { key: kueue.x-k8s.io/queue-name, operator: Exists }
        - { key: podgate.dev/queue, operator: DoesNotExist }
  {{- end }}
  - name: default-queue.podgate.dev
    sideEffects: NoneOnDryRun
    reinvocationPolicy: IfNeeded
    {{- include "podgate.endpoint" (list . "/mutate/pods") | nindent 4 }}
    {{- include "podgate.podCreation" . | nindent 4 }}
        - { key: podgate.dev/default-queue, operator: Exists }
    objectSelector:
      matchExpressions:
        - { key: podgate.dev/queue, operator: DoesNotExist }
  {{- include "podgate.userWebhooks" . | nindent 2 }}
  {{- $labelled := dict "matchExpressions" (list (dict "key" "podgate.dev/queue" "operator" "Exists")) }}
  {{- include "podgate.workloadWebhooks" (dict "root" . "name" "workloads.podgate.dev" "objectSelector" $labelled) | nindent 2 }}
  {{- if and (include "podgate.hasMatchConditions" .) (or .Values.workloads .Values.extraWorkloads) }}
  # Its pods can get their queue from their template or their namespace, and its keys then apply all the same.
  - name: unlabelled-workloads.podgate.dev
    {{- include "podgate.endpoint" (list . "/mutate/workloads") | nindent 4 }}
    failurePolicy: {{ .Values.failurePolicy }}
    {{- $unlabelled := dict "matchExpressions" (list (dict "key" "podgate.dev/queue" "operator" "DoesNotExist")) }}
    {{- include "podgate.workloadScope" (list (dict "root" . "objectSelector" $unlabelled) "CREATE, UPDATE") | nindent 4 }}
    matchConditions:
      {{- include "podgate.notDerived" . | nindent 6 }}
      - name: has-keys-to-apply
        expression: |-
          request.operation == 'CREATE' ? {{ include "podgate.cel.hasKeys" "object" }}
          {{- if .Values.kueueLabels }} || 'kueue.x-k8s.io/queue-name' in {{ include "podgate.cel.map" (list "object" "annotations") }}{{ end }} :
          ({{ include "podgate.cel.hasKeys" "object" }} || {{ include "podgate.cel.hasKeys" "oldObject" }}) && (
          {{- include "podgate.cel.keysChanged" "annotations" | nindent 10 }} ||
          {{- include "podgate.cel.templatesChanged" . | nindent 10 }})
  {{- end }}
  {{- if .Values.kueueLabels }}
  {{- $forKueue := dict "matchExpressions" (list (dict "key" "kueue.x-k8s.io/queue-name" "operator" "Exists")) }}
  {{- include "podgate.workloadWebhooks" (dict "root" . "name" "kueue-workloads.podgate.dev" "objectSelector" $forKueue "kueue" true) | nindent 2 }}
  {{- end }}
  {{- include "podgate.parkingWebhooks" . | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
{{ include "podgate.webhookMetadata" . }}
webhooks:
  - name: pods.podgate.dev
    sideEffects: None
    {{- include "podgate.endpoint" (list . "/validate/pods") | nindent 4 }}
    {{- include "podgate.podCreation" . | nindent 4 }}
    objectSelector:
      matchExpressions:
        - { key: podgate.dev/queue, operator: Exists }
  - name: guard.podgate.dev
    sideEffects: None
    {{- if include "podgate.hasMatchConditions" . }}
    {{- include "podgate.endpoint" (list . "/validate/pod-updates") | nindent 4 }}
    failurePolicy: Fail
    matchConditions:
      - name: could-skip-the-queue
        expression: |-
          {{- include "podgate.cel.guarded" . | nindent 10 }}
    {{- else }}
    # Every update reaches the webhook here, so it fails open: status updates must not depend on podgate.
    {{- include "podgate.endpoint" (list . "/validate/all-pod-updates" 2) | nindent 4 }}
    failurePolicy: Ignore
    {{- end }}
    rules:
      - { apiGroups: [""], apiVersions: [v1], resources: [pods, pods/status, pods/resize], operations: [UPDATE] }
    {{- include "podgate.managedNamespaces" . | nindent 4 }}
    objectSelector:
      matchExpressions:
        - { key: podgate.dev/queue, operator: Exists }
  {{- if include "podgate.hasMatchConditions" . }}
  - name: bindings.podgate.dev
    sideEffects: None
    {{- include "podgate.endpoint" (list . "/validate/bindings") | nindent 4 }}
    failurePolicy: Fail
    matchConditions:
      - name: sets-a-podgate-key
        expression: |-
          [{{ include "podgate.cel.map" (list "object" "labels") }}, {{ include "podgate.cel.map" (list "object" "annotations") }}]
            .exists(keys, keys.exists(k, k.startsWith('podgate.dev/')))
    rules:
      - { apiGroups: [""], apiVersions: [v1], resources: [bindings, pods/binding], operations: [CREATE] }
    {{- include "podgate.managedNamespaces" . | nindent 4 }}
  {{- end }}
  # A Scale has no labels to select by, so this sees unmanaged workloads too, and fails open.
  - name: scale.podgate.dev
    sideEffects: None
    {{- include "podgate.endpoint" (list . "/validate/scale" 2) | nindent 4 }}
    failurePolicy: Ignore
    {{- if include "podgate.hasMatchConditions" . }}
    matchConditions:
      - name: could-leave-a-gang-short
        expression: |-
          has(object.spec.replicas) && (!has(oldObject.spec.replicas) || object.spec.replicas < oldObject.spec.replicas)
    {{- end }}
    rules:
      - { apiGroups: [apps], apiVersions: [v1], resources: [statefulsets/scale], operations: [UPDATE] }
      - { apiGroups: [kubeflow.org], apiVersions: [v1], resources: [pytorchjobs/scale], operations: [UPDATE] }
    {{- include "podgate.managedNamespaces" . | nindent 4 }}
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
