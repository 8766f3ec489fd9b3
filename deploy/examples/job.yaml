# Six pods of 2 CPUs, created at once. In a queue of 4 CPUs they run two at a time.
apiVersion: batch/v1
kind: Job
metadata:
  generateName: render-
  labels:
    podgate.dev/queue: batch
spec:
  parallelism: 6
  completions: 6
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "5"]
          resources:
            requests: { cpu: 2 }
