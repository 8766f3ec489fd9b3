{{/*
The mutating webhooks on workloads. Takes a dict: root, name, objectSelector, and optionally kueue,
which also sends changes to Kueue's keys, suspensions, and workloads that have a controller.
The second webhook fails open. It sees the updates that must go through while podgate is down.
*/}}
{{- define "podgate.workloadWebhooks" -}}
{{- $path := "/mutate/workloads" }}
{{- $prefix := .kueue | default false | ternary "kueue.x-k8s.io/" "" }}
{{- $conditions := include "podgate.hasMatchConditions" .root }}
{{- if or .root.Values.workloads .root.Values.extraWorkloads -}}
- name: {{ .name }}
  {{- include "podgate.endpoint" (list .root $path) | nindent 2 }}
  failurePolicy: {{ .root.Values.failurePolicy }}
  {{- include "podgate.workloadScope" (list . (ternary "CREATE, UPDATE" "CREATE" (not (empty $conditions)))) | nindent 2 }}
  {{- if $conditions }}
  matchConditions:
    {{- include "podgate.notOwn" .root | nindent 4 }}
    {{- if not .kueue }}
    {{- include "podgate.notDerived" . | nindent 4 }}
    {{- end }}
    - name: could-change-a-template
      expression: |-
        request.operation == 'CREATE' ||
        {{- if .kueue }}
        request.kind.kind != 'CronJob' && has(object.spec) && (
          has(object.spec.suspend) && object.spec.suspend == true ||
          ['runPolicy', 'rayClusterConfig'].exists(k, k in object.spec && type(object.spec[k]) == map &&
            has(object.spec[k].suspend) && object.spec[k].suspend == true)) ||
        {{- end }}
        {{- include "podgate.cel.workloadKeysChanged" (list "labels" $prefix) | nindent 8 }} ||
        {{- include "podgate.cel.workloadKeysChanged" (list "annotations" $prefix) | nindent 8 }} ||
        {{- include "podgate.cel.templatesChanged" . | nindent 8 }}
  {{- end }}
- name: updates.{{ .name }}
  {{- include "podgate.endpoint" (list .root $path 2) | nindent 2 }}
  failurePolicy: Ignore
  {{- include "podgate.workloadScope" (list . "UPDATE") | nindent 2 }}
  {{- if $conditions }}
  matchConditions:
    {{- include "podgate.notOwn" .root | nindent 4 }}
    {{- if not .kueue }}
    {{- include "podgate.notDerived" . | nindent 4 }}
    {{- end }}
    - name: changes-the-spec
      expression: has(object.spec) && (!has(oldObject.spec) || object.spec != oldObject.spec)
  {{- end }}
{{- end }}
{{- end }}

{{- define "podgate.workloadScope" -}}
{{- $hook := index . 0 }}
{{- $operations := index . 1 -}}
sideEffects: None
reinvocationPolicy: IfNeeded
rules:
  {{- range concat ($hook.root.Values.workloads | default list) ($hook.root.Values.extraWorkloads | default list) }}
  - { apiGroups: [{{ .group | quote }}], apiVersions: ["*"], resources: [{{ .resource | quote }}], operations: [{{ $operations }}], scope: Namespaced }
  {{- end }}
{{ include "podgate.managedNamespaces" $hook.root }}
objectSelector: {{ toJson $hook.objectSelector }}
{{- end }}

{{/* podgate's own writes change no template. */}}
{{- define "podgate.notOwn" -}}
- name: is-not-from-podgate
  expression: request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:podgate'
{{- end }}

{{/* A TrainJob has no pod template, so its keys are copied in the JobSet that is made for it. */}}
{{- define "podgate.notDerived" -}}
- name: has-no-controller-or-a-new-priority
  expression: |-
    !has(object.metadata.ownerReferences) ||
    !object.metadata.ownerReferences.exists(o, has(o.controller) && o.controller && o.kind != 'TrainJob') ||
    request.operation == 'UPDATE' && 'podgate.dev/priority' in {{ include "podgate.cel.map" (list "object" "annotations") }} &&
    !({{ include "podgate.cel.map" (list "oldObject" "annotations") }}.exists(k, k == 'podgate.dev/priority' &&
      oldObject.metadata.annotations[k] == object.metadata.annotations[k]))
{{- end }}

{{/* CEL: whether "object" or "oldObject" has an annotation of podgate's that its author wrote. */}}
{{- define "podgate.cel.hasKeys" -}}
{{ include "podgate.cel.map" (list . "annotations") }}.exists(k, k.startsWith('podgate.dev/') && !(k in ['podgate.dev/user', 'podgate.dev/parked', 'podgate.dev/queued-at']))
{{- end }}

{{/* CEL: takes (list "labels" prefix), where the prefix may be empty. */}}
{{- define "podgate.cel.workloadKeysChanged" -}}
{{- $keys := include "podgate.cel.keysChanged" (index . 0) }}
{{- $keys }}
{{- with index . 1 }} ||
{{ replace "podgate.dev/" . $keys }}
{{- end }}
{{- end }}

{{/*
CEL: whether a part of spec that could hold a pod template differs. Scalars, such as replicas, hold none.
Of a set of replicas one level down, such as a Ray worker group, only `template` is compared.
*/}}
{{- define "podgate.cel.templatesChanged" -}}
has(object.spec) && object.spec.exists(k, (type(object.spec[k]) == list || type(object.spec[k]) == map) && (
  !has(oldObject.spec) || !(k in oldObject.spec) || type(object.spec[k]) != type(oldObject.spec[k]) ||
  (type(object.spec[k]) == list ?
    object.spec[k].map(e, {{ include "podgate.cel.template" "e" }}) !=
      oldObject.spec[k].map(e, {{ include "podgate.cel.template" "e" }}) :
    size(object.spec[k]) != size(oldObject.spec[k]) || object.spec[k].exists(r, !(r in oldObject.spec[k]) ||
      (k == 'jobTemplate' ? object.spec[k][r] != oldObject.spec[k][r] :
        {{ include "podgate.cel.template" "object.spec[k][r]" }} !=
        {{ include "podgate.cel.template" "oldObject.spec[k][r]" }})))))
{{- end }}

{{- define "podgate.cel.template" -}}
(type({{ . }}) == map && has({{ . }}.template) ? {{ . }}.template : {{ . }})
{{- end }}
