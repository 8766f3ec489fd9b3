{{/* The kinds that podgate may suspend and resume, as a JSON list. */}}
{{- define "podgate.suspendedKinds" -}}
{{- $kinds := list (dict "group" "batch" "resource" "jobs") }}
{{- range .Values.workloads }}
{{- if has "spec" (index (include "podgate.workloadRights" $ | fromYaml) (printf "%s.%s" .resource .group) | default list) }}
{{- $kinds = append $kinds . }}
{{- end }}
{{- end }}
{{- $kinds | uniq | toJson }}
{{- end }}

{{/*
The webhooks that park a workload, and keep it parked. They also warn the submitter of a Job, whose pods' warnings reach
only the Job controller. They go by its pods' labels, since it need have none of its own. They fail open, since the gate
holds the pods of whatever is not parked.
*/}}
{{- define "podgate.parkingWebhooks" -}}
- name: parking.podgate.dev
  {{- include "podgate.parkingScope" (list . "CREATE") | nindent 2 }}
  {{- if include "podgate.hasMatchConditions" . }}
      - { key: podgate.dev/default-queue, operator: DoesNotExist }
  matchConditions:
    - name: may-queue-its-pods
      expression: |-
        request.kind.group != 'batch' || {{ include "podgate.cel.queued" (list . "object") }}
  {{- else }}
  objectSelector:
    matchExpressions:
      - { key: podgate.dev/queue, operator: Exists }
  {{- end }}
- name: default-queue-parking.podgate.dev
  {{- include "podgate.parkingScope" (list . "CREATE") | nindent 2 }}
      - { key: podgate.dev/default-queue, operator: Exists }
- name: parked.podgate.dev
  {{- include "podgate.parkingScope" (list . "UPDATE") | nindent 2 }}
  {{- if include "podgate.hasMatchConditions" . }}
  matchConditions:
    - name: is-parked-or-is-resumed
      expression: |-
        'podgate.dev/parked' in {{ include "podgate.cel.map" (list "oldObject" "annotations") }} ||
        {{ include "podgate.cel.suspended" "oldObject" }} &&
        !{{ include "podgate.cel.suspended" "object" }} &&
        ({{ include "podgate.cel.user" "object" }} != [] ||
        {{ include "podgate.cel.queued" (list . "object") }})
  {{- else }}
  objectSelector:
    matchExpressions:
      - { key: podgate.dev/queue, operator: Exists }
  {{- end }}
{{- end }}

{{- define "podgate.parkingScope" -}}
{{- $root := index . 0 }}
{{- $operation := index . 1 -}}
{{ include "podgate.endpoint" (list $root "/mutate/parking" 5) }}
failurePolicy: Ignore
sideEffects: NoneOnDryRun
reinvocationPolicy: IfNeeded
rules:
  {{- range include "podgate.suspendedKinds" $root | fromJsonArray }}
  - { apiGroups: [{{ .group | quote }}], apiVersions: ["*"], resources: [{{ .resource | quote }}], operations: [{{ $operation }}], scope: Namespaced }
  {{- end }}
{{ include "podgate.managedNamespaces" $root }}
{{- end }}

{{- define "podgate.cel.suspended" -}}
(has({{ . }}.spec) && [{{ . }}.spec, has({{ . }}.spec.runPolicy) ? {{ . }}.spec.runPolicy : {}].exists(s, has(s.suspend) && s.suspend == true))
{{- end }}
