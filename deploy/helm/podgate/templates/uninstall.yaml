{{- if .Values.uninstallHook.enabled }}
{{- /* The account and its rights are ordinary objects of the release, so Helm removes them even if the Job fails once. */}}
apiVersion: v1
kind: ServiceAccount
{{ include "podgate.metadata" (list . "podgate-uninstall") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "podgate.clusterMetadata" (list . "podgate-uninstall") }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, patch]
  # To resume the workloads that podgate has suspended.
  {{- range include "podgate.suspendedKinds" . | fromJsonArray }}
  - { apiGroups: [{{ .group | quote }}], resources: [{{ .resource | quote }}], verbs: [get, list, patch] }
  {{- end }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [podgate]
    verbs: [get, delete]
  # An API server may still apply the guard for a moment after it is deleted.
  - apiGroups: [podgate.dev]
    resources: [queues]
    verbs: [release]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "podgate.clusterMetadata" (list . "podgate-uninstall") }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: podgate-uninstall }
subjects:
  - { kind: ServiceAccount, name: podgate-uninstall, namespace: {{ .Release.Namespace | quote }} }
---
# The status has the policy, from which each pod gets its flavor.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "podgate.metadata" (list . "podgate-uninstall") }}
rules:
  - { apiGroups: [""], resources: [configmaps], resourceNames: [podgate-status], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "podgate.metadata" (list . "podgate-uninstall") }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: podgate-uninstall }
subjects:
  - { kind: ServiceAccount, name: podgate-uninstall, namespace: {{ .Release.Namespace | quote }} }
---
apiVersion: batch/v1
kind: Job
{{ include "podgate.metadata" (list . "podgate-uninstall") }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    metadata:
      # Not the Deployment's labels: the Service would send reviews here.
      labels:
        app.kubernetes.io/name: podgate-uninstall
    spec:
      serviceAccountName: podgate-uninstall
      restartPolicy: Never
      securityContext:
        {{- include "podgate.podSecurity" . | nindent 8 }}
      containers:
        - name: uninstall
          image: {{ include "podgate.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [uninstall, --podgate-namespace, {{ .Release.Namespace | quote }}, --settle, {{ .Values.uninstallHook.settleSeconds | quote }}]
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
      {{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" }}
      {{- with index $.Values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
{{- end }}
