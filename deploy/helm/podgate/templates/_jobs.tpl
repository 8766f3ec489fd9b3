{{/*
The webhooks that warn the submitter of a Job, whose pods' warnings reach only the Job controller. They go by its
pods' labels, since the Job need have none of its own. They change nothing, and fail open.
*/}}
{{- define "podgate.jobWebhooks" -}}
- name: jobs.podgate.dev
  {{- include "podgate.jobCreation" . | nindent 2 }}
  {{- if include "podgate.hasMatchConditions" . }}
      - { key: podgate.dev/default-queue, operator: DoesNotExist }
  matchConditions:
    - name: queues-its-pods
      expression: |-
        has(object.spec.template.metadata) && has(object.spec.template.metadata.labels) &&
        ('podgate.dev/queue' in object.spec.template.metadata.labels
        {{- if .Values.kueueLabels }} || 'kueue.x-k8s.io/queue-name' in object.spec.template.metadata.labels{{ end }})
  {{- else }}
  objectSelector:
    matchExpressions:
      - { key: podgate.dev/queue, operator: Exists }
  {{- end }}
- name: default-queue-jobs.podgate.dev
  {{- include "podgate.jobCreation" . | nindent 2 }}
      - { key: podgate.dev/default-queue, operator: Exists }
{{- end }}

{{- define "podgate.jobCreation" -}}
{{ include "podgate.endpoint" (list . "/mutate/jobs" 5) }}
failurePolicy: Ignore
sideEffects: None
reinvocationPolicy: IfNeeded
rules:
  - { apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE], scope: Namespaced }
{{ include "podgate.managedNamespaces" . }}
{{- end }}
