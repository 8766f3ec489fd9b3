# One queue. A pod with a higher podgate.dev/priority evicts work that has had five minutes to run.
version: 1
queues:
  batch:
    namespaces: ["*"]
    quota: { cpu: 16, memory: 64Gi, nvidia.com/gpu: 2 }
    preemption: { lowerPriority: true, minRuntime: 5m }
