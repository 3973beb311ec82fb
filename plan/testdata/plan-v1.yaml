# Written by karpenter-migrate. To change it, change the config and plan again: an edited plan is refused.
apiVersion: karpenter-migrate/v1
kind: Plan
digest: sha256:d769f950c8e0e51d2be4f45615549f2133f5dd21353e1ddfbd0724bc1a31e1a6
cluster:
  name: legacy
  account: "111122223333"
  region: us-east-1
  arn: arn:aws:eks:us-east-1:111122223333:cluster/legacy
  version: "1.32"
settings:
  strategy: taint
  protection: balanced
  pace:
    batchNodes: 5
    soak: 30s
    timeout: 10m0s
    jobTimeout: 1h0m0s
    placeholderImage: registry.k8s.io/pause:3.10
  consent:
  - allow: downtime
    subject: StatefulSet/apps/jenkins
karpenter:
  version: "1.14"
  installed: false
  install:
    hosts:
    - group: legacy-edge
      nodes: 2
      label: role
      value: edge
    nodeRoles:
    - arn:aws:iam::111122223333:role/legacy-node
autoscaler:
  deployment: Deployment/kube-system/cluster-autoscaler
  container: aws-cluster-autoscaler
  replicas: 1
  flags:
  - --balance-similar-node-groups=true
  - --cloud-provider=aws
  - --cores-total=0:200
  - --expander=random
  - --expendable-pods-priority-cutoff=0
  - --ignore-taint=node.cilium.io/agent-not-ready
  - --logtostderr=true
  - --max-empty-bulk-delete=5
  - --max-graceful-termination-sec=60
  - --namespace=kube-system
  - --node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/legacy
  - --nodes=1:8:legacy-batch-BatchNodeGroup-spot-and-on-demand-mixed-instances-1QX7Z4K2M9ABC
  - --scale-down-utilization-threshold=0.3
  - --stderrthreshold=info
  - --v=4
  narrowTo:
  - 2:2:legacy-edge
  command:
  - ./cluster-autoscaler
  - --cloud-provider=aws
  - --namespace=kube-system
  - --node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/legacy
  - --logtostderr=true
  - --stderrthreshold=info
  - --v=4
  - --nodes=1:8:legacy-batch-BatchNodeGroup-spot-and-on-demand-mixed-instances-1QX7Z4K2M9ABC
  - --expander
  - random
  - --balance-similar-node-groups
  - --scale-down-utilization-threshold=0.3
  - --max-graceful-termination-sec=60
  - --max-empty-bulk-delete=5
  - --cores-total=0:200
  - --ignore-taint=node.cilium.io/agent-not-ready
  - --expendable-pods-priority-cutoff=0
  ledger:
  - setting: --balance-similar-node-groups
    value: "true"
    fate: no-equivalent
    note: '--balance-similar-node-groups=true has no equivalent: Karpenter does not balance nodes over groups or zones; only topology spread constraints on pods do.'
    code: autoscaler-setting-no-equivalent
  - setting: --cloud-provider
    value: aws
    fate: no-equivalent
    note: it concerns only how Cluster Autoscaler itself runs
  - setting: --cores-total
    value: 0:200
    fate: approximated
    target: spec.limits
    note: it capped the whole cluster, whereas limits cap each pool
  - setting: --expander
    value: random
    fate: approximated
    note: Karpenter launches the cheapest instance type that fits
  - setting: --expendable-pods-priority-cutoff
    value: "0"
    fate: no-equivalent
    note: '--expendable-pods-priority-cutoff=0 has no equivalent: Karpenter launches nodes for pending pods of every priority.'
    code: autoscaler-setting-no-equivalent
  - setting: --ignore-taint
    value: node.cilium.io/agent-not-ready
    fate: converted
    target: spec.template.spec.startupTaints
  - setting: --logtostderr
    value: "true"
    fate: no-equivalent
    note: it concerns only how Cluster Autoscaler itself runs
  - setting: --max-empty-bulk-delete
    value: "5"
    fate: approximated
    target: spec.disruption.budgets
    note: it bounded the whole cluster, whereas a budget bounds each pool
  - setting: --max-graceful-termination-sec
    value: "60"
    fate: no-equivalent
    note: '--max-graceful-termination-sec=60 has no equivalent: Karpenter honours each pod''s whole grace period, however long.'
    code: autoscaler-setting-no-equivalent
  - setting: --namespace
    value: kube-system
    fate: no-equivalent
    note: it concerns only how Cluster Autoscaler itself runs
  - setting: --node-group-auto-discovery
    value: asg:tag=k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/legacy
    fate: converted
    target: one NodePool for each group
  - setting: --nodes
    value: 1:8:legacy-batch-BatchNodeGroup-spot-and-on-demand-mixed-instances-1QX7Z4K2M9ABC
    fate: converted
    target: spec.limits
  - setting: --scale-down-utilization-threshold
    value: "0.3"
    fate: no-equivalent
    note: '--scale-down-utilization-threshold=0.3 has no equivalent: Karpenter has no utilization threshold: it removes a node whenever its pods fit elsewhere for less.'
    code: autoscaler-setting-no-equivalent
  - setting: --stderrthreshold
    value: info
    fate: no-equivalent
    note: it concerns only how Cluster Autoscaler itself runs
  - setting: --v
    value: "4"
    fate: no-equivalent
    note: it concerns only how Cluster Autoscaler itself runs
groups:
- name: Prod_Apps
  managed: true
  role: migrated
  verdict: blocked
  pools:
  - prod-apps
  nodes: 4
  owner: eksctl
  assumed:
    capacityType: on-demand
    instanceTypes: m5.xlarge
    labels: role=apps
    launchTemplate: lt-0cf6b73116ba58bdc
    launchTemplateVersion: "1"
    maxSize: "10"
    minSize: "4"
    release: 1.32.2-20251120
    subnets: subnet-01c21d4b4ed041fe6,subnet-02513a87875fc856b,subnet-03df7f601a5f1f1cd
    taints: none
  ledger:
  - setting: nodegroup.LaunchTemplate
    value: lt-0cf6b73116ba58bdc version 1
    fate: converted
    target: EC2NodeClass
  - setting: userData (part 1)
    value: '#!/bin/bash'
    fate: converted
    target: EC2NodeClass.userData
  - setting: nodegroup.InstanceTypes
    value: m5.xlarge
    fate: converted
    target: NodePool.requirements
  - setting: nodegroup.AmiType, ReleaseVersion
    value: AL2_x86_64 1.32.2-20251120
    fate: converted
    target: EC2NodeClass.amiSelectorTerms
    result: al2@v20251120
  - setting: AMI family
    value: AL2
    fate: converted
    target: EC2NodeClass.amiSelectorTerms
    note: New nodes boot the Amazon Linux 2 way, as today. EKS publishes no more AL2 AMIs, and none exists after Kubernetes 1.32.
    code: al2-end-of-life
  - setting: nodegroup.CapacityType
    value: on-demand
    fate: converted
    target: NodePool.requirements
  - setting: nodegroup.Labels
    value: role=apps
    fate: converted
    target: NodePool.labels
  - setting: nodegroup.ScalingConfig.MinSize
    value: "4"
    fate: no-equivalent
    note: The group never shrinks below 4. A NodePool has no minimum, and shrinks to what its pods need.
    code: minimum-size
  - setting: nodegroup.ScalingConfig.MaxSize
    value: "10"
    fate: converted
    target: NodePool.limits
    result: cpu 40, memory 160Gi
  - setting: nodegroup.NodeRole
    value: arn:aws:iam::111122223333:role/legacy-node
    fate: converted
    target: EC2NodeClass.role
    result: legacy-node
  - setting: nodegroup.Subnets
    value: subnet-01c21d4b4ed041fe6, subnet-02513a87875fc856b, subnet-03df7f601a5f1f1cd
    fate: converted
    target: EC2NodeClass.subnetSelectorTerms
  - setting: zones
    value: us-east-1a, us-east-1b, us-east-1c
    fate: converted
    target: NodePool.requirements
  - setting: cluster security group
    value: sg-0b55ca6be8575ae4a
    fate: converted
    target: EC2NodeClass.securityGroupSelectorTerms
  - setting: launchTemplate.BlockDeviceMappings
    value: /dev/xvda DeleteOnTermination=true VolumeSize=80 VolumeType=gp3
    fate: converted
    target: EC2NodeClass.blockDeviceMappings
  - setting: launchTemplate.MetadataOptions
    value: endpoint enabled, IPv6 disabled, tokens optional, hop limit 2
    fate: converted
    target: EC2NodeClass.metadataOptions
  - setting: nodegroup.Tags
    value: aws:cloudformation:stack-name
    fate: no-equivalent
    note: Reserved by AWS.
  - setting: nodegroup.Tags
    value: alpha.eksctl.io/nodegroup-name
    fate: no-equivalent
    note: These would mark the new instances as eksctl's.
  - setting: max pods of live nodes
    value: m5.xlarge 110
    fate: converted
    target: EC2NodeClass.kubelet.maxPods
    result: "110"
  - setting: nodegroup.UpdateConfig
    value: MaxUnavailable=1
    fate: no-equivalent
    note: The pool's Drifted budget paces updates instead.
  - setting: launchTemplate.KeyName
    value: ops-2021
    fate: no-equivalent
    note: launchTemplate.KeyName is ops-2021. Karpenter installs no SSH key. Use Session Manager, or add the key in user data.
    code: ssh-access-ends
  - setting: nodegroup.NodegroupName
    value: Prod_Apps
    fate: approximated
    target: NodePool.metadata.name
    result: prod-apps
    note: The group's name is taken, or is not a valid name for a NodePool.
- name: legacy-batch-BatchNodeGroup-spot-and-on-demand-mixed-instances-1QX7Z4K2M9ABC
  managed: false
  role: migrated
  verdict: blocked
  pools:
  - legacy-batch-batchnodegroup-spot-and-on-demand-mixed-ins-106859
  - legacy-batch-batchnodegroup-spot-and-on-demand-mixed-ins-de4a3f
  nodes: 3
  assumed:
    capacityType: on-demand,spot
    instanceTypes: c5.xlarge,c5a.xlarge,m5.xlarge
    labels: role=batch
    launchTemplate: lt-03166ec5ac5de5f66
    launchTemplateVersion: "1"
    maxSize: "20"
    minSize: "0"
    subnets: subnet-01c21d4b4ed041fe6,subnet-02513a87875fc856b,subnet-03df7f601a5f1f1cd
    taints: batch:NoSchedule
  ledger:
  - setting: asg.LaunchTemplate
    value: lt-03166ec5ac5de5f66 version 1
    fate: converted
    target: EC2NodeClass
  - setting: amiFamily
    fate: converted
    target: EC2NodeClass.amiFamily
    result: AL2
    note: inferred from the user data
  - setting: userData (line 4)
    value: /etc/eks/bootstrap.sh
    fate: converted
    target: EC2NodeClass.amiFamily
    note: Karpenter writes this itself
  - setting: userData (line 4)
    value: --node-labels=lifecycle=$(ec2-metadata --instance-life-cycle | cut -d' ' -f2)
    fate: no-equivalent
    note: 'User data (line 4): this label is computed at boot, so the NodePool cannot carry it: `--node-labels=lifecycle=$(ec2-metadata --instance-life-cycle | cut -d'' '' -f2)`'
    code: user-data-computed-at-boot
  - setting: userData
    value: '#!/bin/bash'
    fate: converted
    target: EC2NodeClass.userData
  - setting: asg.MixedInstancesPolicy.LaunchTemplate.Overrides
    value: c5.xlarge, c5a.xlarge, m5.xlarge
    fate: converted
    target: NodePool.requirements
  - setting: launchTemplate.ImageId
    value: ami-000cb28d25988f0c9
    fate: converted
    target: EC2NodeClass.amiSelectorTerms
  - setting: AMI family
    value: AL2
    fate: converted
    target: EC2NodeClass.amiSelectorTerms
    note: New nodes boot the Amazon Linux 2 way, as today. EKS publishes no more AL2 AMIs, and none exists after Kubernetes 1.32.
    code: al2-end-of-life
  - setting: userData.labels
    value: role=batch
    fate: converted
    target: NodePool.labels
  - setting: userData.taints
    value: batch:NoSchedule
    fate: converted
    target: NodePool.taints
  - setting: asg.MinSize
    value: "1"
    fate: no-equivalent
    note: The group never shrinks below 1. A NodePool has no minimum, and shrinks to what its pods need.
    code: minimum-size
  - setting: asg.MaxSize
    value: "8"
    fate: converted
    target: NodePool.limits
    result: cpu 32, memory 128Gi
  - setting: launchTemplate.IamInstanceProfile
    value: legacy-node
    fate: converted
    target: EC2NodeClass.role
  - setting: asg.VPCZoneIdentifier
    value: subnet-01c21d4b4ed041fe6, subnet-02513a87875fc856b, subnet-03df7f601a5f1f1cd
    fate: converted
    target: EC2NodeClass.subnetSelectorTerms
  - setting: zones
    value: us-east-1a, us-east-1b, us-east-1c
    fate: converted
    target: NodePool.requirements
  - setting: launchTemplate.NetworkInterfaces.Groups
    value: sg-0b55ca6be8575ae4a
    fate: converted
    target: EC2NodeClass.securityGroupSelectorTerms
  - setting: launchTemplate.BlockDeviceMappings
    value: /dev/xvda VolumeType=gp2
    fate: approximated
    target: EC2NodeClass.blockDeviceMappings
    result: 20Gi
    note: Volume /dev/xvda takes its size from an AMI that the input does not describe. Karpenter needs a size, so new nodes get 20 GiB.
    code: volume-size-assumed
  - setting: launchTemplate.BlockDeviceMappings
    value: /dev/xvdb VolumeSize=500 VolumeType=gp2
    fate: converted
    target: EC2NodeClass.blockDeviceMappings
  - setting: launchTemplate.MetadataOptions
    value: endpoint enabled, IPv6 disabled, tokens required, hop limit 2
    fate: converted
    target: EC2NodeClass.metadataOptions
  - setting: asg.Tags
    value: kubernetes.io/cluster/legacy
    fate: no-equivalent
    note: Karpenter sets these itself, and rejects them in a class.
  - setting: asg.Tags
    value: k8s.io/cluster-autoscaler/enabled, k8s.io/cluster-autoscaler/legacy
    fate: no-equivalent
    note: Only Cluster Autoscaler reads these.
  - setting: max pods of live nodes
    value: c5.xlarge 58, c5a.xlarge 58, m5.xlarge 58
    fate: converted
    target: EC2NodeClass.kubelet.maxPods
    result: unset
    note: Karpenter works out the same.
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
  - setting: asg.MixedInstancesPolicy.InstancesDistribution.SpotAllocationStrategy
    value: lowest-price
    fate: no-equivalent
    note: Karpenter always uses price-capacity-optimized.
  - setting: asg.MixedInstancesPolicy.InstancesDistribution.SpotMaxPrice
    value: "0.12"
    fate: no-equivalent
    note: asg.MixedInstancesPolicy.InstancesDistribution.SpotMaxPrice is 0.12. Karpenter sets no maximum price, and pays up to the on-demand price.
    code: setting-lost
  - setting: asg.TerminationPolicies
    value: Default
    fate: no-equivalent
    note: Karpenter decides when nodes come and go.
  - setting: asg lifecycle hook
    value: upload-logs
    fate: no-equivalent
    note: Lifecycle hook upload-logs runs on autoscaling:EC2_INSTANCE_TERMINATING. It will not run for Karpenter's nodes.
    code: asg-lifecycle-hook
  - setting: asg scheduled action
    value: nightly-scale-out
    fate: no-equivalent
    note: Scheduled action nightly-scale-out resizes the group. It will not resize the pool, and can refill the group once it is drained.
    code: asg-scheduled-action
  - setting: asg.MixedInstancesPolicy.InstancesDistribution
    value: OnDemandBaseCapacity=1 OnDemandPercentageAboveBaseCapacity=25 SpotAllocationStrategy=lowest-price SpotMaxPrice=0.12
    fate: approximated
    target: NodePool.limits
    result: legacy-batch-batchnodegroup-spot-and-on-demand-mixed-ins-de4a3f, legacy-batch-batchnodegroup-spot-and-on-demand-mixed-ins-106859
    note: Karpenter keeps no ratio of on-demand to spot. NodePool legacy-batch-batchnodegroup-spot-and-on-demand-mixed-ins-de4a3f is tried first and holds today's on-demand share, 2 of at most 8; growth beyond it goes to spot, in legacy-batch-batchnodegroup-spot-and-on-demand-mixed-ins-106859.
    code: capacity-split
  - setting: asg.AutoScalingGroupName
    value: legacy-batch-BatchNodeGroup-spot-and-on-demand-mixed-instances-1QX7Z4K2M9ABC
    fate: approximated
    target: NodePool.metadata.name
    result: legacy-batch-batchnodegroup-spot-and-on-demand-mixed-ins-106859
    note: The group's name is taken, or is not a valid name for a NodePool.
  - setting: autoscaling-options/scaledownunneededtime
    value: 45m
    fate: converted
    target: spec.disruption.consolidateAfter
  - setting: --nodes
    value: 1:8:legacy-batch-BatchNodeGroup-spot-and-on-demand-mixed-instances-1QX7Z4K2M9ABC
    fate: converted
    target: spec.limits
- name: legacy-edge
  managed: false
  role: kept-autoscaled
  verdict: ready
  nodes: 2
  assumed:
    capacityType: on-demand
    instanceTypes: t3.large
    labels: role=edge
    launchTemplate: lt-016ef70da37d1da96
    launchTemplateVersion: "1"
    maxSize: "2"
    minSize: "2"
    subnets: subnet-02513a87875fc856b
    taints: none
- name: pci-hardened-golden-image-workers-us-east-1-2021091412000000001
  managed: true
  role: migrated
  verdict: needs-a-decision
  pools:
  - pci-hardened-golden-image-workers-us-east-1-2021091412000000001
  nodes: 2
  assumed:
    capacityType: on-demand
    instanceTypes: r5.xlarge
    labels: compliance=pci
    launchTemplate: lt-05230915d8c6e0d7d
    launchTemplateVersion: "1"
    maxSize: "4"
    minSize: "2"
    release: ami-06c60a2b386b74dc4
    subnets: subnet-01c21d4b4ed041fe6,subnet-02513a87875fc856b,subnet-03df7f601a5f1f1cd
    taints: compliance=pci:NoSchedule
  ledger:
  - setting: nodegroup.LaunchTemplate
    value: lt-05230915d8c6e0d7d version 1
    fate: converted
    target: EC2NodeClass
  - setting: amiFamily
    fate: converted
    target: EC2NodeClass.amiFamily
    result: AL2
    note: inferred from the user data
  - setting: userData (line 5)
    value: /etc/eks/bootstrap.sh
    fate: converted
    target: EC2NodeClass.amiFamily
    note: Karpenter writes this itself
  - setting: userData (line 5)
    value: --max-pods=110
    fate: converted
    target: EC2NodeClass.kubelet.maxPods
  - setting: userData (line 5)
    value: --kube-reserved=cpu=250m,memory=1Gi
    fate: converted
    target: EC2NodeClass.kubelet.kubeReserved
  - setting: userData (line 5)
    value: --allowed-unsafe-sysctls=net.core.somaxconn
    fate: converted
    target: EC2NodeClass.userData
    result: allowedUnsafeSysctls in kubelet-config.json
  - setting: userData (line 5)
    value: --use-max-pods false
    fate: converted
    target: EC2NodeClass.amiFamily
    note: Karpenter writes this itself
  - setting: userData (line 8)
    value: systemctl restart auditd
    fate: approximated
    note: 'User data (line 8): this ran after bootstrap.sh, and now runs in the background once the kubelet has started: `systemctl restart auditd`'
    code: user-data-commands-deferred
  - setting: userData
    value: '#!/bin/bash'
    fate: converted
    target: EC2NodeClass.userData
  - setting: userData
    fate: converted
    target: EC2NodeClass.userData
    note: The user data holds what looks like a password, token or key, which is copied to the EC2NodeClass.
    code: user-data-secret
  - setting: nodegroup.InstanceTypes
    value: r5.xlarge
    fate: converted
    target: NodePool.requirements
  - setting: launchTemplate.ImageId
    value: ami-06c60a2b386b74dc4
    fate: converted
    target: EC2NodeClass.amiSelectorTerms
  - setting: Kubernetes version
    value: "1.31"
    fate: approximated
    target: EC2NodeClass.amiSelectorTerms
    note: The group runs Kubernetes 1.31 and the cluster 1.32. New nodes use the same AMI, and lag too.
    code: group-version-lags
  - setting: AMI family
    value: AL2
    fate: converted
    target: EC2NodeClass.amiSelectorTerms
    note: New nodes boot the Amazon Linux 2 way, as today. EKS publishes no more AL2 AMIs, and none exists after Kubernetes 1.32.
    code: al2-end-of-life
  - setting: nodegroup.CapacityType
    value: on-demand
    fate: converted
    target: NodePool.requirements
  - setting: nodegroup.Labels
    value: compliance=pci
    fate: converted
    target: NodePool.labels
  - setting: nodegroup.Taints
    value: compliance=pci:NoSchedule
    fate: converted
    target: NodePool.taints
  - setting: nodegroup.ScalingConfig.MinSize
    value: "2"
    fate: no-equivalent
    note: The group never shrinks below 2. A NodePool has no minimum, and shrinks to what its pods need.
    code: minimum-size
  - setting: nodegroup.ScalingConfig.MaxSize
    value: "4"
    fate: converted
    target: NodePool.limits
    result: cpu 16, memory 128Gi
  - setting: nodegroup.NodeRole
    value: arn:aws:iam::111122223333:role/legacy-node
    fate: converted
    target: EC2NodeClass.role
    result: legacy-node
  - setting: nodegroup.Subnets
    value: subnet-01c21d4b4ed041fe6, subnet-02513a87875fc856b, subnet-03df7f601a5f1f1cd
    fate: converted
    target: EC2NodeClass.subnetSelectorTerms
  - setting: zones
    value: us-east-1a, us-east-1b, us-east-1c
    fate: converted
    target: NodePool.requirements
  - setting: launchTemplate.SecurityGroupIds
    value: sg-0c70b5b562d758a00
    fate: converted
    target: EC2NodeClass.securityGroupSelectorTerms
  - setting: launchTemplate.BlockDeviceMappings
    value: /dev/xvda Encrypted=true KmsKeyId=arn:aws:kms:us-east-1:111122223333:key/1234abcd-12ab-34cd-56ef-1234567890ab VolumeSize=100 VolumeType=gp2
    fate: converted
    target: EC2NodeClass.blockDeviceMappings
  - setting: KMS key
    value: arn:aws:kms:us-east-1:111122223333:key/1234abcd-12ab-34cd-56ef-1234567890ab
    fate: converted
    target: EC2NodeClass.blockDeviceMappings
    note: Volumes are encrypted with arn:aws:kms:us-east-1:111122223333:key/1234abcd-12ab-34cd-56ef-1234567890ab. Unless Karpenter's controller may use that key, new instances die at launch.
    code: kms-key-access
  - setting: metadata options
    value: endpoint enabled, IPv6 disabled, tokens required, hop limit 2
    fate: converted
    target: EC2NodeClass.metadataOptions
  - setting: nodegroup.UpdateConfig
    value: MaxUnavailable=1
    fate: no-equivalent
    note: The pool's Drifted budget paces updates instead.
workloads:
- name: Deployment/apps/accounts
  replicas: 3
  move: shift
  groups:
  - Prod_Apps
  restartsIn:
  - shift-2
  - finalize
- name: Deployment/apps/billing
  replicas: 2
  move: shift
  groups:
  - Prod_Apps
  restartsIn:
  - shift-1
  - finalize
- name: Pod/apps/debug-shell
  replicas: 1
  move: remove
  groups:
  - Prod_Apps
  restartsIn:
  - drain
- name: Deployment/apps/gateway
  replicas: 2
  move: shift
  groups:
  - Prod_Apps
  restartsIn:
  - shift-2
  - finalize
- name: StatefulSet/apps/jenkins
  replicas: 1
  move: restart
  groups:
  - Prod_Apps
  doNotDisrupt: true
  restartsIn:
  - drain
- name: Deployment/apps/licence-server
  replicas: 1
  move: surge
  groups:
  - Prod_Apps
  restartsIn:
  - drain
- name: Deployment/apps/overprovisioning
  replicas: 2
  move: shift
  groups:
  - Prod_Apps
  restartsIn:
  - shift-2
  - finalize
- name: Deployment/apps/policy-webhook
  replicas: 1
  move: surge
  groups:
  - Prod_Apps
  restartsIn:
  - drain
- name: Deployment/apps/portal
  replicas: 4
  move: shift
  groups:
  - Prod_Apps
  restartsIn:
  - shift-2
  - finalize
  owner: Argo CD (portal)
- name: Job/batch/reindex
  replicas: 1
  move: wait
  groups:
  - legacy-batch-BatchNodeGroup-spot-and-on-demand-mixed-instances-1QX7Z4K2M9ABC
- name: Deployment/batch/transcoder
  replicas: 3
  move: shift
  groups:
  - legacy-batch-BatchNodeGroup-spot-and-on-demand-mixed-instances-1QX7Z4K2M9ABC
  restartsIn:
  - shift-2
  - finalize
  tolerations:
  - key: batch
    operator: Exists
- name: Deployment/edge/haproxy
  replicas: 2
  move: stay
  groups:
  - legacy-edge
- name: DaemonSet/kube-system/aws-node
  replicas: 11
  move: stay
  groups:
  - Prod_Apps
  - legacy-batch-BatchNodeGroup-spot-and-on-demand-mixed-instances-1QX7Z4K2M9ABC
  - legacy-edge
  - pci-hardened-golden-image-workers-us-east-1-2021091412000000001
- name: DaemonSet/kube-system/aws-node-termination-handler
  replicas: 9
  move: stay
  groups:
  - Prod_Apps
  - legacy-batch-BatchNodeGroup-spot-and-on-demand-mixed-instances-1QX7Z4K2M9ABC
  - legacy-edge
  restartsIn:
  - coexist
  - finalize
  tolerations:
  - key: batch
    operator: Exists
- name: Deployment/kube-system/cluster-autoscaler
  replicas: 1
  move: surge
  groups:
  - Prod_Apps
  restartsIn:
  - drain
  owner: Argo CD (platform)
- name: Deployment/kube-system/coredns
  replicas: 2
  move: shift
  groups:
  - Prod_Apps
  restartsIn:
  - shift-2
  - finalize
  tolerations:
  - key: CriticalAddonsOnly
    operator: Exists
- name: DaemonSet/kube-system/kube-proxy
  replicas: 11
  move: stay
  groups:
  - Prod_Apps
  - legacy-batch-BatchNodeGroup-spot-and-on-demand-mixed-instances-1QX7Z4K2M9ABC
  - legacy-edge
  - pci-hardened-golden-image-workers-us-east-1-2021091412000000001
- name: Deployment/pci/card-vault
  replicas: 2
  move: shift
  groups:
  - pci-hardened-golden-image-workers-us-east-1-2021091412000000001
  restartsIn:
  - shift-2
  - finalize
  tolerations:
  - key: compliance
    operator: Exists
findings:
- code: fit-hostname-pin
  severity: blocker
  subject: Deployment/apps/licence-server
  message: 'No pool can host it: it requires kubernetes.io/hostname In [ip-10-0-0-10.ec2.internal], and no new node will have that name.'
  fix: Select nodes by a label of the group instead, or keep the group with `keep` in the config.
  phase: drain
- code: disabled-node-needs-consent
  severity: blocker
  subject: Node/ip-10-0-0-10.ec2.internal
  message: It is annotated scale-down-disabled, and the drain of Prod_Apps would remove it.
  fix: |-
    Remove the annotation, or add this to the config and plan again:
    consent:
    - {allow: drain-scale-down-disabled, subject: "Node/ip-10-0-0-10.ec2.internal"}
  phase: drain
- code: user-data-computed-at-boot
  severity: blocker
  subject: NodeGroup/legacy-batch-BatchNodeGroup-spot-and-on-demand-mixed-instances-1QX7Z4K2M9ABC
  message: 'User data (line 4): this label is computed at boot, so the NodePool cannot carry it: `--node-labels=lifecycle=$(ec2-metadata --instance-life-cycle | cut -d'' '' -f2)`'
  fix: Set groups.legacy-batch-BatchNodeGroup-spot-and-on-demand-mixed-instances-1QX7Z4K2M9ABC.userData in the config to the same user data with a fixed value, or waive this if nothing depends on the setting.
  phase: coexist
- code: bare-pod-needs-consent
  severity: blocker
  subject: Pod/apps/debug-shell
  message: It has no controller, so nothing will replace it when its node is drained.
  fix: |-
    Delete it or give it a controller, or add this to the config and plan again:
    consent:
    - {allow: evict-bare-pod, subject: "Pod/apps/debug-shell"}
  phase: drain
- code: node-termination-handler
  severity: warning
  subject: DaemonSet/kube-system/aws-node-termination-handler
  message: Node Termination Handler drains nodes on the same events as Karpenter's interruption queue. Both acting on one node replace it twice.
  fix: 'Keep it off Karpenter''s nodes (a DaemonSet: by node affinity karpenter.sh/nodepool DoesNotExist; queue mode: by its managed tag), and remove it after the drain. Check that Karpenter has an interruption queue first.'
- code: pdb-pins-node
  severity: warning
  subject: Deployment/apps/accounts
  message: 'PDB accounts (minAvailable: 80%) rounds up to all 3 of its pods, so it allows no eviction. The drain need not evict it, but Karpenter will never be able to consolidate or replace its nodes.'
  fix: 'Change the PDB to maxUnavailable: 1.'
- code: replicas-not-spread
  severity: warning
  subject: Deployment/apps/accounts
  message: Nothing keeps its 3 replicas apart, so Karpenter may pack them all onto one node. Today losing one node takes up to 33% of them, and losing us-east-1a takes 33%. The pools' limits let the other zones carry the loss.
  fix: Add topologySpreadConstraints over topology.kubernetes.io/zone and kubernetes.io/hostname, with a selector for its own pods.
- code: pdb-pins-node
  severity: warning
  subject: Deployment/apps/billing
  message: 'PDB billing (maxUnavailable: 0) allows no eviction among its 2 pods. The drain need not evict it, but Karpenter will never be able to consolidate or replace its nodes.'
  fix: 'Change the PDB to maxUnavailable: 1.'
- code: replicas-not-spread
  severity: warning
  subject: Deployment/apps/billing
  message: Nothing keeps its 2 replicas apart, so Karpenter may pack them all onto one node. Today losing one node takes up to 50% of them, and losing us-east-1a takes 50%. The pools' limits let the other zones carry the loss.
  fix: Add topologySpreadConstraints over topology.kubernetes.io/zone and kubernetes.io/hostname, with a selector for its own pods.
- code: memory-unit-mistake
  severity: warning
  subject: Deployment/apps/gateway
  message: Container gateway gives its memory as 400m, which is 0.4 bytes. Karpenter takes that at its word.
  fix: Write the amount in Mi or Gi, such as 400Mi.
- code: pdb-missing
  severity: warning
  subject: Deployment/apps/gateway
  message: No PDB covers its 2 replicas. The migration moves them gradually, but afterwards Karpenter may evict all of them at once.
  fix: |-
    Add a PDB to its manifests. This prints one:
    kubectl create pdb gateway -n apps --selector 'app.kubernetes.io/name=gateway' --max-unavailable 1 --dry-run=client -o yaml
- code: prestop-outlasts-grace
  severity: warning
  subject: Deployment/apps/gateway
  message: Container gateway sleeps for 60 seconds before it stops, and its grace period is 5 seconds. It is killed with no time to shut down.
  fix: Set terminationGracePeriodSeconds to the sleep plus the time the process needs.
- code: replicas-not-spread
  severity: warning
  subject: Deployment/apps/gateway
  message: Nothing keeps its 2 replicas apart, so Karpenter may pack them all onto one node. Today losing one node takes up to 50% of them, and losing us-east-1a takes 50%. The pools' limits let the other zones carry the loss.
  fix: Add topologySpreadConstraints over topology.kubernetes.io/zone and kubernetes.io/hostname, with a selector for its own pods.
- code: implicit-protection-ends
  severity: warning
  subject: Deployment/apps/licence-server
  message: Cluster Autoscaler does not remove a node that runs a pod with local storage (the volume licence). Karpenter will.
  fix: 'If eviction would hurt, add a PDB or karpenter.sh/do-not-disrupt: "true". If not, mark the pods safe-to-evict "true".'
  waived: The caches refill by themselves.
- code: single-replica
  severity: warning
  subject: Deployment/apps/licence-server
  message: It has one replica, and will be down for a while each time Karpenter consolidates or replaces its node.
  fix: 'Run two replicas with a PDB. Or annotate the pods karpenter.sh/do-not-disrupt: "true", which keeps their node, or accept the short outages.'
- code: single-replica
  severity: warning
  subject: Deployment/apps/policy-webhook
  message: It has one replica, and will be down for a while each time Karpenter consolidates or replaces its node.
  fix: 'Run two replicas with a PDB. Or annotate the pods karpenter.sh/do-not-disrupt: "true", which keeps their node, or accept the short outages.'
- code: webhook-can-go-down
  severity: warning
  subject: Deployment/apps/policy-webhook
  message: It serves the fail-closed admission webhook pods.policy.example.com, and Karpenter may evict its only replica. Until it is back, no pod that it checks can be created, replacements for evicted pods included.
  fix: Run two or more replicas with a PDB and a spread rule, or run it on a group that is kept.
- code: pdb-pins-node
  severity: warning
  subject: Deployment/apps/portal
  message: PDBs portal and portal-old select the same pods, and the Eviction API refuses a pod that has more than one. The drain need not evict it, but Karpenter will never be able to consolidate or replace its nodes.
  fix: Delete all but one of the PDBs, or narrow their selectors.
- code: replicas-not-spread
  severity: warning
  subject: Deployment/apps/portal
  message: Nothing keeps its 4 replicas apart, so Karpenter may pack them all onto one node. Today losing one node takes up to 25% of them, and losing us-east-1a takes 50%. The pools' limits let the other zones carry the loss.
  fix: Add topologySpreadConstraints over topology.kubernetes.io/zone and kubernetes.io/hostname, with a selector for its own pods.
- code: safe-to-evict-has-pdb
  severity: warning
  subject: Deployment/apps/portal
  message: It is marked not safe to evict and already has the PDB portal, which from now on sets how many of its pods may be evicted.
  fix: 'Check that the PDB is as tight as the workload needs. protection: strict also adds do-not-disrupt.'
- code: grace-period-exceeds-spot
  severity: warning
  subject: Deployment/batch/transcoder
  message: Its grace period is 4 hours, but a spot node of NodePool legacy-batch-batchnodegroup-spot-and-on-demand-mixed-ins-106859 is taken away after two minutes.
  fix: 'Shut down within two minutes, or give the pod the node selector karpenter.sh/capacity-type: on-demand.'
- code: grace-period-long
  severity: warning
  subject: Deployment/batch/transcoder
  message: Its grace period is 4 hours. The drain, and Karpenter after it, may wait that long for each of its pods.
  fix: Allow for it in the migration window, or shorten terminationGracePeriodSeconds.
- code: pdb-missing
  severity: warning
  subject: Deployment/batch/transcoder
  message: No PDB covers its 3 replicas. The migration moves them gradually, but afterwards Karpenter may evict all of them at once.
  fix: |-
    Add a PDB to its manifests. This prints one:
    kubectl create pdb transcoder -n batch --selector 'app.kubernetes.io/name=transcoder' --max-unavailable 1 --dry-run=client -o yaml
- code: replicas-not-spread
  severity: warning
  subject: Deployment/batch/transcoder
  message: Nothing keeps its 3 replicas apart, so Karpenter may pack them all onto one node. Today losing one node takes up to 33% of them, and losing us-east-1a takes 33%. The pools' limits let the other zones carry the loss.
  fix: Add topologySpreadConstraints over topology.kubernetes.io/zone and kubernetes.io/hostname, with a selector for its own pods.
- code: toleration-without-affinity
  severity: warning
  subject: Deployment/batch/transcoder
  message: It tolerates the taints of NodePool legacy-batch-batchnodegroup-spot-and-on-demand-mixed-ins-106859 and legacy-batch-batchnodegroup-spot-and-on-demand-mixed-ins-de4a3f, but nothing holds it there. Karpenter may move it to a shared pool, or launch a dedicated node for it.
  fix: Add a nodeSelector for one of the pool's labels, or remove the toleration.
- code: autoscaler-setting-no-equivalent
  severity: warning
  subject: Deployment/kube-system/cluster-autoscaler
  message: '--balance-similar-node-groups=true has no equivalent: Karpenter does not balance nodes over groups or zones; only topology spread constraints on pods do.'
  fix: Check that nothing relies on it. PDBs and topology spread constraints are what steer Karpenter.
- code: autoscaler-setting-no-equivalent
  severity: warning
  subject: Deployment/kube-system/cluster-autoscaler
  message: '--expendable-pods-priority-cutoff=0 has no equivalent: Karpenter launches nodes for pending pods of every priority.'
  fix: Check that nothing relies on it. PDBs and topology spread constraints are what steer Karpenter.
- code: autoscaler-setting-no-equivalent
  severity: warning
  subject: Deployment/kube-system/cluster-autoscaler
  message: '--max-graceful-termination-sec=60 has no equivalent: Karpenter honours each pod''s whole grace period, however long.'
  fix: Check that nothing relies on it. PDBs and topology spread constraints are what steer Karpenter.
- code: autoscaler-setting-no-equivalent
  severity: warning
  subject: Deployment/kube-system/cluster-autoscaler
  message: '--scale-down-utilization-threshold=0.3 has no equivalent: Karpenter has no utilization threshold: it removes a node whenever its pods fit elsewhere for less.'
  fix: Check that nothing relies on it. PDBs and topology spread constraints are what steer Karpenter.
- code: implicit-protection-ends
  severity: warning
  subject: Deployment/kube-system/cluster-autoscaler
  message: Cluster Autoscaler does not remove a node that runs a kube-system pod with no PDB. Karpenter will.
  fix: 'If eviction would hurt, add a PDB or karpenter.sh/do-not-disrupt: "true". If not, mark the pods safe-to-evict "true".'
  waived: The caches refill by themselves.
- code: single-replica
  severity: warning
  subject: Deployment/kube-system/cluster-autoscaler
  message: It has one replica, and will be down for a while each time Karpenter consolidates or replaces its node.
  fix: 'Run two replicas with a PDB. Or annotate the pods karpenter.sh/do-not-disrupt: "true", which keeps their node, or accept the short outages.'
- code: pdb-looser-than-autoscaler
  severity: warning
  subject: Deployment/pci/card-vault
  message: Cluster Autoscaler never evicts its pods. The new PDB card-vault lets Karpenter evict them one at a time.
  fix: 'If the pods must not be evicted at all, set protection: strict in the config.'
- code: replicas-not-spread
  severity: warning
  subject: Deployment/pci/card-vault
  message: Nothing keeps its 2 replicas apart, so Karpenter may pack them all onto one node. Today losing one node takes up to 50% of them, and losing us-east-1a takes 50%. The pools' limits let the other zones carry the loss.
  fix: Add topologySpreadConstraints over topology.kubernetes.io/zone and kubernetes.io/hostname, with a selector for its own pods.
- code: do-not-disrupt-needed
  severity: warning
  subject: Job/batch/reindex
  message: 'Cluster Autoscaler does not evict it, but Karpenter will. The plan cannot add karpenter.sh/do-not-disrupt: a Job has no template that can be changed.'
  fix: |-
    Merge this into the pod template, in whatever creates it:
    {"metadata":{"annotations":{"karpenter.sh/do-not-disrupt":"true"}}}
- code: al2-end-of-life
  severity: warning
  subject: NodeGroup/Prod_Apps
  message: New nodes boot the Amazon Linux 2 way, as today. EKS publishes no more AL2 AMIs, and none exists after Kubernetes 1.32.
  fix: Migrate as it is, then move the pool to AL2023 or Bottlerocket as a change of its own. To do both at once, set groups.Prod_Apps.ami in the config.
- code: al2-end-of-life
  severity: warning
  subject: NodeGroup/legacy-batch-BatchNodeGroup-spot-and-on-demand-mixed-instances-1QX7Z4K2M9ABC
  message: New nodes boot the Amazon Linux 2 way, as today. EKS publishes no more AL2 AMIs, and none exists after Kubernetes 1.32.
  fix: Migrate as it is, then move the pool to AL2023 or Bottlerocket as a change of its own. To do both at once, set groups.legacy-batch-BatchNodeGroup-spot-and-on-demand-mixed-instances-1QX7Z4K2M9ABC.ami in the config.
- code: asg-lifecycle-hook
  severity: warning
  subject: NodeGroup/legacy-batch-BatchNodeGroup-spot-and-on-demand-mixed-instances-1QX7Z4K2M9ABC
  message: Lifecycle hook upload-logs runs on autoscaling:EC2_INSTANCE_TERMINATING. It will not run for Karpenter's nodes.
  fix: Move what the hook does to user data, a DaemonSet or an EventBridge rule on EC2 state changes. A hook that only drains nodes needs no replacement.
- code: asg-scheduled-action
  severity: warning
  subject: NodeGroup/legacy-batch-BatchNodeGroup-spot-and-on-demand-mixed-instances-1QX7Z4K2M9ABC
  message: Scheduled action nightly-scale-out resizes the group. It will not resize the pool, and can refill the group once it is drained.
  fix: Delete the action before the drain phase. To have capacity ready at set times, scale the workloads or placeholder pods on a schedule.
- code: capacity-split
  severity: warning
  subject: NodeGroup/legacy-batch-BatchNodeGroup-spot-and-on-demand-mixed-instances-1QX7Z4K2M9ABC
  message: Karpenter keeps no ratio of on-demand to spot. NodePool legacy-batch-batchnodegroup-spot-and-on-demand-mixed-ins-de4a3f is tried first and holds today's on-demand share, 2 of at most 8; growth beyond it goes to spot, in legacy-batch-batchnodegroup-spot-and-on-demand-mixed-ins-106859.
  fix: Raise the on-demand pool's limits as the workloads grow, or have those that need on-demand nodes select karpenter.sh/capacity-type.
- code: setting-lost
  severity: warning
  subject: NodeGroup/legacy-batch-BatchNodeGroup-spot-and-on-demand-mixed-instances-1QX7Z4K2M9ABC
  message: asg.MixedInstancesPolicy.InstancesDistribution.SpotMaxPrice is 0.12. Karpenter sets no maximum price, and pays up to the on-demand price.
  fix: Check that nothing depends on it. If something does, keep the group with groups.legacy-batch-BatchNodeGroup-spot-and-on-demand-mixed-instances-1QX7Z4K2M9ABC.keep.
- code: volume-size-assumed
  severity: warning
  subject: NodeGroup/legacy-batch-BatchNodeGroup-spot-and-on-demand-mixed-instances-1QX7Z4K2M9ABC
  message: Volume /dev/xvda takes its size from an AMI that the input does not describe. Karpenter needs a size, so new nodes get 20 GiB.
  fix: Add the output of aws ec2 describe-images for the group's AMI to the input.
- code: al2-end-of-life
  severity: warning
  subject: NodeGroup/pci-hardened-golden-image-workers-us-east-1-2021091412000000001
  message: New nodes boot the Amazon Linux 2 way, as today. EKS publishes no more AL2 AMIs, and none exists after Kubernetes 1.32.
  fix: Migrate as it is, then move the pool to AL2023 or Bottlerocket as a change of its own. To do both at once, set groups.pci-hardened-golden-image-workers-us-east-1-2021091412000000001.ami in the config.
- code: group-version-lags
  severity: warning
  subject: NodeGroup/pci-hardened-golden-image-workers-us-east-1-2021091412000000001
  message: The group runs Kubernetes 1.31 and the cluster 1.32. New nodes use the same AMI, and lag too.
  fix: Upgrade the group before migrating, or set groups.pci-hardened-golden-image-workers-us-east-1-2021091412000000001.ami in the config.
- code: kms-key-access
  severity: warning
  subject: NodeGroup/pci-hardened-golden-image-workers-us-east-1-2021091412000000001
  message: Volumes are encrypted with arn:aws:kms:us-east-1:111122223333:key/1234abcd-12ab-34cd-56ef-1234567890ab. Unless Karpenter's controller may use that key, new instances die at launch.
  fix: Allow the controller's role kms:CreateGrant, Decrypt, DescribeKey, GenerateDataKeyWithoutPlaintext and ReEncrypt* on the key. The probe node of the coexist phase tests it.
- code: user-data-commands-deferred
  severity: warning
  subject: NodeGroup/pci-hardened-golden-image-workers-us-east-1-2021091412000000001
  message: 'User data (line 8): this ran after bootstrap.sh, and now runs in the background once the kubelet has started: `systemctl restart auditd`'
  fix: Read that log on the first new node.
- code: user-data-secret
  severity: warning
  subject: NodeGroup/pci-hardened-golden-image-workers-us-east-1-2021091412000000001
  message: The user data holds what looks like a password, token or key, which is copied to the EC2NodeClass.
  fix: Keep the plan and the manifests out of version control, or have the node fetch the secret at boot.
- code: implicit-protection-ends
  severity: warning
  subject: Pod/apps/debug-shell
  message: Cluster Autoscaler does not remove a node that runs a pod with no controller. Karpenter will.
  fix: 'If eviction would hurt, add a PDB or karpenter.sh/do-not-disrupt: "true". If not, mark the pods safe-to-evict "true".'
  waived: The caches refill by themselves.
- code: no-requests
  severity: warning
  subject: Pod/apps/debug-shell
  message: It requests no CPU and no memory. Karpenter leaves no room for it, and it is the first to be evicted from a full node.
  fix: Set CPU and memory requests near what it really uses.
- code: pdb-selects-nothing
  severity: warning
  subject: PodDisruptionBudget/apps/renamed-service
  message: Its selector (app=renamed-service) matches no pod and no workload's template, so it protects nothing.
  fix: Correct the selector, or delete the PDB.
- code: job-launcher
  severity: warning
  subject: StatefulSet/apps/jenkins
  message: Jenkins starts a pod for each job. The plan cannot protect pods that do not exist yet, and consolidation may evict them mid-job.
  fix: 'Add the annotation karpenter.sh/do-not-disrupt: "true" to the pod templates of its Kubernetes cloud.'
- code: karpenter-not-found
  severity: warning
  subject: cluster
  message: The input has no Karpenter controller. The manifests are written for 1.14, which must be running before coexist.
  fix: Install Karpenter and plan again. `manifests --dir` writes Helm values and an IAM policy for this cluster.
- code: owner-may-revert-patches
  severity: warning
  subject: cluster
  message: 'The plan patches objects that these tools own and may put back: Argo CD (Deployment/apps/portal, Deployment/kube-system/cluster-autoscaler).'
  fix: 'Use `apply --gitops` and commit each change that it prints, or pause self-healing. strategy: cordon patches far less.'
- code: role-leaves-aws-auth
  severity: warning
  subject: cluster
  message: The new nodes use the role legacy-node. Deleting Prod_Apps and pci-hardened-golden-image-workers-us-east-1-2021091412000000001 takes it out of aws-auth, which would make them all NotReady.
  fix: Give the new nodes a role of their own, with groups.NAME.role in the config, and map it in aws-auth. Or create an access entry for the role before retire.
- code: overprovisioning-placeholders
  severity: info
  subject: Deployment/apps/overprovisioning
  message: Its 2 pause pods hold spare capacity. Karpenter launches nodes for them too, and may put them on nodes too small for the pods that they stand in for.
  fix: Size each placeholder like the largest pod that it makes room for. Karpenter launches nodes sooner, so see whether fewer will do.
- code: minimum-size
  severity: info
  subject: NodeGroup/Prod_Apps
  message: The group never shrinks below 4. A NodePool has no minimum, and shrinks to what its pods need.
  fix: If the minimum was headroom, hold it with low-priority placeholder pods. If it spread replicas, give them a topology spread constraint.
- code: ssh-access-ends
  severity: info
  subject: NodeGroup/Prod_Apps
  message: launchTemplate.KeyName is ops-2021. Karpenter installs no SSH key. Use Session Manager, or add the key in user data.
  fix: Use Session Manager, or add the key with groups.Prod_Apps.userData in the config.
- code: minimum-size
  severity: info
  subject: NodeGroup/legacy-batch-BatchNodeGroup-spot-and-on-demand-mixed-instances-1QX7Z4K2M9ABC
  message: The group never shrinks below 1. A NodePool has no minimum, and shrinks to what its pods need.
  fix: If the minimum was headroom, hold it with low-priority placeholder pods. If it spread replicas, give them a topology spread constraint.
- code: minimum-size
  severity: info
  subject: NodeGroup/pci-hardened-golden-image-workers-us-east-1-2021091412000000001
  message: The group never shrinks below 2. A NodePool has no minimum, and shrinks to what its pods need.
  fix: If the minimum was headroom, hold it with low-priority placeholder pods. If it spread replicas, give them a topology spread constraint.
- code: do-not-disrupt-added
  severity: info
  subject: StatefulSet/apps/jenkins
  message: It gets karpenter.sh/do-not-disrupt in the restart that moves it. Karpenter will not consolidate or replace a node while one of its pods is there.
  fix: Add the annotation to the workload's source too, so that the next deploy keeps it.
forecast:
  priceSource: Karpenter's built-in table of us-east-1 on-demand prices, for spot nodes too
  today:
    nodes: 11
    hourlyUSD: 1.9544
  likeForLike:
    nodes: 10
    hourlyUSD: 1.7084
  consolidated:
    nodes: 9
    hourlyUSD: 1.5544
  peakSurge:
    nodes: 10
    hourlyUSD: 1.926
  peakPhase: drain
  groups:
  - name: Prod_Apps
    today:
      nodes: 4
      hourlyUSD: 0.768
    likeForLike:
      nodes: 3
      hourlyUSD: 0.576
    consolidated:
      nodes: 3
      hourlyUSD: 0.576
  - name: legacy-batch-BatchNodeGroup-spot-and-on-demand-mixed-instances-1QX7Z4K2M9ABC
    today:
      nodes: 3
      hourlyUSD: 0.516
    likeForLike:
      nodes: 3
      hourlyUSD: 0.462
    consolidated:
      nodes: 2
      hourlyUSD: 0.308
  - name: legacy-edge
    today:
      nodes: 2
      hourlyUSD: 0.1664
    likeForLike:
      nodes: 2
      hourlyUSD: 0.1664
    consolidated:
      nodes: 2
      hourlyUSD: 0.1664
  - name: pci-hardened-golden-image-workers-us-east-1-2021091412000000001
    today:
      nodes: 2
      hourlyUSD: 0.504
    likeForLike:
      nodes: 2
      hourlyUSD: 0.504
    consolidated:
      nodes: 2
      hourlyUSD: 0.504
  phases:
  - name: protect
    restarts: 0
    minutes: 1
  - name: coexist
    restarts: 9
    minutes: 6
  - name: shift-1
    restarts: 2
    minutes: 5
  - name: shift-2
    restarts: 18
    minutes: 5
  - name: cutover
    restarts: 0
    minutes: 1
  - name: drain
    restarts: 5
    minutes: 12
  - name: finalize
    restarts: 29
    minutes: 7
  - name: retire
    restarts: 0
    minutes: 16
  notes:
  - 'Left out, for want of a pool that fits: 1 pod.'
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
        name: card-vault
        namespace: pci
      spec:
        maxUnavailable: 1
        selector:
          matchLabels:
            app.kubernetes.io/name: card-vault
        unhealthyPodEvictionPolicy: AlwaysAllow
  gate: Every new PDB reports a status.
  undo: Delete the new PDBs and remove the annotations.
- name: coexist
  summary: Create the pools beside the groups, tainted karpenter.sh/migrated, and prove that they launch nodes. No workload moves.
  steps:
  - kind: apply-objects
    summary: Create 4 EC2NodeClasses and 4 NodePools
    undo: Delete the pools, then the classes
    objects:
    - apiVersion: karpenter.k8s.aws/v1
      kind: EC2NodeClass
      metadata:
        labels:
          app.kubernetes.io/managed-by: karpenter-migrate
        name: legacy-batch-batchnodegroup-spot-and-on-demand-mixed-ins-106859
      spec:
        amiFamily: AL2
        amiSelectorTerms:
        - id: ami-000cb28d25988f0c9
        blockDeviceMappings:
        - deviceName: /dev/xvda
          ebs:
            volumeSize: 20Gi
            volumeType: gp2
        - deviceName: /dev/xvdb
          ebs:
            volumeSize: 500Gi
            volumeType: gp2
        metadataOptions:
          httpEndpoint: enabled
          httpProtocolIPv6: disabled
          httpPutResponseHopLimit: 2
          httpTokens: required
        role: legacy-node
        securityGroupSelectorTerms:
        - id: sg-0b55ca6be8575ae4a
        subnetSelectorTerms:
        - id: subnet-01c21d4b4ed041fe6
        - id: subnet-02513a87875fc856b
        - id: subnet-03df7f601a5f1f1cd
        userData: |
          MIME-Version: 1.0
          Content-Type: multipart/mixed; boundary="BOUNDARY"

          --BOUNDARY
          Content-Type: text/x-shellscript

          #!/bin/bash
          LIFECYCLE=$(ec2-metadata --instance-life-cycle | cut -d' ' -f2)
          mkfs.xfs /dev/xvdb && mkdir -p /scratch && mount /dev/xvdb /scratch

          --BOUNDARY--
    - apiVersion: karpenter.k8s.aws/v1
      kind: EC2NodeClass
      metadata:
        labels:
          app.kubernetes.io/managed-by: karpenter-migrate
        name: legacy-batch-batchnodegroup-spot-and-on-demand-mixed-ins-de4a3f
      spec:
        amiFamily: AL2
        amiSelectorTerms:
        - id: ami-000cb28d25988f0c9
        blockDeviceMappings:
        - deviceName: /dev/xvda
          ebs:
            volumeSize: 20Gi
            volumeType: gp2
        - deviceName: /dev/xvdb
          ebs:
            volumeSize: 500Gi
            volumeType: gp2
        metadataOptions:
          httpEndpoint: enabled
          httpProtocolIPv6: disabled
          httpPutResponseHopLimit: 2
          httpTokens: required
        role: legacy-node
        securityGroupSelectorTerms:
        - id: sg-0b55ca6be8575ae4a
        subnetSelectorTerms:
        - id: subnet-01c21d4b4ed041fe6
        - id: subnet-02513a87875fc856b
        - id: subnet-03df7f601a5f1f1cd
        userData: |
          MIME-Version: 1.0
          Content-Type: multipart/mixed; boundary="BOUNDARY"

          --BOUNDARY
          Content-Type: text/x-shellscript

          #!/bin/bash
          LIFECYCLE=$(ec2-metadata --instance-life-cycle | cut -d' ' -f2)
          mkfs.xfs /dev/xvdb && mkdir -p /scratch && mount /dev/xvdb /scratch

          --BOUNDARY--
    - apiVersion: karpenter.k8s.aws/v1
      kind: EC2NodeClass
      metadata:
        labels:
          app.kubernetes.io/managed-by: karpenter-migrate
        name: pci-hardened-golden-image-workers-us-east-1-2021091412000000001
      spec:
        amiFamily: AL2
        amiSelectorTerms:
        - id: ami-06c60a2b386b74dc4
        blockDeviceMappings:
        - deviceName: /dev/xvda
          ebs:
            encrypted: true
            kmsKeyID: arn:aws:kms:us-east-1:111122223333:key/1234abcd-12ab-34cd-56ef-1234567890ab
            volumeSize: 100Gi
            volumeType: gp2
        kubelet:
          kubeReserved:
            cpu: 250m
            memory: 1Gi
          maxPods: 110
        metadataOptions:
          httpEndpoint: enabled
          httpProtocolIPv6: disabled
          httpPutResponseHopLimit: 2
          httpTokens: required
        role: legacy-node
        securityGroupSelectorTerms:
        - id: sg-0c70b5b562d758a00
        subnetSelectorTerms:
        - id: subnet-01c21d4b4ed041fe6
        - id: subnet-02513a87875fc856b
        - id: subnet-03df7f601a5f1f1cd
        userData: |
          MIME-Version: 1.0
          Content-Type: multipart/mixed; boundary="BOUNDARY"

          --BOUNDARY
          Content-Type: text/x-shellscript

          #!/bin/bash
          set -o errexit
          export MONITORING_API_KEY=example-0000-not-a-real-key-0000
          /opt/monitoring/install --key "$MONITORING_API_KEY"
          jq '. * {"allowedUnsafeSysctls":["net.core.somaxconn"]}' /etc/kubernetes/kubelet/kubelet-config.json > /etc/kubernetes/kubelet/kubelet-config.json.new && mv /etc/kubernetes/kubelet/kubelet-config.json.new /etc/kubernetes/kubelet/kubelet-config.json

          # Karpenter calls bootstrap.sh after this script, so the rest waits for the kubelet.
          (
          until pgrep -x kubelet >/dev/null; do sleep 1; done
          systemctl restart auditd
          ) >>/var/log/post-bootstrap.log 2>&1 &

          --BOUNDARY--
    - apiVersion: karpenter.k8s.aws/v1
      kind: EC2NodeClass
      metadata:
        labels:
          app.kubernetes.io/managed-by: karpenter-migrate
        name: prod-apps
      spec:
        amiSelectorTerms:
        - alias: al2@v20251120
        blockDeviceMappings:
        - deviceName: /dev/xvda
          ebs:
            deleteOnTermination: true
            volumeSize: 80Gi
            volumeType: gp3
        kubelet:
          maxPods: 110
        metadataOptions:
          httpEndpoint: enabled
          httpProtocolIPv6: disabled
          httpPutResponseHopLimit: 2
          httpTokens: optional
        role: legacy-node
        securityGroupSelectorTerms:
        - id: sg-0b55ca6be8575ae4a
        subnetSelectorTerms:
        - id: subnet-01c21d4b4ed041fe6
        - id: subnet-02513a87875fc856b
        - id: subnet-03df7f601a5f1f1cd
        userData: |
          MIME-Version: 1.0
          Content-Type: multipart/mixed; boundary="BOUNDARY"

          --BOUNDARY
          Content-Type: text/x-shellscript

          #!/bin/bash
          echo 'vm.max_map_count = 262144' > /etc/sysctl.d/90-search.conf
          sysctl --system

          --BOUNDARY--
    - apiVersion: karpenter.sh/v1
      kind: NodePool
      metadata:
        labels:
          app.kubernetes.io/managed-by: karpenter-migrate
        name: legacy-batch-batchnodegroup-spot-and-on-demand-mixed-ins-106859
      spec:
        disruption:
          budgets:
          - nodes: "5"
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
          cpu: "72"
          memory: 288Gi
        template:
          metadata:
            labels:
              role: batch
          spec:
            expireAfter: Never
            nodeClassRef:
              group: karpenter.k8s.aws
              kind: EC2NodeClass
              name: legacy-batch-batchnodegroup-spot-and-on-demand-mixed-ins-106859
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
              - c5.xlarge
              - c5a.xlarge
              - m5.xlarge
            - key: karpenter.sh/capacity-type
              operator: In
              values:
              - spot
            - key: topology.kubernetes.io/zone
              operator: In
              values:
              - us-east-1a
              - us-east-1b
              - us-east-1c
            taints:
            - effect: NoSchedule
              key: batch
            - effect: NoSchedule
              key: karpenter.sh/migrated
    - apiVersion: karpenter.sh/v1
      kind: NodePool
      metadata:
        labels:
          app.kubernetes.io/managed-by: karpenter-migrate
        name: legacy-batch-batchnodegroup-spot-and-on-demand-mixed-ins-de4a3f
      spec:
        disruption:
          budgets:
          - nodes: "5"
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
          cpu: "40"
          memory: 160Gi
        template:
          metadata:
            labels:
              role: batch
          spec:
            expireAfter: Never
            nodeClassRef:
              group: karpenter.k8s.aws
              kind: EC2NodeClass
              name: legacy-batch-batchnodegroup-spot-and-on-demand-mixed-ins-de4a3f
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
              - c5.xlarge
              - c5a.xlarge
              - m5.xlarge
            - key: karpenter.sh/capacity-type
              operator: In
              values:
              - on-demand
            - key: topology.kubernetes.io/zone
              operator: In
              values:
              - us-east-1a
              - us-east-1b
              - us-east-1c
            taints:
            - effect: NoSchedule
              key: batch
            - effect: NoSchedule
              key: karpenter.sh/migrated
        weight: 1
    - apiVersion: karpenter.sh/v1
      kind: NodePool
      metadata:
        labels:
          app.kubernetes.io/managed-by: karpenter-migrate
        name: pci-hardened-golden-image-workers-us-east-1-2021091412000000001
      spec:
        disruption:
          budgets:
          - nodes: "5"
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
          cpu: "56"
          memory: 448Gi
        template:
          metadata:
            labels:
              compliance: pci
          spec:
            expireAfter: Never
            nodeClassRef:
              group: karpenter.k8s.aws
              kind: EC2NodeClass
              name: pci-hardened-golden-image-workers-us-east-1-2021091412000000001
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
              - r5.xlarge
            - key: karpenter.sh/capacity-type
              operator: In
              values:
              - on-demand
            - key: topology.kubernetes.io/zone
              operator: In
              values:
              - us-east-1a
              - us-east-1b
              - us-east-1c
            taints:
            - effect: NoSchedule
              key: compliance
              value: pci
            - effect: NoSchedule
              key: karpenter.sh/migrated
    - apiVersion: karpenter.sh/v1
      kind: NodePool
      metadata:
        labels:
          app.kubernetes.io/managed-by: karpenter-migrate
        name: prod-apps
      spec:
        disruption:
          budgets:
          - nodes: "5"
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
          cpu: "104"
          memory: 416Gi
        template:
          metadata:
            labels:
              role: apps
          spec:
            expireAfter: Never
            nodeClassRef:
              group: karpenter.k8s.aws
              kind: EC2NodeClass
              name: prod-apps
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
              - m5.xlarge
            - key: karpenter.sh/capacity-type
              operator: In
              values:
              - on-demand
            - key: topology.kubernetes.io/zone
              operator: In
              values:
              - us-east-1a
              - us-east-1b
              - us-east-1c
            taints:
            - effect: NoSchedule
              key: karpenter.sh/migrated
  - kind: tolerate-daemonsets
    summary: Let 1 DaemonSet tolerate the migration taint
    undo: Remove the toleration, once the tainted nodes are gone
    workloads:
    - DaemonSet/kube-system/aws-node-termination-handler
  - kind: probe-pools
    summary: Launch and remove a probe node for 4 pools
    undo: Remove any probe that is left
    pools:
    - legacy-batch-batchnodegroup-spot-and-on-demand-mixed-ins-106859
    - legacy-batch-batchnodegroup-spot-and-on-demand-mixed-ins-de4a3f
    - pci-hardened-golden-image-workers-us-east-1-2021091412000000001
    - prod-apps
  gate: Every class and pool is Ready, and a probe node of each pool in use has come up with its DaemonSets.
  undo: Delete the pools and classes, and then remove any toleration from DaemonSets.
- name: shift-1
  summary: Bring up nodes in every zone that the wave uses, then roll 1 workload onto them.
  steps:
  - kind: shift-workloads
    summary: Give 1 workload the toleration and a required affinity to Karpenter's nodes
    undo: Remove the toleration and the affinity
    workloads:
    - Deployment/apps/billing
  gate: Each workload is rolled out on Karpenter's nodes with its hard spread intact, and stays healthy for 30s.
  undo: Make room in the groups, then remove the patches, which rolls the workloads back.
- name: shift-2
  summary: Bring up nodes in every zone that the wave uses, then roll 7 workloads onto them.
  steps:
  - kind: shift-workloads
    summary: Give 7 workloads the toleration and a required affinity to Karpenter's nodes
    undo: Remove the toleration and the affinity
    workloads:
    - Deployment/apps/accounts
    - Deployment/apps/gateway
    - Deployment/apps/overprovisioning
    - Deployment/apps/portal
    - Deployment/batch/transcoder
    - Deployment/kube-system/coredns
    - Deployment/pci/card-vault
  gate: Each workload is rolled out on Karpenter's nodes with its hard spread intact, and stays healthy for 30s.
  undo: Make room in the groups, then remove the patches, which rolls the workloads back.
- name: cutover
  summary: Hand scaling over to Karpenter. No workload moves.
  steps:
  - kind: apply-objects
    summary: Remove the migration taint from 4 NodePools
    undo: Taint the pools again
    objects:
    - apiVersion: karpenter.sh/v1
      kind: NodePool
      metadata:
        labels:
          app.kubernetes.io/managed-by: karpenter-migrate
        name: legacy-batch-batchnodegroup-spot-and-on-demand-mixed-ins-106859
      spec:
        disruption:
          budgets:
          - nodes: "5"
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
          cpu: "72"
          memory: 288Gi
        template:
          metadata:
            labels:
              role: batch
          spec:
            expireAfter: Never
            nodeClassRef:
              group: karpenter.k8s.aws
              kind: EC2NodeClass
              name: legacy-batch-batchnodegroup-spot-and-on-demand-mixed-ins-106859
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
              - c5.xlarge
              - c5a.xlarge
              - m5.xlarge
            - key: karpenter.sh/capacity-type
              operator: In
              values:
              - spot
            - key: topology.kubernetes.io/zone
              operator: In
              values:
              - us-east-1a
              - us-east-1b
              - us-east-1c
            taints:
            - effect: NoSchedule
              key: batch
    - apiVersion: karpenter.sh/v1
      kind: NodePool
      metadata:
        labels:
          app.kubernetes.io/managed-by: karpenter-migrate
        name: legacy-batch-batchnodegroup-spot-and-on-demand-mixed-ins-de4a3f
      spec:
        disruption:
          budgets:
          - nodes: "5"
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
          cpu: "40"
          memory: 160Gi
        template:
          metadata:
            labels:
              role: batch
          spec:
            expireAfter: Never
            nodeClassRef:
              group: karpenter.k8s.aws
              kind: EC2NodeClass
              name: legacy-batch-batchnodegroup-spot-and-on-demand-mixed-ins-de4a3f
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
              - c5.xlarge
              - c5a.xlarge
              - m5.xlarge
            - key: karpenter.sh/capacity-type
              operator: In
              values:
              - on-demand
            - key: topology.kubernetes.io/zone
              operator: In
              values:
              - us-east-1a
              - us-east-1b
              - us-east-1c
            taints:
            - effect: NoSchedule
              key: batch
        weight: 1
    - apiVersion: karpenter.sh/v1
      kind: NodePool
      metadata:
        labels:
          app.kubernetes.io/managed-by: karpenter-migrate
        name: pci-hardened-golden-image-workers-us-east-1-2021091412000000001
      spec:
        disruption:
          budgets:
          - nodes: "5"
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
          cpu: "56"
          memory: 448Gi
        template:
          metadata:
            labels:
              compliance: pci
          spec:
            expireAfter: Never
            nodeClassRef:
              group: karpenter.k8s.aws
              kind: EC2NodeClass
              name: pci-hardened-golden-image-workers-us-east-1-2021091412000000001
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
              - r5.xlarge
            - key: karpenter.sh/capacity-type
              operator: In
              values:
              - on-demand
            - key: topology.kubernetes.io/zone
              operator: In
              values:
              - us-east-1a
              - us-east-1b
              - us-east-1c
            taints:
            - effect: NoSchedule
              key: compliance
              value: pci
    - apiVersion: karpenter.sh/v1
      kind: NodePool
      metadata:
        labels:
          app.kubernetes.io/managed-by: karpenter-migrate
        name: prod-apps
      spec:
        disruption:
          budgets:
          - nodes: "5"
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
          cpu: "104"
          memory: 416Gi
        template:
          metadata:
            labels:
              role: apps
          spec:
            expireAfter: Never
            nodeClassRef:
              group: karpenter.k8s.aws
              kind: EC2NodeClass
              name: prod-apps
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
              - m5.xlarge
            - key: karpenter.sh/capacity-type
              operator: In
              values:
              - on-demand
            - key: topology.kubernetes.io/zone
              operator: In
              values:
              - us-east-1a
              - us-east-1b
              - us-east-1c
  - kind: stop-autoscaler
    summary: Narrow Deployment/kube-system/cluster-autoscaler to legacy-edge
    undo: Restore its flags
  gate: Cluster Autoscaler runs again, and scales only the groups that are kept autoscaled.
  undo: Restore Cluster Autoscaler, then close the pools again.
- name: drain
  summary: 'Empty the groups one by one: capacity first, then eviction, then the empty instances.'
  steps:
  - kind: cordon-groups
    summary: Cordon the nodes of 3 groups
    undo: Uncordon them
    groups:
    - Prod_Apps
    - legacy-batch-BatchNodeGroup-spot-and-on-demand-mixed-instances-1QX7Z4K2M9ABC
    - pci-hardened-golden-image-workers-us-east-1-2021091412000000001
  - kind: drain-groups
    summary: Drain Prod_Apps down to 0 nodes
    undo: Restore the group's sizes, and wait for its nodes
    groups:
    - Prod_Apps
  - kind: drain-groups
    summary: Drain legacy-batch-BatchNodeGroup-spot-and-on-demand-mixed-instances-1QX7Z4K2M9ABC down to 0 nodes
    undo: Restore the group's sizes, and wait for its nodes
    groups:
    - legacy-batch-BatchNodeGroup-spot-and-on-demand-mixed-instances-1QX7Z4K2M9ABC
  - kind: drain-groups
    summary: Drain pci-hardened-golden-image-workers-us-east-1-2021091412000000001 down to 0 nodes
    undo: Restore the group's sizes, and wait for its nodes
    groups:
    - pci-hardened-golden-image-workers-us-east-1-2021091412000000001
  gate: Every group is at its floor, and nothing that ran is Pending.
  undo: Regrow the groups for today's pods and uncordon them, then drain Karpenter's nodes.
- name: finalize
  summary: Remove what only the migration needed, and let Karpenter consolidate.
  steps:
  - kind: unshift-workloads
    summary: Remove the toleration and affinity from 8 workloads
    undo: 'Nothing: they are as they began'
    workloads:
    - Deployment/apps/accounts
    - Deployment/apps/billing
    - Deployment/apps/gateway
    - Deployment/apps/overprovisioning
    - Deployment/apps/portal
    - Deployment/batch/transcoder
    - Deployment/kube-system/coredns
    - Deployment/pci/card-vault
  - kind: remove-tainted-nodes
    summary: Empty and delete the nodes that carry the migration taint
    undo: 'Nothing: Karpenter launches nodes as they are needed'
  - kind: untolerate-daemonsets
    summary: Remove the toleration from 1 DaemonSet
    undo: 'Nothing: they are as they began'
    workloads:
    - DaemonSet/kube-system/aws-node-termination-handler
  - kind: apply-objects
    summary: Set the lasting limits and disruption settings of 4 NodePools
    undo: Restore the migration's limits, and stop disruption
    objects:
    - apiVersion: karpenter.sh/v1
      kind: NodePool
      metadata:
        labels:
          app.kubernetes.io/managed-by: karpenter-migrate
        name: legacy-batch-batchnodegroup-spot-and-on-demand-mixed-ins-106859
      spec:
        disruption:
          budgets:
          - nodes: "5"
            reasons:
            - Empty
          - nodes: "1"
            reasons:
            - Underutilized
            - Drifted
          consolidateAfter: 45m
          consolidationPolicy: WhenEmptyOrUnderutilized
        limits:
          cpu: "24"
          memory: 96Gi
        template:
          metadata:
            labels:
              role: batch
          spec:
            expireAfter: Never
            nodeClassRef:
              group: karpenter.k8s.aws
              kind: EC2NodeClass
              name: legacy-batch-batchnodegroup-spot-and-on-demand-mixed-ins-106859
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
              - c5.xlarge
              - c5a.xlarge
              - m5.xlarge
            - key: karpenter.sh/capacity-type
              operator: In
              values:
              - spot
            - key: topology.kubernetes.io/zone
              operator: In
              values:
              - us-east-1a
              - us-east-1b
              - us-east-1c
            taints:
            - effect: NoSchedule
              key: batch
    - apiVersion: karpenter.sh/v1
      kind: NodePool
      metadata:
        labels:
          app.kubernetes.io/managed-by: karpenter-migrate
        name: legacy-batch-batchnodegroup-spot-and-on-demand-mixed-ins-de4a3f
      spec:
        disruption:
          budgets:
          - nodes: "5"
            reasons:
            - Empty
          - nodes: "1"
            reasons:
            - Underutilized
            - Drifted
          consolidateAfter: 45m
          consolidationPolicy: WhenEmptyOrUnderutilized
        limits:
          cpu: "8"
          memory: 32Gi
        template:
          metadata:
            labels:
              role: batch
          spec:
            expireAfter: Never
            nodeClassRef:
              group: karpenter.k8s.aws
              kind: EC2NodeClass
              name: legacy-batch-batchnodegroup-spot-and-on-demand-mixed-ins-de4a3f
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
              - c5.xlarge
              - c5a.xlarge
              - m5.xlarge
            - key: karpenter.sh/capacity-type
              operator: In
              values:
              - on-demand
            - key: topology.kubernetes.io/zone
              operator: In
              values:
              - us-east-1a
              - us-east-1b
              - us-east-1c
            taints:
            - effect: NoSchedule
              key: batch
        weight: 1
    - apiVersion: karpenter.sh/v1
      kind: NodePool
      metadata:
        labels:
          app.kubernetes.io/managed-by: karpenter-migrate
        name: pci-hardened-golden-image-workers-us-east-1-2021091412000000001
      spec:
        disruption:
          budgets:
          - nodes: "5"
            reasons:
            - Empty
          - nodes: "1"
            reasons:
            - Underutilized
            - Drifted
          consolidateAfter: 10m
          consolidationPolicy: WhenEmptyOrUnderutilized
        limits:
          cpu: "16"
          memory: 128Gi
        template:
          metadata:
            labels:
              compliance: pci
          spec:
            expireAfter: Never
            nodeClassRef:
              group: karpenter.k8s.aws
              kind: EC2NodeClass
              name: pci-hardened-golden-image-workers-us-east-1-2021091412000000001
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
              - r5.xlarge
            - key: karpenter.sh/capacity-type
              operator: In
              values:
              - on-demand
            - key: topology.kubernetes.io/zone
              operator: In
              values:
              - us-east-1a
              - us-east-1b
              - us-east-1c
            taints:
            - effect: NoSchedule
              key: compliance
              value: pci
    - apiVersion: karpenter.sh/v1
      kind: NodePool
      metadata:
        labels:
          app.kubernetes.io/managed-by: karpenter-migrate
        name: prod-apps
      spec:
        disruption:
          budgets:
          - nodes: "5"
            reasons:
            - Empty
          - nodes: "1"
            reasons:
            - Underutilized
            - Drifted
          consolidateAfter: 10m
          consolidationPolicy: WhenEmptyOrUnderutilized
        limits:
          cpu: "40"
          memory: 160Gi
        template:
          metadata:
            labels:
              role: apps
          spec:
            expireAfter: Never
            nodeClassRef:
              group: karpenter.k8s.aws
              kind: EC2NodeClass
              name: prod-apps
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
              - m5.xlarge
            - key: karpenter.sh/capacity-type
              operator: In
              values:
              - on-demand
            - key: topology.kubernetes.io/zone
              operator: In
              values:
              - us-east-1a
              - us-east-1b
              - us-east-1c
  gate: No migration taint or toleration is left.
  undo: Stop the pools' disruption, so that no pod moves while the groups come back.
- name: retire
  summary: Delete the way back. It runs only when named.
  steps:
  - kind: delete-groups
    summary: Delete 3 emptied groups
    undo: None
    groups:
    - Prod_Apps
    - legacy-batch-BatchNodeGroup-spot-and-on-demand-mixed-instances-1QX7Z4K2M9ABC
    - pci-hardened-golden-image-workers-us-east-1-2021091412000000001
  gate: What it deletes is gone.
  undo: 'None: this phase cannot be undone.'
