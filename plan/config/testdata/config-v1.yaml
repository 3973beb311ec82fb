# Every key of the first release. Never edit this file: every later release must open it.
apiVersion: karpenter-migrate/v1
kind: Config
karpenterVersion: 1.10
strategy: taint
protection: pdb-only
groups:
  system: {keep: true}
  gpu: {keep: autoscaled}
  general: &general
    keep: false
    standby: 1
    role: karpenter-node
    amiFamily: AL2023
    ami: al2023@v20250915
    instanceTypes: [m6i.large]
    maxPods: 58
    userData: |
      #!/bin/sh
      echo ready
  batch:
    <<: *general
    role: null
    instanceProfile: batch
    userData: ""
improve: {mergeGroups: true, widenInstanceTypes: true, onDemandFallback: true}
waves:
- namespaces: [staging]
  workloads: [Deployment/shop/*]
  selector:
    matchLabels: {canary: true}
    matchExpressions: [{key: tier, operator: In, values: [1]}]
consent:
- {allow: downtime, subject: StatefulSet/ci/jenkins}
waive:
- {code: read-failed, subject: cluster, reason: The role may not list webhooks.}
pace: {batchNodes: 2, soak: 0s, timeout: 20m, jobTimeout: 3h, placeholderImage: images.example.com/pause:3.10}
