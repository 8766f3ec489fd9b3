apiVersion: v1
kind: Service
{{ include "podgate.metadata" (list . "podgate") }}
spec:
  {{- if .Values.service.externalName }}
  type: ExternalName
  externalName: {{ .Values.service.externalName | quote }}
  {{- else }}
  selector:
    {{- include "podgate.selector" . | nindent 4 }}
  {{- end }}
  ports:
    - { name: webhook, port: {{ .Values.service.port }}, targetPort: webhook }
