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
{{- /* An empty list is written out, so that applying this over an earlier binding ends that one. */}}
subjects:
  {{- include "podgate.statusReaders" . | fromJsonArray | toYaml | nindent 2 }}
