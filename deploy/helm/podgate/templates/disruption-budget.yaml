apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "podgate.metadata" (list . "podgate") }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "podgate.selector" . | nindent 6 }}
