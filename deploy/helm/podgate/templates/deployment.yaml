apiVersion: apps/v1
kind: Deployment
{{ include "podgate.metadata" (list . "podgate") }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels:
      {{- include "podgate.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "podgate.labels" . | nindent 8 }}
    spec:
      serviceAccountName: podgate
      # A replica drains for at most 15 s, then gives its last reviews 10 s.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: podgate
          image: {{ printf "%s:%v" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --namespace
            - {{ .Release.Namespace | quote }}
          {{- if .Values.certManager.enabled }}
            - --cert-dir=/etc/podgate/tls
          volumeMounts:
            - { name: tls, mountPath: /etc/podgate/tls, readOnly: true }
          {{- end }}
          ports:
            - { name: webhook, containerPort: 9443 }
            - { name: health, containerPort: 8080 }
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
