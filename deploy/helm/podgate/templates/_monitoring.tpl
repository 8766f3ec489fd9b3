{{/* Takes (list $ name labels). Prometheus and Grafana pick their objects by those labels. */}}
{{- define "podgate.monitoringMetadata" -}}
metadata:
  name: {{ index . 1 }}
  namespace: {{ (index . 0).Release.Namespace | quote }}
  labels: {{ merge (dict) (index . 2 | default dict) (include "podgate.labels" (index . 0) | fromYaml) | toJson }}
{{- end }}
