{{/* The parts of each kind that podgate writes. policies/workloads/ says what it writes there. */}}
{{- define "podgate.workloadRights" -}}
jobs.batch: [spec, status]
jobsets.jobset.x-k8s.io: [spec, status]
trainjobs.trainer.kubeflow.org: [spec]
rayclusters.ray.io: [spec]
rayjobs.ray.io: [spec]
{{- range list "pytorchjobs" "mpijobs" "tfjobs" "xgboostjobs" "paddlejobs" "jaxjobs" }}
{{ . }}.kubeflow.org: [spec, status]
{{- end }}
sparkapplications.sparkoperator.k8s.io: [spec, status]
appwrappers.workload.codeflare.dev: [spec, status]
{{- end }}
