{{/* The kinds that carry podgate.dev/user for their pods, as a JSON list. A Deployment's pods are its ReplicaSets'. */}}
{{- define "podgate.stampedKinds" -}}
{{- $kinds := concat (.Values.workloads | default list) (.Values.extraWorkloads | default list) }}
{{- if $kinds }}
{{- $kinds = append $kinds (dict "group" "apps" "resource" "replicasets") }}
{{- end }}
{{- $kinds | uniq | toJson }}
{{- end }}

{{/*
The webhooks that stamp a workload with its user, and keep that stamp. They touch no template. They fail open, except
for a request that brings a stamp of its own: nothing could tell later that it was forged. Kubernetes' controllers copy
stamps from Deployments to ReplicaSets, and must go on while podgate is down.
*/}}
{{- define "podgate.userWebhooks" -}}
{{- if include "podgate.stampedKinds" . | fromJsonArray -}}
- name: users.podgate.dev
  failurePolicy: Ignore
  {{- include "podgate.userScope" (list . "CREATE, UPDATE") | nindent 2 }}
  {{- if include "podgate.hasMatchConditions" . }}
  matchConditions:
    - name: joins-a-queue-or-changes-its-user-or-priority
      expression: |-
        request.operation == 'CREATE' ?
          !(request.kind.group in ['apps', 'batch']) || {{ include "podgate.cel.user" "object" }} != [] ||
          {{ include "podgate.cel.queued" (list . "object") }} :
          {{ include "podgate.cel.user" "object" }} !=
          {{ include "podgate.cel.user" "oldObject" }} ||
          {{ include "podgate.cel.priority" "object" }} !=
          {{ include "podgate.cel.priority" "oldObject" }} ||
          {{ include "podgate.cel.queued" (list . "object") }} &&
          !{{ include "podgate.cel.queued" (list . "oldObject") }}
- name: default-queue-users.podgate.dev
  failurePolicy: Ignore
  {{- include "podgate.userScope" (list . "CREATE") | nindent 2 }}
      - { key: podgate.dev/default-queue, operator: Exists }
  matchConditions:
    - name: has-no-user
      expression: |-
        {{ include "podgate.cel.user" "object" }} == []
- name: written-users.podgate.dev
  failurePolicy: {{ .Values.failurePolicy }}
  {{- include "podgate.userScope" (list . "CREATE, UPDATE") | nindent 2 }}
  matchConditions:
    - name: names-another-user
      expression: |-
        {{ include "podgate.cel.user" "object" }}.exists(user, user != request.userInfo.username &&
          (request.operation == 'CREATE' || [user] != {{ include "podgate.cel.user" "oldObject" }})) &&
        !authorizer.group('apps').resource('deployments').subresource('status').check('update').allowed()
  {{- end }}
{{- end }}
{{- end }}

{{- define "podgate.userScope" -}}
{{- $root := index . 0 }}
{{- $operations := index . 1 -}}
{{ include "podgate.endpoint" (list $root "/mutate/users" 5) }}
sideEffects: None
rules:
  {{- range include "podgate.stampedKinds" $root | fromJsonArray }}
  - { apiGroups: [{{ .group | quote }}], apiVersions: ["*"], resources: [{{ .resource | quote }}], operations: [{{ $operations }}], scope: Namespaced }
  {{- /* Unlike a custom kind's, the status of these can change their annotations. */}}
  {{- if and (has .group (list "apps" "batch")) (contains "UPDATE" $operations) (include "podgate.hasMatchConditions" $root) }}
  - { apiGroups: [{{ .group | quote }}], apiVersions: ["*"], resources: ["{{ .resource }}/status"], operations: [UPDATE], scope: Namespaced }
  {{- end }}
  {{- end }}
{{ include "podgate.managedNamespaces" $root }}
{{- end }}

{{/* CEL: a list of the object's stamp, or an empty one. */}}
{{- define "podgate.cel.user" -}}
(has({{ . }}.metadata.annotations) && 'podgate.dev/user' in {{ . }}.metadata.annotations ? [{{ . }}.metadata.annotations['podgate.dev/user']] : [])
{{- end }}

{{/* CEL: takes (list $ "object"). Whether it names a queue, or for Kubernetes' own kinds its pod template does. */}}
{{- define "podgate.cel.queued" -}}
{{- $object := index . 1 -}}
([{{ $object }}] + (!(request.kind.group in ['apps', 'batch']) ? [] : [request.kind.kind == 'CronJob' ? {{ $object }}.spec.jobTemplate.spec.template : {{ $object }}.spec.template])).exists(o, has(o.metadata) && has(o.metadata.labels) && ('podgate.dev/queue' in o.metadata.labels
{{- if (index . 0).Values.kueueLabels }} || 'kueue.x-k8s.io/queue-name' in o.metadata.labels{{ end }}))
{{- end }}

{{- define "podgate.cel.priority" -}}
(has({{ . }}.metadata.annotations) && 'podgate.dev/priority' in {{ . }}.metadata.annotations ? {{ . }}.metadata.annotations['podgate.dev/priority'] : '')
{{- end -}}
