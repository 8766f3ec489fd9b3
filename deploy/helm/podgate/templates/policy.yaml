{{- with .Values.policy }}
apiVersion: v1
kind: ConfigMap
{{ include "podgate.metadata" (list $ "podgate-policy") }}
  annotations:
    # Unsetting the value hands the ConfigMap over to its editors instead of deleting it.
    helm.sh/resource-policy: keep
data:
  {{- if kindIs "string" . }}
  policy.yaml: {{ toJson . }}
  {{- else }}
  policy.yaml: |
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
