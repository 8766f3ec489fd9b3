# Rendered from deploy/helm/podgate by `make manifests`, for Kubernetes 1.28 and later. Do not edit.
# Set the image before you apply it, and run `podgate uninstall` before you delete it: see docs/operations.md.
apiVersion: v1
kind: Namespace
metadata:
  name: podgate-system
---
# Source: podgate/templates/disruption-budget.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: podgate
  labels:
    app.kubernetes.io/name: podgate
    app.kubernetes.io/instance: "podgate"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
  namespace: "podgate-system"
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: podgate
      app.kubernetes.io/instance: "podgate"
---
# Source: podgate/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: podgate
  labels:
    app.kubernetes.io/name: podgate
    app.kubernetes.io/instance: "podgate"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
  namespace: "podgate-system"
---
# Source: podgate/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: podgate
  labels:
    app.kubernetes.io/name: podgate
    app.kubernetes.io/instance: "podgate"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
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
  - { apiGroups: ["batch"], resources: ["jobs"], verbs: [list, watch, patch] }
  - { apiGroups: ["batch"], resources: ["jobs/status"], verbs: [patch] }
  - { apiGroups: ["batch"], resources: ["cronjobs"], verbs: [list, watch] }
  - { apiGroups: ["apps"], resources: ["deployments"], verbs: [list, watch] }
  - { apiGroups: ["apps"], resources: ["statefulsets"], verbs: [list, watch] }
  - { apiGroups: ["jobset.x-k8s.io"], resources: ["jobsets"], verbs: [list, watch, patch] }
  - { apiGroups: ["jobset.x-k8s.io"], resources: ["jobsets/status"], verbs: [patch] }
  - { apiGroups: ["leaderworkerset.x-k8s.io"], resources: ["leaderworkersets"], verbs: [list, watch] }
  - { apiGroups: ["ray.io"], resources: ["rayjobs"], verbs: [list, watch, patch] }
  - { apiGroups: ["ray.io"], resources: ["rayclusters"], verbs: [list, watch, patch] }
  - { apiGroups: ["ray.io"], resources: ["rayservices"], verbs: [list, watch] }
  - { apiGroups: ["kubeflow.org"], resources: ["pytorchjobs"], verbs: [list, watch, patch] }
  - { apiGroups: ["kubeflow.org"], resources: ["pytorchjobs/status"], verbs: [patch] }
  - { apiGroups: ["kubeflow.org"], resources: ["mpijobs"], verbs: [list, watch, patch] }
  - { apiGroups: ["kubeflow.org"], resources: ["mpijobs/status"], verbs: [patch] }
  - { apiGroups: ["kubeflow.org"], resources: ["tfjobs"], verbs: [list, watch, patch] }
  - { apiGroups: ["kubeflow.org"], resources: ["tfjobs/status"], verbs: [patch] }
  - { apiGroups: ["kubeflow.org"], resources: ["xgboostjobs"], verbs: [list, watch, patch] }
  - { apiGroups: ["kubeflow.org"], resources: ["xgboostjobs/status"], verbs: [patch] }
  - { apiGroups: ["kubeflow.org"], resources: ["paddlejobs"], verbs: [list, watch, patch] }
  - { apiGroups: ["kubeflow.org"], resources: ["paddlejobs/status"], verbs: [patch] }
  - { apiGroups: ["kubeflow.org"], resources: ["jaxjobs"], verbs: [list, watch, patch] }
  - { apiGroups: ["kubeflow.org"], resources: ["jaxjobs/status"], verbs: [patch] }
  - { apiGroups: ["trainer.kubeflow.org"], resources: ["trainjobs"], verbs: [list, watch, patch] }
  - { apiGroups: ["sparkoperator.k8s.io"], resources: ["sparkapplications"], verbs: [list, watch, patch] }
  - { apiGroups: ["sparkoperator.k8s.io"], resources: ["sparkapplications/status"], verbs: [patch] }
  - { apiGroups: ["workload.codeflare.dev"], resources: ["appwrappers"], verbs: [list, watch, patch] }
  - { apiGroups: ["workload.codeflare.dev"], resources: ["appwrappers/status"], verbs: [patch] }
  # To read the user of a pod's owner.
  - { apiGroups: ["batch"], resources: ["jobs"], verbs: [get] }
  - { apiGroups: ["batch"], resources: ["cronjobs"], verbs: [get] }
  - { apiGroups: ["apps"], resources: ["deployments"], verbs: [get] }
  - { apiGroups: ["apps"], resources: ["statefulsets"], verbs: [get] }
  - { apiGroups: ["jobset.x-k8s.io"], resources: ["jobsets"], verbs: [get] }
  - { apiGroups: ["leaderworkerset.x-k8s.io"], resources: ["leaderworkersets"], verbs: [get] }
  - { apiGroups: ["ray.io"], resources: ["rayjobs"], verbs: [get] }
  - { apiGroups: ["ray.io"], resources: ["rayclusters"], verbs: [get] }
  - { apiGroups: ["ray.io"], resources: ["rayservices"], verbs: [get] }
  - { apiGroups: ["kubeflow.org"], resources: ["pytorchjobs"], verbs: [get] }
  - { apiGroups: ["kubeflow.org"], resources: ["mpijobs"], verbs: [get] }
  - { apiGroups: ["kubeflow.org"], resources: ["tfjobs"], verbs: [get] }
  - { apiGroups: ["kubeflow.org"], resources: ["xgboostjobs"], verbs: [get] }
  - { apiGroups: ["kubeflow.org"], resources: ["paddlejobs"], verbs: [get] }
  - { apiGroups: ["kubeflow.org"], resources: ["jaxjobs"], verbs: [get] }
  - { apiGroups: ["trainer.kubeflow.org"], resources: ["trainjobs"], verbs: [get] }
  - { apiGroups: ["sparkoperator.k8s.io"], resources: ["sparkapplications"], verbs: [get] }
  - { apiGroups: ["workload.codeflare.dev"], resources: ["appwrappers"], verbs: [get] }
  - { apiGroups: ["apps"], resources: ["replicasets"], verbs: [get] }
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
# Source: podgate/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: podgate
  labels:
    app.kubernetes.io/name: podgate
    app.kubernetes.io/instance: "podgate"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: podgate }
subjects:
  - { kind: ServiceAccount, name: podgate, namespace: "podgate-system" }
---
# Source: podgate/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: podgate
  labels:
    app.kubernetes.io/name: podgate
    app.kubernetes.io/instance: "podgate"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
  namespace: "podgate-system"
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
    resourceNames: [podgate-history-0, podgate-history-1, podgate-history-2, podgate-history-3, podgate-history-4, podgate-history-5, podgate-history-6, podgate-history-7, podgate-history-8, podgate-history-9, podgate-history-10, podgate-history-11]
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
# Source: podgate/templates/status-readers.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: podgate-status-reader
  labels:
    app.kubernetes.io/name: podgate
    app.kubernetes.io/instance: "podgate"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
  namespace: "podgate-system"
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [podgate-status, podgate-answers]
    verbs: [get, list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [podgate]
    verbs: [get]
---
# Source: podgate/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: podgate
  labels:
    app.kubernetes.io/name: podgate
    app.kubernetes.io/instance: "podgate"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
  namespace: "podgate-system"
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: podgate }
subjects:
  - { kind: ServiceAccount, name: podgate, namespace: "podgate-system" }
---
# Source: podgate/templates/status-readers.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: podgate-status-reader
  labels:
    app.kubernetes.io/name: podgate
    app.kubernetes.io/instance: "podgate"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
  namespace: "podgate-system"
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: podgate-status-reader }
subjects:
  []
---
# Source: podgate/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: podgate
  labels:
    app.kubernetes.io/name: podgate
    app.kubernetes.io/instance: "podgate"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
  namespace: "podgate-system"
spec:
  selector:
    app.kubernetes.io/name: podgate
    app.kubernetes.io/instance: "podgate"
  ports:
    - { name: webhook, port: 443, targetPort: webhook }
---
# Source: podgate/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: podgate
  labels:
    app.kubernetes.io/name: podgate
    app.kubernetes.io/instance: "podgate"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
  namespace: "podgate-system"
  annotations:
    # Tells `podgate policy apply` whether an upgrade would undo its edit.
    podgate.dev/policy-owner: user
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels:
      app.kubernetes.io/name: podgate
      app.kubernetes.io/instance: "podgate"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: podgate
        app.kubernetes.io/instance: "podgate"
        app.kubernetes.io/version: "0.1.0"
        app.kubernetes.io/managed-by: Helm
    spec:
      serviceAccountName: podgate
      # A replica drains for at most 15 s, then gives its last reviews 10 s.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: podgate
          image: "podgate:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --namespace
            - "podgate-system"
            - --port=9443
            - --health-port=8080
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
          resources: {"limits":{"memory":"1Gi"},"requests":{"cpu":"100m","memory":"256Mi"}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: podgate
              app.kubernetes.io/instance: "podgate"
---
# Source: podgate/templates/webhooks.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: podgate
  labels:
    app.kubernetes.io/name: podgate
    app.kubernetes.io/instance: "podgate"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
  annotations:
    admissions.enforcer/disabled: "true"
webhooks:
  - name: pods.podgate.dev
    sideEffects: NoneOnDryRun
    reinvocationPolicy: IfNeeded
    admissionReviewVersions: [v1]
    timeoutSeconds: 10
    clientConfig:
      service:
        name: podgate
        namespace: "podgate-system"
        port: 443
        path: /mutate/pods
    failurePolicy: Fail
    rules:
      - { apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced }
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","podgate-system"]
    objectSelector:
      matchExpressions:
        - { key: podgate.dev/queue, operator: Exists }
  - name: default-queue.podgate.dev
    sideEffects: NoneOnDryRun
    reinvocationPolicy: IfNeeded
    admissionReviewVersions: [v1]
    timeoutSeconds: 10
    clientConfig:
      service:
        name: podgate
        namespace: "podgate-system"
        port: 443
        path: /mutate/pods
    failurePolicy: Fail
    rules:
      - { apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced }
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","podgate-system"]
        - { key: podgate.dev/default-queue, operator: Exists }
    objectSelector:
      matchExpressions:
        - { key: podgate.dev/queue, operator: DoesNotExist }
  - name: users.podgate.dev
    failurePolicy: Ignore
    admissionReviewVersions: [v1]
    timeoutSeconds: 5
    clientConfig:
      service:
        name: podgate
        namespace: "podgate-system"
        port: 443
        path: /mutate/users
    sideEffects: None
    rules:
      - { apiGroups: ["batch"], apiVersions: ["*"], resources: ["jobs"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["batch"], apiVersions: ["*"], resources: ["jobs/status"], operations: [UPDATE], scope: Namespaced }
      - { apiGroups: ["batch"], apiVersions: ["*"], resources: ["cronjobs"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["batch"], apiVersions: ["*"], resources: ["cronjobs/status"], operations: [UPDATE], scope: Namespaced }
      - { apiGroups: ["apps"], apiVersions: ["*"], resources: ["deployments"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["apps"], apiVersions: ["*"], resources: ["deployments/status"], operations: [UPDATE], scope: Namespaced }
      - { apiGroups: ["apps"], apiVersions: ["*"], resources: ["statefulsets"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["apps"], apiVersions: ["*"], resources: ["statefulsets/status"], operations: [UPDATE], scope: Namespaced }
      - { apiGroups: ["jobset.x-k8s.io"], apiVersions: ["*"], resources: ["jobsets"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["leaderworkerset.x-k8s.io"], apiVersions: ["*"], resources: ["leaderworkersets"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["ray.io"], apiVersions: ["*"], resources: ["rayjobs"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["ray.io"], apiVersions: ["*"], resources: ["rayclusters"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["ray.io"], apiVersions: ["*"], resources: ["rayservices"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["pytorchjobs"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["mpijobs"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["tfjobs"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["xgboostjobs"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["paddlejobs"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["jaxjobs"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["trainer.kubeflow.org"], apiVersions: ["*"], resources: ["trainjobs"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["sparkoperator.k8s.io"], apiVersions: ["*"], resources: ["sparkapplications"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["workload.codeflare.dev"], apiVersions: ["*"], resources: ["appwrappers"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["apps"], apiVersions: ["*"], resources: ["replicasets"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["apps"], apiVersions: ["*"], resources: ["replicasets/status"], operations: [UPDATE], scope: Namespaced }
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","podgate-system"]
    matchConditions:
      - name: joins-a-queue-or-changes-its-user-or-priority
        expression: |-
          request.operation == 'CREATE' ?
            !(request.kind.group in ['apps', 'batch']) || (has(object.metadata.annotations) && 'podgate.dev/user' in object.metadata.annotations ? [object.metadata.annotations['podgate.dev/user']] : []) != [] ||
            ([object] + (!(request.kind.group in ['apps', 'batch']) ? [] : [request.kind.kind == 'CronJob' ? object.spec.jobTemplate.spec.template : object.spec.template])).exists(o, has(o.metadata) && has(o.metadata.labels) && ('podgate.dev/queue' in o.metadata.labels)) :
            (has(object.metadata.annotations) && 'podgate.dev/user' in object.metadata.annotations ? [object.metadata.annotations['podgate.dev/user']] : []) !=
            (has(oldObject.metadata.annotations) && 'podgate.dev/user' in oldObject.metadata.annotations ? [oldObject.metadata.annotations['podgate.dev/user']] : []) ||
            (has(object.metadata.annotations) && 'podgate.dev/priority' in object.metadata.annotations ? object.metadata.annotations['podgate.dev/priority'] : '') !=
            (has(oldObject.metadata.annotations) && 'podgate.dev/priority' in oldObject.metadata.annotations ? oldObject.metadata.annotations['podgate.dev/priority'] : '') ||
            ([object] + (!(request.kind.group in ['apps', 'batch']) ? [] : [request.kind.kind == 'CronJob' ? object.spec.jobTemplate.spec.template : object.spec.template])).exists(o, has(o.metadata) && has(o.metadata.labels) && ('podgate.dev/queue' in o.metadata.labels)) &&
            !([oldObject] + (!(request.kind.group in ['apps', 'batch']) ? [] : [request.kind.kind == 'CronJob' ? oldObject.spec.jobTemplate.spec.template : oldObject.spec.template])).exists(o, has(o.metadata) && has(o.metadata.labels) && ('podgate.dev/queue' in o.metadata.labels))
  - name: default-queue-users.podgate.dev
    failurePolicy: Ignore
    admissionReviewVersions: [v1]
    timeoutSeconds: 5
    clientConfig:
      service:
        name: podgate
        namespace: "podgate-system"
        port: 443
        path: /mutate/users
    sideEffects: None
    rules:
      - { apiGroups: ["batch"], apiVersions: ["*"], resources: ["jobs"], operations: [CREATE], scope: Namespaced }
      - { apiGroups: ["batch"], apiVersions: ["*"], resources: ["cronjobs"], operations: [CREATE], scope: Namespaced }
      - { apiGroups: ["apps"], apiVersions: ["*"], resources: ["deployments"], operations: [CREATE], scope: Namespaced }
      - { apiGroups: ["apps"], apiVersions: ["*"], resources: ["statefulsets"], operations: [CREATE], scope: Namespaced }
      - { apiGroups: ["jobset.x-k8s.io"], apiVersions: ["*"], resources: ["jobsets"], operations: [CREATE], scope: Namespaced }
      - { apiGroups: ["leaderworkerset.x-k8s.io"], apiVersions: ["*"], resources: ["leaderworkersets"], operations: [CREATE], scope: Namespaced }
      - { apiGroups: ["ray.io"], apiVersions: ["*"], resources: ["rayjobs"], operations: [CREATE], scope: Namespaced }
      - { apiGroups: ["ray.io"], apiVersions: ["*"], resources: ["rayclusters"], operations: [CREATE], scope: Namespaced }
      - { apiGroups: ["ray.io"], apiVersions: ["*"], resources: ["rayservices"], operations: [CREATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["pytorchjobs"], operations: [CREATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["mpijobs"], operations: [CREATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["tfjobs"], operations: [CREATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["xgboostjobs"], operations: [CREATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["paddlejobs"], operations: [CREATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["jaxjobs"], operations: [CREATE], scope: Namespaced }
      - { apiGroups: ["trainer.kubeflow.org"], apiVersions: ["*"], resources: ["trainjobs"], operations: [CREATE], scope: Namespaced }
      - { apiGroups: ["sparkoperator.k8s.io"], apiVersions: ["*"], resources: ["sparkapplications"], operations: [CREATE], scope: Namespaced }
      - { apiGroups: ["workload.codeflare.dev"], apiVersions: ["*"], resources: ["appwrappers"], operations: [CREATE], scope: Namespaced }
      - { apiGroups: ["apps"], apiVersions: ["*"], resources: ["replicasets"], operations: [CREATE], scope: Namespaced }
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","podgate-system"]
        - { key: podgate.dev/default-queue, operator: Exists }
    matchConditions:
      - name: has-no-user
        expression: |-
          (has(object.metadata.annotations) && 'podgate.dev/user' in object.metadata.annotations ? [object.metadata.annotations['podgate.dev/user']] : []) == []
  - name: written-users.podgate.dev
    failurePolicy: Fail
    admissionReviewVersions: [v1]
    timeoutSeconds: 5
    clientConfig:
      service:
        name: podgate
        namespace: "podgate-system"
        port: 443
        path: /mutate/users
    sideEffects: None
    rules:
      - { apiGroups: ["batch"], apiVersions: ["*"], resources: ["jobs"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["batch"], apiVersions: ["*"], resources: ["jobs/status"], operations: [UPDATE], scope: Namespaced }
      - { apiGroups: ["batch"], apiVersions: ["*"], resources: ["cronjobs"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["batch"], apiVersions: ["*"], resources: ["cronjobs/status"], operations: [UPDATE], scope: Namespaced }
      - { apiGroups: ["apps"], apiVersions: ["*"], resources: ["deployments"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["apps"], apiVersions: ["*"], resources: ["deployments/status"], operations: [UPDATE], scope: Namespaced }
      - { apiGroups: ["apps"], apiVersions: ["*"], resources: ["statefulsets"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["apps"], apiVersions: ["*"], resources: ["statefulsets/status"], operations: [UPDATE], scope: Namespaced }
      - { apiGroups: ["jobset.x-k8s.io"], apiVersions: ["*"], resources: ["jobsets"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["leaderworkerset.x-k8s.io"], apiVersions: ["*"], resources: ["leaderworkersets"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["ray.io"], apiVersions: ["*"], resources: ["rayjobs"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["ray.io"], apiVersions: ["*"], resources: ["rayclusters"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["ray.io"], apiVersions: ["*"], resources: ["rayservices"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["pytorchjobs"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["mpijobs"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["tfjobs"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["xgboostjobs"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["paddlejobs"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["jaxjobs"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["trainer.kubeflow.org"], apiVersions: ["*"], resources: ["trainjobs"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["sparkoperator.k8s.io"], apiVersions: ["*"], resources: ["sparkapplications"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["workload.codeflare.dev"], apiVersions: ["*"], resources: ["appwrappers"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["apps"], apiVersions: ["*"], resources: ["replicasets"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["apps"], apiVersions: ["*"], resources: ["replicasets/status"], operations: [UPDATE], scope: Namespaced }
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","podgate-system"]
    matchConditions:
      - name: names-another-user
        expression: |-
          (has(object.metadata.annotations) && 'podgate.dev/user' in object.metadata.annotations ? [object.metadata.annotations['podgate.dev/user']] : []).exists(user, user != request.userInfo.username &&
            (request.operation == 'CREATE' || [user] != (has(oldObject.metadata.annotations) && 'podgate.dev/user' in oldObject.metadata.annotations ? [oldObject.metadata.annotations['podgate.dev/user']] : []))) &&
          !authorizer.group('apps').resource('deployments').subresource('status').check('update').allowed()
  - name: workloads.podgate.dev
    admissionReviewVersions: [v1]
    timeoutSeconds: 10
    clientConfig:
      service:
        name: podgate
        namespace: "podgate-system"
        port: 443
        path: /mutate/workloads
    failurePolicy: Fail
    sideEffects: None
    reinvocationPolicy: IfNeeded
    rules:
      - { apiGroups: ["batch"], apiVersions: ["*"], resources: ["jobs"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["batch"], apiVersions: ["*"], resources: ["cronjobs"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["apps"], apiVersions: ["*"], resources: ["deployments"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["apps"], apiVersions: ["*"], resources: ["statefulsets"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["jobset.x-k8s.io"], apiVersions: ["*"], resources: ["jobsets"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["leaderworkerset.x-k8s.io"], apiVersions: ["*"], resources: ["leaderworkersets"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["ray.io"], apiVersions: ["*"], resources: ["rayjobs"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["ray.io"], apiVersions: ["*"], resources: ["rayclusters"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["ray.io"], apiVersions: ["*"], resources: ["rayservices"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["pytorchjobs"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["mpijobs"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["tfjobs"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["xgboostjobs"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["paddlejobs"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["jaxjobs"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["trainer.kubeflow.org"], apiVersions: ["*"], resources: ["trainjobs"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["sparkoperator.k8s.io"], apiVersions: ["*"], resources: ["sparkapplications"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["workload.codeflare.dev"], apiVersions: ["*"], resources: ["appwrappers"], operations: [CREATE, UPDATE], scope: Namespaced }
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","podgate-system"]
    objectSelector: {"matchExpressions":[{"key":"podgate.dev/queue","operator":"Exists"}]}
    matchConditions:
      - name: is-not-from-podgate
        expression: request.userInfo.username != 'system:serviceaccount:podgate-system:podgate'
      - name: has-no-controller-or-a-new-priority
        expression: |-
          !has(object.metadata.ownerReferences) ||
          !object.metadata.ownerReferences.exists(o, has(o.controller) && o.controller && o.kind != 'TrainJob') ||
          request.operation == 'UPDATE' && 'podgate.dev/priority' in (has(object.metadata.annotations) ? object.metadata.annotations : {}) &&
          !((has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}).exists(k, k == 'podgate.dev/priority' &&
            oldObject.metadata.annotations[k] == object.metadata.annotations[k]))
      - name: could-change-a-template
        expression: |-
          request.operation == 'CREATE' ||
          (has(object.metadata.labels) ? object.metadata.labels : {}).exists(k, k.startsWith('podgate.dev/') && !(k in (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) && oldObject.metadata.labels[k] == object.metadata.labels[k])) ||
          (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}).exists(k, k.startsWith('podgate.dev/') && !(k in (has(object.metadata.labels) ? object.metadata.labels : {}))) ||
          (has(object.metadata.annotations) ? object.metadata.annotations : {}).exists(k, k.startsWith('podgate.dev/') && !(k in (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}) && oldObject.metadata.annotations[k] == object.metadata.annotations[k])) ||
          (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}).exists(k, k.startsWith('podgate.dev/') && !(k in (has(object.metadata.annotations) ? object.metadata.annotations : {}))) ||
          has(object.spec) && object.spec.exists(k, (type(object.spec[k]) == list || type(object.spec[k]) == map) && (
            !has(oldObject.spec) || !(k in oldObject.spec) || type(object.spec[k]) != type(oldObject.spec[k]) ||
            (type(object.spec[k]) == list ?
              object.spec[k].map(e, (type(e) == map && has(e.template) ? e.template : e)) !=
                oldObject.spec[k].map(e, (type(e) == map && has(e.template) ? e.template : e)) :
              size(object.spec[k]) != size(oldObject.spec[k]) || object.spec[k].exists(r, !(r in oldObject.spec[k]) ||
                (k == 'jobTemplate' ? object.spec[k][r] != oldObject.spec[k][r] :
                  (type(object.spec[k][r]) == map && has(object.spec[k][r].template) ? object.spec[k][r].template : object.spec[k][r]) !=
                  (type(oldObject.spec[k][r]) == map && has(oldObject.spec[k][r].template) ? oldObject.spec[k][r].template : oldObject.spec[k][r]))))))
  - name: updates.workloads.podgate.dev
    admissionReviewVersions: [v1]
    timeoutSeconds: 2
    clientConfig:
      service:
        name: podgate
        namespace: "podgate-system"
        port: 443
        path: /mutate/workloads
    failurePolicy: Ignore
    sideEffects: None
    reinvocationPolicy: IfNeeded
    rules:
      - { apiGroups: ["batch"], apiVersions: ["*"], resources: ["jobs"], operations: [UPDATE], scope: Namespaced }
      - { apiGroups: ["batch"], apiVersions: ["*"], resources: ["cronjobs"], operations: [UPDATE], scope: Namespaced }
      - { apiGroups: ["apps"], apiVersions: ["*"], resources: ["deployments"], operations: [UPDATE], scope: Namespaced }
      - { apiGroups: ["apps"], apiVersions: ["*"], resources: ["statefulsets"], operations: [UPDATE], scope: Namespaced }
      - { apiGroups: ["jobset.x-k8s.io"], apiVersions: ["*"], resources: ["jobsets"], operations: [UPDATE], scope: Namespaced }
      - { apiGroups: ["leaderworkerset.x-k8s.io"], apiVersions: ["*"], resources: ["leaderworkersets"], operations: [UPDATE], scope: Namespaced }
      - { apiGroups: ["ray.io"], apiVersions: ["*"], resources: ["rayjobs"], operations: [UPDATE], scope: Namespaced }
      - { apiGroups: ["ray.io"], apiVersions: ["*"], resources: ["rayclusters"], operations: [UPDATE], scope: Namespaced }
      - { apiGroups: ["ray.io"], apiVersions: ["*"], resources: ["rayservices"], operations: [UPDATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["pytorchjobs"], operations: [UPDATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["mpijobs"], operations: [UPDATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["tfjobs"], operations: [UPDATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["xgboostjobs"], operations: [UPDATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["paddlejobs"], operations: [UPDATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["jaxjobs"], operations: [UPDATE], scope: Namespaced }
      - { apiGroups: ["trainer.kubeflow.org"], apiVersions: ["*"], resources: ["trainjobs"], operations: [UPDATE], scope: Namespaced }
      - { apiGroups: ["sparkoperator.k8s.io"], apiVersions: ["*"], resources: ["sparkapplications"], operations: [UPDATE], scope: Namespaced }
      - { apiGroups: ["workload.codeflare.dev"], apiVersions: ["*"], resources: ["appwrappers"], operations: [UPDATE], scope: Namespaced }
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","podgate-system"]
    objectSelector: {"matchExpressions":[{"key":"podgate.dev/queue","operator":"Exists"}]}
    matchConditions:
      - name: is-not-from-podgate
        expression: request.userInfo.username != 'system:serviceaccount:podgate-system:podgate'
      - name: has-no-controller-or-a-new-priority
        expression: |-
          !has(object.metadata.ownerReferences) ||
          !object.metadata.ownerReferences.exists(o, has(o.controller) && o.controller && o.kind != 'TrainJob') ||
          request.operation == 'UPDATE' && 'podgate.dev/priority' in (has(object.metadata.annotations) ? object.metadata.annotations : {}) &&
          !((has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}).exists(k, k == 'podgate.dev/priority' &&
            oldObject.metadata.annotations[k] == object.metadata.annotations[k]))
      - name: changes-the-spec
        expression: has(object.spec) && (!has(oldObject.spec) || object.spec != oldObject.spec)
  # Its pods can get their queue from their template or their namespace, and its keys then apply all the same.
  - name: unlabelled-workloads.podgate.dev
    admissionReviewVersions: [v1]
    timeoutSeconds: 10
    clientConfig:
      service:
        name: podgate
        namespace: "podgate-system"
        port: 443
        path: /mutate/workloads
    failurePolicy: Fail
    sideEffects: None
    reinvocationPolicy: IfNeeded
    rules:
      - { apiGroups: ["batch"], apiVersions: ["*"], resources: ["jobs"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["batch"], apiVersions: ["*"], resources: ["cronjobs"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["apps"], apiVersions: ["*"], resources: ["deployments"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["apps"], apiVersions: ["*"], resources: ["statefulsets"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["jobset.x-k8s.io"], apiVersions: ["*"], resources: ["jobsets"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["leaderworkerset.x-k8s.io"], apiVersions: ["*"], resources: ["leaderworkersets"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["ray.io"], apiVersions: ["*"], resources: ["rayjobs"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["ray.io"], apiVersions: ["*"], resources: ["rayclusters"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["ray.io"], apiVersions: ["*"], resources: ["rayservices"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["pytorchjobs"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["mpijobs"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["tfjobs"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["xgboostjobs"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["paddlejobs"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["jaxjobs"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["trainer.kubeflow.org"], apiVersions: ["*"], resources: ["trainjobs"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["sparkoperator.k8s.io"], apiVersions: ["*"], resources: ["sparkapplications"], operations: [CREATE, UPDATE], scope: Namespaced }
      - { apiGroups: ["workload.codeflare.dev"], apiVersions: ["*"], resources: ["appwrappers"], operations: [CREATE, UPDATE], scope: Namespaced }
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","podgate-system"]
    objectSelector: {"matchExpressions":[{"key":"podgate.dev/queue","operator":"DoesNotExist"}]}
    matchConditions:
      - name: has-no-controller-or-a-new-priority
        expression: |-
          !has(object.metadata.ownerReferences) ||
          !object.metadata.ownerReferences.exists(o, has(o.controller) && o.controller && o.kind != 'TrainJob') ||
          request.operation == 'UPDATE' && 'podgate.dev/priority' in (has(object.metadata.annotations) ? object.metadata.annotations : {}) &&
          !((has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}).exists(k, k == 'podgate.dev/priority' &&
            oldObject.metadata.annotations[k] == object.metadata.annotations[k]))
      - name: has-keys-to-apply
        expression: |-
          request.operation == 'CREATE' ? (has(object.metadata.annotations) ? object.metadata.annotations : {}).exists(k, k.startsWith('podgate.dev/') && !(k in ['podgate.dev/user', 'podgate.dev/parked', 'podgate.dev/queued-at'])) :
          ((has(object.metadata.annotations) ? object.metadata.annotations : {}).exists(k, k.startsWith('podgate.dev/') && !(k in ['podgate.dev/user', 'podgate.dev/parked', 'podgate.dev/queued-at'])) || (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}).exists(k, k.startsWith('podgate.dev/') && !(k in ['podgate.dev/user', 'podgate.dev/parked', 'podgate.dev/queued-at']))) && (
          (has(object.metadata.annotations) ? object.metadata.annotations : {}).exists(k, k.startsWith('podgate.dev/') && !(k in (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}) && oldObject.metadata.annotations[k] == object.metadata.annotations[k])) ||
          (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}).exists(k, k.startsWith('podgate.dev/') && !(k in (has(object.metadata.annotations) ? object.metadata.annotations : {}))) ||
          has(object.spec) && object.spec.exists(k, (type(object.spec[k]) == list || type(object.spec[k]) == map) && (
            !has(oldObject.spec) || !(k in oldObject.spec) || type(object.spec[k]) != type(oldObject.spec[k]) ||
            (type(object.spec[k]) == list ?
              object.spec[k].map(e, (type(e) == map && has(e.template) ? e.template : e)) !=
                oldObject.spec[k].map(e, (type(e) == map && has(e.template) ? e.template : e)) :
              size(object.spec[k]) != size(oldObject.spec[k]) || object.spec[k].exists(r, !(r in oldObject.spec[k]) ||
                (k == 'jobTemplate' ? object.spec[k][r] != oldObject.spec[k][r] :
                  (type(object.spec[k][r]) == map && has(object.spec[k][r].template) ? object.spec[k][r].template : object.spec[k][r]) !=
                  (type(oldObject.spec[k][r]) == map && has(oldObject.spec[k][r].template) ? oldObject.spec[k][r].template : oldObject.spec[k][r])))))))
  - name: parking.podgate.dev
    admissionReviewVersions: [v1]
    timeoutSeconds: 5
    clientConfig:
      service:
        name: podgate
        namespace: "podgate-system"
        port: 443
        path: /mutate/parking
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    reinvocationPolicy: IfNeeded
    rules:
      - { apiGroups: ["batch"], apiVersions: ["*"], resources: ["jobs"], operations: [CREATE], scope: Namespaced }
      - { apiGroups: ["jobset.x-k8s.io"], apiVersions: ["*"], resources: ["jobsets"], operations: [CREATE], scope: Namespaced }
      - { apiGroups: ["ray.io"], apiVersions: ["*"], resources: ["rayjobs"], operations: [CREATE], scope: Namespaced }
      - { apiGroups: ["ray.io"], apiVersions: ["*"], resources: ["rayclusters"], operations: [CREATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["pytorchjobs"], operations: [CREATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["mpijobs"], operations: [CREATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["tfjobs"], operations: [CREATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["xgboostjobs"], operations: [CREATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["paddlejobs"], operations: [CREATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["jaxjobs"], operations: [CREATE], scope: Namespaced }
      - { apiGroups: ["trainer.kubeflow.org"], apiVersions: ["*"], resources: ["trainjobs"], operations: [CREATE], scope: Namespaced }
      - { apiGroups: ["sparkoperator.k8s.io"], apiVersions: ["*"], resources: ["sparkapplications"], operations: [CREATE], scope: Namespaced }
      - { apiGroups: ["workload.codeflare.dev"], apiVersions: ["*"], resources: ["appwrappers"], operations: [CREATE], scope: Namespaced }
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","podgate-system"]
        - { key: podgate.dev/default-queue, operator: DoesNotExist }
    matchConditions:
      - name: may-queue-its-pods
        expression: |-
          request.kind.group != 'batch' || ([object] + (!(request.kind.group in ['apps', 'batch']) ? [] : [request.kind.kind == 'CronJob' ? object.spec.jobTemplate.spec.template : object.spec.template])).exists(o, has(o.metadata) && has(o.metadata.labels) && ('podgate.dev/queue' in o.metadata.labels))
  - name: default-queue-parking.podgate.dev
    admissionReviewVersions: [v1]
    timeoutSeconds: 5
    clientConfig:
      service:
        name: podgate
        namespace: "podgate-system"
        port: 443
        path: /mutate/parking
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    reinvocationPolicy: IfNeeded
    rules:
      - { apiGroups: ["batch"], apiVersions: ["*"], resources: ["jobs"], operations: [CREATE], scope: Namespaced }
      - { apiGroups: ["jobset.x-k8s.io"], apiVersions: ["*"], resources: ["jobsets"], operations: [CREATE], scope: Namespaced }
      - { apiGroups: ["ray.io"], apiVersions: ["*"], resources: ["rayjobs"], operations: [CREATE], scope: Namespaced }
      - { apiGroups: ["ray.io"], apiVersions: ["*"], resources: ["rayclusters"], operations: [CREATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["pytorchjobs"], operations: [CREATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["mpijobs"], operations: [CREATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["tfjobs"], operations: [CREATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["xgboostjobs"], operations: [CREATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["paddlejobs"], operations: [CREATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["jaxjobs"], operations: [CREATE], scope: Namespaced }
      - { apiGroups: ["trainer.kubeflow.org"], apiVersions: ["*"], resources: ["trainjobs"], operations: [CREATE], scope: Namespaced }
      - { apiGroups: ["sparkoperator.k8s.io"], apiVersions: ["*"], resources: ["sparkapplications"], operations: [CREATE], scope: Namespaced }
      - { apiGroups: ["workload.codeflare.dev"], apiVersions: ["*"], resources: ["appwrappers"], operations: [CREATE], scope: Namespaced }
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","podgate-system"]
        - { key: podgate.dev/default-queue, operator: Exists }
  - name: parked.podgate.dev
    admissionReviewVersions: [v1]
    timeoutSeconds: 5
    clientConfig:
      service:
        name: podgate
        namespace: "podgate-system"
        port: 443
        path: /mutate/parking
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    reinvocationPolicy: IfNeeded
    rules:
      - { apiGroups: ["batch"], apiVersions: ["*"], resources: ["jobs"], operations: [UPDATE], scope: Namespaced }
      - { apiGroups: ["jobset.x-k8s.io"], apiVersions: ["*"], resources: ["jobsets"], operations: [UPDATE], scope: Namespaced }
      - { apiGroups: ["ray.io"], apiVersions: ["*"], resources: ["rayjobs"], operations: [UPDATE], scope: Namespaced }
      - { apiGroups: ["ray.io"], apiVersions: ["*"], resources: ["rayclusters"], operations: [UPDATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["pytorchjobs"], operations: [UPDATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["mpijobs"], operations: [UPDATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["tfjobs"], operations: [UPDATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["xgboostjobs"], operations: [UPDATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["paddlejobs"], operations: [UPDATE], scope: Namespaced }
      - { apiGroups: ["kubeflow.org"], apiVersions: ["*"], resources: ["jaxjobs"], operations: [UPDATE], scope: Namespaced }
      - { apiGroups: ["trainer.kubeflow.org"], apiVersions: ["*"], resources: ["trainjobs"], operations: [UPDATE], scope: Namespaced }
      - { apiGroups: ["sparkoperator.k8s.io"], apiVersions: ["*"], resources: ["sparkapplications"], operations: [UPDATE], scope: Namespaced }
      - { apiGroups: ["workload.codeflare.dev"], apiVersions: ["*"], resources: ["appwrappers"], operations: [UPDATE], scope: Namespaced }
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","podgate-system"]
    matchConditions:
      - name: is-parked-or-is-resumed
        expression: |-
          'podgate.dev/parked' in (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}) ||
          (has(oldObject.spec) && [oldObject.spec, has(oldObject.spec.runPolicy) ? oldObject.spec.runPolicy : {}].exists(s, has(s.suspend) && s.suspend == true)) &&
          !(has(object.spec) && [object.spec, has(object.spec.runPolicy) ? object.spec.runPolicy : {}].exists(s, has(s.suspend) && s.suspend == true)) &&
          ((has(object.metadata.annotations) && 'podgate.dev/user' in object.metadata.annotations ? [object.metadata.annotations['podgate.dev/user']] : []) != [] ||
          ([object] + (!(request.kind.group in ['apps', 'batch']) ? [] : [request.kind.kind == 'CronJob' ? object.spec.jobTemplate.spec.template : object.spec.template])).exists(o, has(o.metadata) && has(o.metadata.labels) && ('podgate.dev/queue' in o.metadata.labels)))
---
# Source: podgate/templates/webhooks.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: podgate
  labels:
    app.kubernetes.io/name: podgate
    app.kubernetes.io/instance: "podgate"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/managed-by: Helm
  annotations:
    admissions.enforcer/disabled: "true"
webhooks:
  - name: pods.podgate.dev
    sideEffects: None
    admissionReviewVersions: [v1]
    timeoutSeconds: 10
    clientConfig:
      service:
        name: podgate
        namespace: "podgate-system"
        port: 443
        path: /validate/pods
    failurePolicy: Fail
    rules:
      - { apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced }
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","podgate-system"]
    objectSelector:
      matchExpressions:
        - { key: podgate.dev/queue, operator: Exists }
  - name: guard.podgate.dev
    sideEffects: None
    admissionReviewVersions: [v1]
    timeoutSeconds: 10
    clientConfig:
      service:
        name: podgate
        namespace: "podgate-system"
        port: 443
        path: /validate/pod-updates
    failurePolicy: Fail
    matchConditions:
      - name: could-skip-the-queue
        expression: |-
          request.userInfo.username != 'system:serviceaccount:podgate-system:podgate' && (
          (has(object.metadata.labels) ? object.metadata.labels : {}) != (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) && (
            (has(object.metadata.labels) ? object.metadata.labels : {}).exists(k, k.startsWith('podgate.dev/') && !(k in (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}) && oldObject.metadata.labels[k] == object.metadata.labels[k])) ||
          (has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}).exists(k, k.startsWith('podgate.dev/') && !(k in (has(object.metadata.labels) ? object.metadata.labels : {}))) ||
            has(oldObject.metadata.annotations) && 'podgate.dev/group-by' in oldObject.metadata.annotations && has(oldObject.metadata.labels) &&
            oldObject.metadata.annotations['podgate.dev/group-by'].split(',').map(k, k.trim()).exists(k, k in oldObject.metadata.labels &&
              !(k in (has(object.metadata.labels) ? object.metadata.labels : {}) && oldObject.metadata.labels[k] == object.metadata.labels[k]))) ||
          (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}) && (
            (has(object.metadata.annotations) ? object.metadata.annotations : {}).exists(k, k.startsWith('podgate.dev/') && !(k in (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}) && oldObject.metadata.annotations[k] == object.metadata.annotations[k])) ||
          (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}).exists(k, k.startsWith('podgate.dev/') && !(k in (has(object.metadata.annotations) ? object.metadata.annotations : {})))) ||
          (has(request.subResource) && request.subResource == 'status' ?
            !('system:nodes' in request.userInfo.groups) && !(has(oldObject.spec.schedulingGates) && oldObject.spec.schedulingGates.exists(g, g.name == 'podgate.dev/admission')) && (
              (has(oldObject.status.phase) && oldObject.status.phase in ['Succeeded', 'Failed']) ? !(has(object.status.phase) && object.status.phase in ['Succeeded', 'Failed']) :
              !(has(object.status.phase) && object.status.phase in ['Succeeded', 'Failed']) && (
                (has(oldObject.status.resize) && oldObject.status.resize == 'Infeasible' ||
            has(oldObject.status.conditions) && oldObject.status.conditions.exists(c, has(c.reason) && c.reason == 'Infeasible')) != (has(object.status.resize) && object.status.resize == 'Infeasible' ||
            has(object.status.conditions) && object.status.conditions.exists(c, has(c.reason) && c.reason == 'Infeasible')) ||
                ['resources', 'allocatedResources'].map(k, k in oldObject.status, [dyn(k), oldObject.status[k]]) != ['resources', 'allocatedResources'].map(k, k in object.status, [dyn(k), object.status[k]]) ||
                ((has(oldObject.status.containerStatuses) ? oldObject.status.containerStatuses : []) +
            (has(oldObject.status.initContainerStatuses) ? oldObject.status.initContainerStatuses : []))
            .map(c, has(c.resources), [c.name, c.resources, has(c.allocatedResources) ? c.allocatedResources : c.name]) != ((has(object.status.containerStatuses) ? object.status.containerStatuses : []) +
            (has(object.status.initContainerStatuses) ? object.status.initContainerStatuses : []))
            .map(c, has(c.resources), [c.name, c.resources, has(c.allocatedResources) ? c.allocatedResources : c.name]))) :
            ((has(oldObject.spec.schedulingGates) && oldObject.spec.schedulingGates.exists(g, g.name == 'podgate.dev/admission')) ? !(has(object.spec.schedulingGates) && object.spec.schedulingGates.exists(g, g.name == 'podgate.dev/admission')) :
              has(request.subResource) || (oldObject.spec.containers + (has(oldObject.spec.initContainers) ? oldObject.spec.initContainers : [])).map(c, has(c.resources.requests) ? c.resources.requests : {}) != (object.spec.containers + (has(object.spec.initContainers) ? object.spec.initContainers : [])).map(c, has(c.resources.requests) ? c.resources.requests : {})))
          ) && ![oldObject, object].all(p, !('podgate.dev/queue' in (has(p.metadata.labels) ? p.metadata.labels : {})) ||
            authorizer.group('podgate.dev').resource('queues').name(p.metadata.labels['podgate.dev/queue']).check('release').allowed())
    rules:
      - { apiGroups: [""], apiVersions: [v1], resources: [pods, pods/status, pods/resize], operations: [UPDATE] }
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","podgate-system"]
    objectSelector:
      matchExpressions:
        - { key: podgate.dev/queue, operator: Exists }
  - name: bindings.podgate.dev
    sideEffects: None
    admissionReviewVersions: [v1]
    timeoutSeconds: 10
    clientConfig:
      service:
        name: podgate
        namespace: "podgate-system"
        port: 443
        path: /validate/bindings
    failurePolicy: Fail
    matchConditions:
      - name: sets-a-podgate-key
        expression: |-
          [(has(object.metadata.labels) ? object.metadata.labels : {}), (has(object.metadata.annotations) ? object.metadata.annotations : {})]
            .exists(keys, keys.exists(k, k.startsWith('podgate.dev/')))
    rules:
      - { apiGroups: [""], apiVersions: [v1], resources: [bindings, pods/binding], operations: [CREATE] }
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","podgate-system"]
  # A Scale has no labels to select by, so this sees unmanaged workloads too, and fails open.
  - name: scale.podgate.dev
    sideEffects: None
    admissionReviewVersions: [v1]
    timeoutSeconds: 2
    clientConfig:
      service:
        name: podgate
        namespace: "podgate-system"
        port: 443
        path: /validate/scale
    failurePolicy: Ignore
    matchConditions:
      - name: could-leave-a-gang-short
        expression: |-
          has(object.spec.replicas) && (!has(oldObject.spec.replicas) || object.spec.replicas < oldObject.spec.replicas)
    rules:
      - { apiGroups: [apps], apiVersions: [v1], resources: [statefulsets/scale], operations: [UPDATE] }
      - { apiGroups: [kubeflow.org], apiVersions: [v1], resources: [pytorchjobs/scale], operations: [UPDATE] }
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","podgate-system"]
  - name: policy.podgate.dev
    sideEffects: None
    admissionReviewVersions: [v1]
    timeoutSeconds: 10
    clientConfig:
      service:
        name: podgate
        namespace: "podgate-system"
        port: 443
        path: /validate/policy
    # The policy must stay editable while podgate is down. If a bad one gets in, the last good one stays in force.
    failurePolicy: Ignore
    rules:
      - { apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE], scope: Namespaced }
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: "podgate-system"
    objectSelector:
      matchExpressions:
        - { key: podgate.dev/status, operator: DoesNotExist }
