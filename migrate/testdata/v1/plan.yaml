# Written by karpenter-migrate. To change it, change the config and plan again: an edited plan is refused.
apiVersion: karpenter-migrate/v1
kind: Plan
digest: sha256:718f792539003c660b5c94533e8ef91c947830b2c5c68ec07905b7cad9463a42
cluster:
  name: sweep
  account: "111122223333"
  region: us-east-1
  arn: arn:aws:eks:us-east-1:111122223333:cluster/sweep
  version: "1.34"
settings:
  strategy: taint
  protection: balanced
  pace:
    batchNodes: 5
    soak: 1s
    timeout: 10m0s
    jobTimeout: 1h0m0s
    placeholderImage: registry.k8s.io/pause:3.10
karpenter:
  version: 1.14.1
  installed: true
autoscaler:
  deployment: Deployment/kube-system/cluster-autoscaler
  container: aws-cluster-autoscaler
  replicas: 1
  flags:
  - --cloud-provider=aws
  - --logtostderr=true
  - --namespace=kube-system
  - --node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/sweep
  - --stderrthreshold=info
  - --v=4
  ledger:
  - setting: --cloud-provider
    value: aws
    fate: no-equivalent
    note: it concerns only how Cluster Autoscaler itself runs
  - setting: --logtostderr
    value: "true"
    fate: no-equivalent
    note: it concerns only how Cluster Autoscaler itself runs
  - setting: --namespace
    value: kube-system
    fate: no-equivalent
    note: it concerns only how Cluster Autoscaler itself runs
  - setting: --node-group-auto-discovery
    value: asg:tag=k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/sweep
    fate: converted
    target: one NodePool for each group
  - setting: --stderrthreshold
    value: info
    fate: no-equivalent
    note: it concerns only how Cluster Autoscaler itself runs
  - setting: --v
    value: "4"
    fate: no-equivalent
    note: it concerns only how Cluster Autoscaler itself runs
groups:
- name: managed
  managed: true
  role: migrated
  verdict: ready
  pools:
  - managed
  floor: 1
  nodes: 2
  assumed:
    capacityType: on-demand
    instanceTypes: m6i.large
    labels: none
    maxSize: "6"
    minSize: "2"
    release: 1.34.2-20251120
    subnets: subnet-05a14981736933970
    taints: none
  ledger:
  - setting: nodegroup.InstanceTypes
    value: m6i.large
    fate: converted
    target: spec.template.spec.requirements
  - setting: nodegroup.AmiType, ReleaseVersion
    value: AL2023_x86_64_STANDARD 1.34.2-20251120
    fate: converted
    target: spec.amiSelectorTerms
    result: al2023@v20251120
  - setting: nodegroup.CapacityType
    value: on-demand
    fate: converted
    target: spec.template.spec.requirements
  - setting: nodegroup.ScalingConfig.MinSize
    value: "2"
    fate: no-equivalent
    note: The group never shrinks below 2. A NodePool has no minimum, and shrinks to what its pods need.
    code: minimum-size
  - setting: nodegroup.ScalingConfig.MaxSize
    value: "6"
    fate: converted
    target: spec.limits
    result: cpu 12, memory 48Gi
  - setting: nodegroup.NodeRole
    value: arn:aws:iam::111122223333:role/sweep-node
    fate: converted
    target: spec.role
    result: sweep-node
  - setting: nodegroup.Subnets
    value: subnet-05a14981736933970
    fate: converted
    target: spec.subnetSelectorTerms
  - setting: zones
    value: us-east-1a
    fate: converted
    target: spec.template.spec.requirements
  - setting: cluster security group
    value: sg-058457342aba37212
    fate: converted
    target: spec.securityGroupSelectorTerms
  - setting: nodegroup.DiskSize
    value: /dev/xvda DeleteOnTermination=true VolumeSize=20 VolumeType=gp3
    fate: converted
    target: spec.blockDeviceMappings
  - setting: metadata options
    value: endpoint enabled, IPv6 disabled, tokens required, hop limit 1
    fate: converted
    target: spec.metadataOptions
  - setting: max pods of live nodes
    value: m6i.large 29
    fate: converted
    target: spec.kubelet.maxPods
    result: unset
    note: Karpenter works out the same.
  - setting: nodegroup.UpdateConfig
    value: MaxUnavailable=1
    fate: no-equivalent
    note: The pool's Drifted budget paces updates instead.
- name: own
  managed: false
  role: migrated
  verdict: ready
  pools:
  - own
  nodes: 1
  assumed:
    capacityType: on-demand
    instanceTypes: m6i.large
    labels: none
    launchTemplate: lt-00aaad6f3e6acc933
    launchTemplateVersion: "1"
    maxSize: "4"
    minSize: "1"
    subnets: subnet-05a14981736933970
    taints: none
  ledger:
  - setting: asg.LaunchTemplate
    value: lt-00aaad6f3e6acc933 version 1
    fate: converted
    target: EC2NodeClass
  - setting: amiFamily
    fate: converted
    target: EC2NodeClass.amiFamily
    result: AL2023
    note: inferred from the user data
  - setting: userData (part 1)
    value: spec.cluster.name
    fate: converted
    target: EC2NodeClass.amiFamily
    note: Karpenter writes this itself
  - setting: userData (part 1)
    value: spec.cluster.apiServerEndpoint
    fate: converted
    target: EC2NodeClass.amiFamily
    note: Karpenter writes this itself
  - setting: userData (part 1)
    value: spec.cluster.certificateAuthority
    fate: converted
    target: EC2NodeClass.amiFamily
    note: Karpenter writes this itself
  - setting: userData (part 1)
    value: spec.cluster.cidr
    fate: converted
    target: EC2NodeClass.amiFamily
    note: Karpenter writes this itself
  - setting: userData (part 1)
    value: 'maxPods: 29'
    fate: converted
    target: EC2NodeClass.kubelet.maxPods
  - setting: userData (part 1)
    value: 'clusterDNS: 172.20.0.10'
    fate: converted
    target: EC2NodeClass.kubelet.clusterDNS
  - setting: asg.MixedInstancesPolicy.LaunchTemplate.Overrides
    value: m6i.large
    fate: converted
    target: spec.template.spec.requirements
  - setting: launchTemplate.ImageId
    value: ami-02596ce9d0dfc3bba
    fate: converted
    target: spec.amiSelectorTerms
  - setting: asg.MixedInstancesPolicy.InstancesDistribution
    value: on-demand
    fate: converted
    target: spec.template.spec.requirements
  - setting: asg.MinSize
    value: "1"
    fate: no-equivalent
    note: The group never shrinks below 1. A NodePool has no minimum, and shrinks to what its pods need.
    code: minimum-size
  - setting: asg.MaxSize
    value: "4"
    fate: converted
    target: spec.limits
    result: cpu 8, memory 32Gi
  - setting: launchTemplate.IamInstanceProfile
    value: sweep-node
    fate: converted
    target: spec.role
  - setting: asg.VPCZoneIdentifier
    value: subnet-05a14981736933970
    fate: converted
    target: spec.subnetSelectorTerms
  - setting: zones
    value: us-east-1a
    fate: converted
    target: spec.template.spec.requirements
  - setting: launchTemplate.NetworkInterfaces.Groups
    value: sg-058457342aba37212
    fate: converted
    target: spec.securityGroupSelectorTerms
  - setting: launchTemplate.BlockDeviceMappings
    value: /dev/xvda DeleteOnTermination=true VolumeSize=20 VolumeType=gp3
    fate: converted
    target: spec.blockDeviceMappings
  - setting: launchTemplate.MetadataOptions
    value: endpoint enabled, IPv6 disabled, tokens required, hop limit 2
    fate: converted
    target: spec.metadataOptions
  - setting: asg.Tags
    value: kubernetes.io/cluster/sweep
    fate: no-equivalent
    note: Karpenter sets these itself, and rejects them in a class.
  - setting: asg.Tags
    value: k8s.io/cluster-autoscaler/enabled, k8s.io/cluster-autoscaler/sweep
    fate: no-equivalent
    note: Only Cluster Autoscaler reads these.
  - setting: asg.DefaultCooldown
    value: "300"
    fate: no-equivalent
    note: Karpenter decides when nodes come and go.
  - setting: asg.HealthCheckType
    value: EC2
    fate: no-equivalent
    note: Karpenter runs no Auto Scaling health checks.
  - setting: asg.HealthCheckGracePeriod
    value: "15"
    fate: no-equivalent
    note: Karpenter runs no Auto Scaling health checks.
  - setting: asg.MixedInstancesPolicy.InstancesDistribution.OnDemandAllocationStrategy
    value: prioritized
    fate: no-equivalent
    note: Karpenter launches the cheapest type that fits.
  - setting: asg.MixedInstancesPolicy.InstancesDistribution.SpotAllocationStrategy
    value: price-capacity-optimized
    fate: no-equivalent
    note: Karpenter always uses price-capacity-optimized.
  - setting: asg.TerminationPolicies
    value: Default
    fate: no-equivalent
    note: Karpenter decides when nodes come and go.
- name: system
  managed: true
  role: kept-fixed
  verdict: ready
  nodes: 2
  assumed:
    capacityType: on-demand
    instanceTypes: m6i.large
    labels: role=system
    maxSize: "4"
    minSize: "2"
    release: 1.34.2-20251120
    subnets: subnet-0399533a908a48af1,subnet-05a14981736933970,subnet-0792b1fadaf215908
    taints: CriticalAddonsOnly=true:NoSchedule
workloads:
- name: Deployment/default/admin
  replicas: 1
  move: surge
  groups:
  - own
  restartsIn:
  - drain
- name: DaemonSet/default/logs
  replicas: 3
  move: stay
  groups:
  - managed
  - own
  restartsIn:
  - coexist
  - finalize
- name: StatefulSet/default/queue
  replicas: 2
  move: evict
  groups:
  - managed
  restartsIn:
  - drain
- name: CronJob/default/report
  replicas: 0
  move: wait
- name: Deployment/default/web
  replicas: 2
  move: shift
  groups:
  - managed
  restartsIn:
  - shift-1
  - finalize
- name: DaemonSet/kube-system/aws-node
  replicas: 5
  move: stay
  groups:
  - managed
  - own
  - system
- name: Deployment/kube-system/cluster-autoscaler
  replicas: 1
  move: stay
  groups:
  - system
  owner: Helm (cluster-autoscaler)
- name: Deployment/kube-system/coredns
  replicas: 2
  move: stay
  groups:
  - system
- name: Deployment/kube-system/karpenter
  replicas: 2
  move: stay
  groups:
  - system
  owner: Helm (karpenter)
findings:
- code: single-replica
  severity: warning
  subject: Deployment/default/admin
  message: It has one replica, and will be down for a while each time Karpenter consolidates or replaces its node.
  fix: 'Run two replicas with a PDB. Or annotate the pods karpenter.sh/do-not-disrupt: "true", which keeps their node, or accept the short outages.'
- code: pdb-looser-than-autoscaler
  severity: warning
  subject: Deployment/default/web
  message: Cluster Autoscaler never evicts its pods. The new PDB web lets Karpenter evict them one at a time.
  fix: 'If the pods must not be evicted at all, set protection: strict in the config.'
- code: replicas-not-spread
  severity: warning
  subject: Deployment/default/web
  message: Nothing keeps its 2 replicas apart, so Karpenter may pack them all onto one node. Today losing one node takes up to 50% of them, and losing us-east-1a takes 100%. Its pools have no other zone.
  fix: Add topologySpreadConstraints over topology.kubernetes.io/zone and kubernetes.io/hostname, with a selector for its own pods.
- code: pdb-missing
  severity: warning
  subject: StatefulSet/default/queue
  message: No PDB covers its 2 replicas. The migration moves them gradually, but afterwards Karpenter may evict all of them at once.
  fix: |-
    Add a PDB to its manifests. This prints one:
    kubectl create pdb queue -n default --selector 'app.kubernetes.io/name=queue' --max-unavailable 1 --dry-run=client -o yaml
- code: replicas-not-spread
  severity: warning
  subject: StatefulSet/default/queue
  message: Nothing keeps its 2 replicas apart, so Karpenter may pack them all onto one node. Today losing one node takes up to 50% of them, and losing us-east-1a takes 100%. Its pools have no other zone.
  fix: Add topologySpreadConstraints over topology.kubernetes.io/zone and kubernetes.io/hostname, with a selector for its own pods.
- code: do-not-disrupt-added
  severity: info
  subject: CronJob/default/report
  message: It gets karpenter.sh/do-not-disrupt in protect, which restarts nothing. Karpenter will not consolidate or replace a node while one of its pods is there.
  fix: Add the annotation to the workload's source too, so that the next deploy keeps it.
- code: minimum-size
  severity: info
  subject: NodeGroup/managed
  message: The group never shrinks below 2. A NodePool has no minimum, and shrinks to what its pods need.
  fix: If the minimum was headroom, hold it with low-priority placeholder pods. If it spread replicas, give them a topology spread constraint.
- code: minimum-size
  severity: info
  subject: NodeGroup/own
  message: The group never shrinks below 1. A NodePool has no minimum, and shrinks to what its pods need.
  fix: If the minimum was headroom, hold it with low-priority placeholder pods. If it spread replicas, give them a topology spread constraint.
- code: group-kept-fixed
  severity: info
  subject: NodeGroup/system
  message: It stays unconverted because it is tainted CriticalAddonsOnly. After cutover nothing resizes it.
  fix: 'Leave it room to spare. Or set its keep in the config: autoscaled to leave it with Cluster Autoscaler, false to convert it.'
- code: upgrade-may-revert-patches
  severity: info
  subject: cluster
  message: 'The plan patches objects that an upgrade by these tools would put back: Helm (Deployment/kube-system/cluster-autoscaler).'
  fix: Hold their upgrades until finalize, and copy any do-not-disrupt annotation into their values.
forecast:
  priceSource: Karpenter's built-in table of us-east-1 on-demand prices, for spot nodes too
  today:
    nodes: 5
    hourlyUSD: 0.48
  likeForLike:
    nodes: 5
    hourlyUSD: 0.48
  consolidated:
    nodes: 5
    hourlyUSD: 0.48
  peakSurge:
    nodes: 2
    hourlyUSD: 0.192
  peakPhase: coexist
  groups:
  - name: managed
    today:
      nodes: 2
      hourlyUSD: 0.192
    likeForLike:
      nodes: 2
      hourlyUSD: 0.192
    consolidated:
      nodes: 2
      hourlyUSD: 0.192
  - name: own
    today:
      nodes: 1
      hourlyUSD: 0.096
    likeForLike:
      nodes: 1
      hourlyUSD: 0.096
    consolidated:
      nodes: 1
      hourlyUSD: 0.096
  - name: system
    today:
      nodes: 2
      hourlyUSD: 0.192
    likeForLike:
      nodes: 2
      hourlyUSD: 0.192
    consolidated:
      nodes: 2
      hourlyUSD: 0.192
  phases:
  - name: protect
    restarts: 0
    minutes: 1
  - name: coexist
    restarts: 3
    minutes: 6
  - name: shift-1
    restarts: 2
    minutes: 5
  - name: cutover
    restarts: 0
    minutes: 1
  - name: drain
    restarts: 3
    minutes: 8
  - name: finalize
    restarts: 5
    minutes: 6
  - name: retire
    restarts: 0
    minutes: 11
  notes:
  - The counts include the nodes that drained groups keep.
phases:
- name: protect
  summary: Replace safe-to-evict with protection that Karpenter honours. Nothing restarts.
  steps:
  - kind: apply-objects
    summary: Create 1 PodDisruptionBudget
    undo: Delete them
    objects:
    - apiVersion: policy/v1
      kind: PodDisruptionBudget
      metadata:
        labels:
          app.kubernetes.io/managed-by: karpenter-migrate
        name: web
        namespace: default
      spec:
        maxUnavailable: 1
        selector:
          matchLabels:
            app.kubernetes.io/name: web
        unhealthyPodEvictionPolicy: AlwaysAllow
  - kind: annotate-templates
    summary: Add do-not-disrupt to 1 pod template
    undo: Remove the annotation
    workloads:
    - CronJob/default/report
  gate: Every new PDB reports a status.
  undo: Delete the new PDBs and remove the annotations.
- name: coexist
  summary: Create the pools beside the groups, tainted karpenter.sh/migrated, and prove that they launch nodes. No workload moves.
  steps:
  - kind: apply-objects
    summary: Create 2 EC2NodeClasses and 2 NodePools
    undo: Delete the pools, then the classes
    objects:
    - apiVersion: karpenter.k8s.aws/v1
      kind: EC2NodeClass
      metadata:
        labels:
          app.kubernetes.io/managed-by: karpenter-migrate
        name: managed
      spec:
        amiSelectorTerms:
        - alias: al2023@v20251120
        blockDeviceMappings:
        - deviceName: /dev/xvda
          ebs:
            deleteOnTermination: true
            volumeSize: 20Gi
            volumeType: gp3
        metadataOptions:
          httpEndpoint: enabled
          httpProtocolIPv6: disabled
          httpPutResponseHopLimit: 1
          httpTokens: required
        role: sweep-node
        securityGroupSelectorTerms:
        - id: sg-058457342aba37212
        subnetSelectorTerms:
        - id: subnet-05a14981736933970
    - apiVersion: karpenter.k8s.aws/v1
      kind: EC2NodeClass
      metadata:
        labels:
          app.kubernetes.io/managed-by: karpenter-migrate
        name: own
      spec:
        amiFamily: AL2023
        amiSelectorTerms:
        - id: ami-02596ce9d0dfc3bba
        blockDeviceMappings:
        - deviceName: /dev/xvda
          ebs:
            deleteOnTermination: true
            volumeSize: 20Gi
            volumeType: gp3
        kubelet:
          clusterDNS:
          - 172.20.0.10
          maxPods: 29
        metadataOptions:
          httpEndpoint: enabled
          httpProtocolIPv6: disabled
          httpPutResponseHopLimit: 2
          httpTokens: required
        role: sweep-node
        securityGroupSelectorTerms:
        - id: sg-058457342aba37212
        subnetSelectorTerms:
        - id: subnet-05a14981736933970
    - apiVersion: karpenter.sh/v1
      kind: NodePool
      metadata:
        labels:
          app.kubernetes.io/managed-by: karpenter-migrate
        name: managed
      spec:
        disruption:
          budgets:
          - nodes: "10"
            reasons:
            - Empty
          - nodes: "1"
            reasons:
            - Underutilized
            - Drifted
          - nodes: "0"
            reasons:
            - Drifted
          consolidateAfter: 5m
          consolidationPolicy: WhenEmpty
        limits:
          cpu: "28"
          memory: 112Gi
        template:
          spec:
            expireAfter: Never
            nodeClassRef:
              group: karpenter.k8s.aws
              kind: EC2NodeClass
              name: managed
            requirements:
            - key: kubernetes.io/os
              operator: In
              values:
              - linux
            - key: kubernetes.io/arch
              operator: In
              values:
              - amd64
            - key: node.kubernetes.io/instance-type
              operator: In
              values:
              - m6i.large
            - key: karpenter.sh/capacity-type
              operator: In
              values:
              - on-demand
            - key: topology.kubernetes.io/zone
              operator: In
              values:
              - us-east-1a
            taints:
            - effect: NoSchedule
              key: karpenter.sh/migrated
    - apiVersion: karpenter.sh/v1
      kind: NodePool
      metadata:
        labels:
          app.kubernetes.io/managed-by: karpenter-migrate
        name: own
      spec:
        disruption:
          budgets:
          - nodes: "10"
            reasons:
            - Empty
          - nodes: "1"
            reasons:
            - Underutilized
            - Drifted
          - nodes: "0"
            reasons:
            - Drifted
          consolidateAfter: 5m
          consolidationPolicy: WhenEmpty
        limits:
          cpu: "20"
          memory: 80Gi
        template:
          spec:
            expireAfter: Never
            nodeClassRef:
              group: karpenter.k8s.aws
              kind: EC2NodeClass
              name: own
            requirements:
            - key: kubernetes.io/os
              operator: In
              values:
              - linux
            - key: kubernetes.io/arch
              operator: In
              values:
              - amd64
            - key: node.kubernetes.io/instance-type
              operator: In
              values:
              - m6i.large
            - key: karpenter.sh/capacity-type
              operator: In
              values:
              - on-demand
            - key: topology.kubernetes.io/zone
              operator: In
              values:
              - us-east-1a
            taints:
            - effect: NoSchedule
              key: karpenter.sh/migrated
  - kind: tolerate-daemonsets
    summary: Let 1 DaemonSet tolerate the migration taint
    undo: Remove the toleration, once the tainted nodes are gone
    workloads:
    - DaemonSet/default/logs
  - kind: probe-pools
    summary: Launch and remove a probe node for 2 pools
    undo: Remove any probe that is left
    pools:
    - managed
    - own
  gate: Every class and pool is Ready, and a probe node of each pool in use has come up with its DaemonSets.
  undo: Delete the pools and classes, and then remove any toleration from DaemonSets.
- name: shift-1
  summary: Bring up nodes in every zone that the wave uses, then roll 1 workload onto them.
  steps:
  - kind: shift-workloads
    summary: Give 1 workload the toleration and a required affinity to Karpenter's nodes
    undo: Remove the toleration and the affinity
    workloads:
    - Deployment/default/web
  gate: Each workload is rolled out on Karpenter's nodes with its hard spread intact, and stays healthy for 1s.
  undo: Make room in the groups, then remove the patches, which rolls the workloads back.
- name: cutover
  summary: Hand scaling over to Karpenter. No workload moves.
  steps:
  - kind: apply-objects
    summary: Remove the migration taint from 2 NodePools
    undo: Taint the pools again
    objects:
    - apiVersion: karpenter.sh/v1
      kind: NodePool
      metadata:
        labels:
          app.kubernetes.io/managed-by: karpenter-migrate
        name: managed
      spec:
        disruption:
          budgets:
          - nodes: "10"
            reasons:
            - Empty
          - nodes: "1"
            reasons:
            - Underutilized
            - Drifted
          - nodes: "0"
            reasons:
            - Drifted
          consolidateAfter: 5m
          consolidationPolicy: WhenEmpty
        limits:
          cpu: "28"
          memory: 112Gi
        template:
          spec:
            expireAfter: Never
            nodeClassRef:
              group: karpenter.k8s.aws
              kind: EC2NodeClass
              name: managed
            requirements:
            - key: kubernetes.io/os
              operator: In
              values:
              - linux
            - key: kubernetes.io/arch
              operator: In
              values:
              - amd64
            - key: node.kubernetes.io/instance-type
              operator: In
              values:
              - m6i.large
            - key: karpenter.sh/capacity-type
              operator: In
              values:
              - on-demand
            - key: topology.kubernetes.io/zone
              operator: In
              values:
              - us-east-1a
    - apiVersion: karpenter.sh/v1
      kind: NodePool
      metadata:
        labels:
          app.kubernetes.io/managed-by: karpenter-migrate
        name: own
      spec:
        disruption:
          budgets:
          - nodes: "10"
            reasons:
            - Empty
          - nodes: "1"
            reasons:
            - Underutilized
            - Drifted
          - nodes: "0"
            reasons:
            - Drifted
          consolidateAfter: 5m
          consolidationPolicy: WhenEmpty
        limits:
          cpu: "20"
          memory: 80Gi
        template:
          spec:
            expireAfter: Never
            nodeClassRef:
              group: karpenter.k8s.aws
              kind: EC2NodeClass
              name: own
            requirements:
            - key: kubernetes.io/os
              operator: In
              values:
              - linux
            - key: kubernetes.io/arch
              operator: In
              values:
              - amd64
            - key: node.kubernetes.io/instance-type
              operator: In
              values:
              - m6i.large
            - key: karpenter.sh/capacity-type
              operator: In
              values:
              - on-demand
            - key: topology.kubernetes.io/zone
              operator: In
              values:
              - us-east-1a
  - kind: stop-autoscaler
    summary: Scale Deployment/kube-system/cluster-autoscaler to zero, and clear the taints that it left
    undo: Restore its replicas
  gate: Cluster Autoscaler's pods are gone.
  undo: Restore Cluster Autoscaler, then close the pools again.
- name: drain
  summary: 'Empty the groups one by one: capacity first, then eviction, then the empty instances.'
  steps:
  - kind: cordon-groups
    summary: Cordon the nodes of 2 groups
    undo: Uncordon them
    groups:
    - managed
    - own
  - kind: drain-groups
    summary: Drain managed down to 1 node
    undo: Restore the group's sizes, and wait for its nodes
    groups:
    - managed
  - kind: drain-groups
    summary: Drain own until it is empty
    undo: Restore the group's sizes, and wait for its nodes
    groups:
    - own
  gate: Every group is at its floor, and nothing that ran is Pending.
  undo: Regrow the groups for today's pods and uncordon them, then drain Karpenter's nodes.
- name: finalize
  summary: Remove what only the migration needed, and let Karpenter consolidate.
  steps:
  - kind: unshift-workloads
    summary: Remove the toleration and affinity from 1 workload
    undo: 'Nothing: they are as they began'
    workloads:
    - Deployment/default/web
  - kind: remove-tainted-nodes
    summary: Empty and delete the nodes that carry the migration taint
    undo: 'Nothing: Karpenter launches nodes as they are needed'
  - kind: untolerate-daemonsets
    summary: Remove the toleration from 1 DaemonSet
    undo: 'Nothing: they are as they began'
    workloads:
    - DaemonSet/default/logs
  - kind: apply-objects
    summary: Set the lasting limits and disruption settings of 2 NodePools
    undo: Restore the migration's limits, and stop disruption
    objects:
    - apiVersion: karpenter.sh/v1
      kind: NodePool
      metadata:
        labels:
          app.kubernetes.io/managed-by: karpenter-migrate
        name: managed
      spec:
        disruption:
          budgets:
          - nodes: "10"
            reasons:
            - Empty
          - nodes: "1"
            reasons:
            - Underutilized
            - Drifted
          consolidateAfter: 10m
          consolidationPolicy: WhenEmptyOrUnderutilized
        limits:
          cpu: "12"
          memory: 48Gi
        template:
          spec:
            expireAfter: Never
            nodeClassRef:
              group: karpenter.k8s.aws
              kind: EC2NodeClass
              name: managed
            requirements:
            - key: kubernetes.io/os
              operator: In
              values:
              - linux
            - key: kubernetes.io/arch
              operator: In
              values:
              - amd64
            - key: node.kubernetes.io/instance-type
              operator: In
              values:
              - m6i.large
            - key: karpenter.sh/capacity-type
              operator: In
              values:
              - on-demand
            - key: topology.kubernetes.io/zone
              operator: In
              values:
              - us-east-1a
    - apiVersion: karpenter.sh/v1
      kind: NodePool
      metadata:
        labels:
          app.kubernetes.io/managed-by: karpenter-migrate
        name: own
      spec:
        disruption:
          budgets:
          - nodes: "10"
            reasons:
            - Empty
          - nodes: "1"
            reasons:
            - Underutilized
            - Drifted
          consolidateAfter: 10m
          consolidationPolicy: WhenEmptyOrUnderutilized
        limits:
          cpu: "8"
          memory: 32Gi
        template:
          spec:
            expireAfter: Never
            nodeClassRef:
              group: karpenter.k8s.aws
              kind: EC2NodeClass
              name: own
            requirements:
            - key: kubernetes.io/os
              operator: In
              values:
              - linux
            - key: kubernetes.io/arch
              operator: In
              values:
              - amd64
            - key: node.kubernetes.io/instance-type
              operator: In
              values:
              - m6i.large
            - key: karpenter.sh/capacity-type
              operator: In
              values:
              - on-demand
            - key: topology.kubernetes.io/zone
              operator: In
              values:
              - us-east-1a
  gate: No migration taint or toleration is left.
  undo: Stop the pools' disruption, so that no pod moves while the groups come back.
- name: retire
  summary: Delete the way back. It runs only when named.
  steps:
  - kind: delete-groups
    summary: Delete 2 emptied groups
    undo: None
    groups:
    - managed
    - own
  - kind: delete-autoscaler
    summary: Delete Deployment/kube-system/cluster-autoscaler
    undo: None
  gate: What it deletes is gone.
  undo: 'None: this phase cannot be undone.'
