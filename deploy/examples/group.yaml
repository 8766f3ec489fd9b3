# Three pods that start together or not at all. podgate takes the group's size from the Job.
apiVersion: batch/v1
kind: Job
metadata:
  generateName: train-
  labels:
    podgate.dev/queue: batch
  annotations:
    podgate.dev/gang: "true"
spec:
  parallelism: 3
  completions: 3
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "5"]
          resources:
            requests: { cpu: 1 }
