# Three pods that start together or not at all. They share an owner, so a size is all that they need.
apiVersion: batch/v1
kind: Job
metadata:
  generateName: train-
spec:
  parallelism: 3
  completions: 3
  template:
    metadata:
      labels:
        podgate.dev/queue: batch
      annotations:
        podgate.dev/group-size: "3"
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "5"]
          resources:
            requests: { cpu: 1 }
