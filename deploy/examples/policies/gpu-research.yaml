# Two teams lend each other idle GPUs and take them back on demand. Scavenger work runs on what is left.
version: 1
flavors:
  h100:
    nodeLabels: { example.com/gpu: h100 }
    tolerations: [{ key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }]
  l4:
    nodeLabels: { example.com/gpu: l4 }
    tolerations: [{ key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }]
queues:
  research: {}
  vision:
    parent: research
    namespaces: [vision]
    flavors:
      - { name: h100, quota: { nvidia.com/gpu: 8 } }
      - { name: l4, quota: { nvidia.com/gpu: 4 } }
    preemption: { reclaim: true, minRuntime: 10m }
  speech:
    parent: research
    namespaces: [speech]
    flavors:
      # Two stay free for the team's notebooks.
      - { name: h100, quota: { nvidia.com/gpu: 8 }, lendLimit: { nvidia.com/gpu: 6 } }
      - { name: l4, quota: { nvidia.com/gpu: 4 } }
    preemption: { reclaim: true, minRuntime: 10m }
  scavenger:
    parent: research
    namespaces: ["*"]
    flavors:
      - { name: l4, quota: { nvidia.com/gpu: 0 } }
