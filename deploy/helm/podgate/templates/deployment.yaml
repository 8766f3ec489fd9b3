{{- $port := include "podgate.port" . | int }}
{{- $healthPort := include "podgate.healthPort" . | int }}
{{- $lowestPort := min $port $healthPort }}
{{- if eq $port $healthPort }}
{{- fail (printf "port and healthPort are both %d. Change one." $port) }}
{{- end }}
{{- if and .Values.hostNetwork (lt $lowestPort 1024) }}
{{- fail "With hostNetwork, only root may listen below 1024. Raise port and healthPort to 1024 or more." }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
{{ include "podgate.metadata" (list . "podgate") }}
  annotations:
    # Tells `podgate policy apply` whether an upgrade would undo its edit.
    podgate.dev/policy-owner: {{ if .Values.policy }}Helm{{ else }}user{{ end }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if .Values.hostNetwork }}
    # An old replica holds its node's ports, and there may be no spare node for its successor.
    rollingUpdate: { maxUnavailable: 1, maxSurge: 0 }
    {{- else }}
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
    {{- end }}
  selector:
    matchLabels:
      {{- include "podgate.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "podgate.labels" . | nindent 8 }}
    spec:
      serviceAccountName: podgate
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      # A replica drains for at most 15 s, then gives its last reviews 10 s.
      terminationGracePeriodSeconds: 30
      securityContext:
        {{- include "podgate.podSecurity" . | nindent 8 }}
        {{- if lt $lowestPort 1024 }}
        sysctls:
          - { name: net.ipv4.ip_unprivileged_port_start, value: {{ quote $lowestPort }} }
        {{- end }}
      containers:
        - name: podgate
          image: {{ include "podgate.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --namespace
            - {{ .Release.Namespace | quote }}
            - --port={{ $port }}
            - --health-port={{ $healthPort }}
          {{- if .Values.certManager.enabled }}
            - --cert-dir=/etc/podgate/tls
          volumeMounts:
            - { name: tls, mountPath: /etc/podgate/tls, readOnly: true }
          {{- end }}
          ports:
            {{- /* Before 1.28 the API server fills hostPort in, and it would stay once hostNetwork is turned off. */}}
            - { name: webhook, containerPort: {{ $port }}{{ if .Values.hostNetwork }}, hostPort: {{ $port }}{{ end }} }
            - { name: health, containerPort: {{ $healthPort }}{{ if .Values.hostNetwork }}, hostPort: {{ $healthPort }}{{ end }} }
          startupProbe:
            httpGet: { path: /healthz, port: health }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: health }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: health }
            periodSeconds: 2
            timeoutSeconds: 2
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
      {{- if .Values.certManager.enabled }}
      volumes:
        - name: tls
          secret: { secretName: podgate-serving }
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "podgate.selector" . | nindent 14 }}
      {{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" }}
      {{- with index $.Values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
