{{- $readers := include "podgate.statusReaders" . | fromJsonArray }}
{{- if $readers }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "podgate.metadata" (list . "podgate-status-reader") }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [podgate-status, podgate-answers]
    verbs: [get, list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [podgate]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "podgate.metadata" (list . "podgate-status-reader") }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: podgate-status-reader }
subjects:
  {{- toYaml $readers | nindent 2 }}
{{- end }}
