{{/* Not empty on GKE. Argo CD and some versions of `helm template` drop the version's suffix, so an API counts too. */}}
{{- define "podgate.onGke" -}}
{{ if or (contains "-gke" .Capabilities.KubeVersion.Version) (.Capabilities.APIVersions.Has "networking.gke.io/v1") }}true{{ end }}
{{- end }}

{{/*
Not empty if Helm has asked a real cluster what it is. That takes two proofs. `lookup` finds nothing offline, whatever
flags are passed, as in Argo CD. And only discovery lists kinds: `helm template --dry-run=server` looks objects up, but
keeps Helm's built-in version and APIs.
*/}}
{{- define "podgate.seesCluster" -}}
{{ if .Capabilities.APIVersions.Has "v1/Namespace" }}{{ if lookup "v1" "Namespace" "" "kube-system" }}true{{ end }}{{ end }}
{{- end }}

{{/* The subjects, as a JSON list. `auto` is everyone only on a cluster that is known not to be GKE. */}}
{{- define "podgate.statusReaders" -}}
{{- if not (kindIs "string" .Values.statusReaders) }}
{{- .Values.statusReaders | default list | toJson }}
{{- else if or (include "podgate.onGke" .) (not (include "podgate.seesCluster" .)) -}}
[]
{{- else -}}
[{ "kind": "Group", "name": "system:authenticated", "apiGroup": "rbac.authorization.k8s.io" }]
{{- end }}
{{- end }}
