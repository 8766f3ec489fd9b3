{{- with .Values.usageReaders }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "podgate.metadata" (list $ "podgate-usage-reader") }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [podgate-usage{{ range until 12 }}, podgate-history-{{ . }}{{ end }}]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "podgate.metadata" (list $ "podgate-usage-reader") }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: podgate-usage-reader }
subjects:
  {{- toYaml . | nindent 2 }}
{{- end }}
