# One pool for all builds. Under load, merges get three CPUs for each one that pull requests get.
# No build is ever evicted: the shares even out as builds end.
version: 1
queues:
  ci:
    namespaces: ["ci-*"]
    quota: { cpu: 32, memory: 128Gi }
  merges:
    parent: ci
    namespaces: [ci-main]
    weight: 3
  pull-requests:
    parent: ci
    namespaces: ["*"]
    borrowLimit: { cpu: 24 }
