apiVersion: v1
kind: ServiceAccount
{{ include "podgate.metadata" (list . "podgate") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "podgate.clusterMetadata" (list . "podgate") }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch]
  - apiGroups: [""]
    resources: [pods/eviction, events]
    verbs: [create]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, patch]
  # Read only once a workload is parked, to know the priority of its pods.
  - { apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch] }
  # A kind is watched once a managed pod of it is seen. Its status is written to fail it at its run limit. Its spec is
  # written to suspend and resume it, where it is parked or an eviction would count against it.
  {{- range .Values.workloads }}
  {{- $rights := index (include "podgate.workloadRights" $ | fromYaml) (printf "%s.%s" .resource .group) | default list }}
  - { apiGroups: [{{ .group | quote }}], resources: [{{ .resource | quote }}], verbs: [list, watch{{ if has "spec" $rights }}, patch{{ end }}] }
  {{- if has "status" $rights }}
  - { apiGroups: [{{ .group | quote }}], resources: ["{{ .resource }}/status"], verbs: [patch] }
  {{- end }}
  {{- end }}
  # To read the user of a pod's owner.
  {{- range include "podgate.stampedKinds" . | fromJsonArray }}
  - { apiGroups: [{{ .group | quote }}], resources: [{{ .resource | quote }}], verbs: [get] }
  {{- end }}
  # To check a gang's new scale.
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get]
  - apiGroups: [kubeflow.org]
    resources: [pytorchjobs]
    verbs: [get]
  # Read only while the policy has `placement`, a percentage or a window on nodes. Nodes are also read once a gang runs.
  - apiGroups: [""]
    resources: [nodes, persistentvolumes]
    verbs: [list, watch]
  # With `placement`, to know what else takes room on a node, and to steer a pod that is not pinned.
  - { apiGroups: [apps], resources: [daemonsets], verbs: [list, watch] }
  - { apiGroups: [storage.k8s.io], resources: [csinodes], verbs: [list, watch] }
  - { apiGroups: [""], resources: [pods/status], verbs: [patch] }
  # Read only while the policy limits devices, or counts them on nodes.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims, resourceclaimtemplates, resourceslices, deviceclasses, devicetaintrules]
    verbs: [list, watch]
  {{- if .Values.provisioningRequests }}
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [provisioningrequests]
    verbs: [list, watch, create, delete]
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [create, update, delete]
  {{- end }}
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [podgate]
    verbs: [get, list, watch, patch]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "podgate.clusterMetadata" (list . "podgate") }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: podgate }
subjects:
  - { kind: ServiceAccount, name: podgate, namespace: {{ .Release.Namespace | quote }} }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "podgate.metadata" (list . "podgate") }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [podgate-tls]
    verbs: [get, list, watch, update]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [podgate-status, podgate-answers, podgate-usage]
    verbs: [get, list, watch, update]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ range until 12 }}{{ if . }}, {{ end }}podgate-history-{{ . }}{{ end }}]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [podgate-policy]
    verbs: [get, list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [podgate]
    verbs: [get, list, watch, update]
  # RBAC cannot limit create by name.
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "podgate.metadata" (list . "podgate") }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: podgate }
subjects:
  - { kind: ServiceAccount, name: podgate, namespace: {{ .Release.Namespace | quote }} }
