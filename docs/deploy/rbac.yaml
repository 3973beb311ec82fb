# The least that karpenter-migrate needs in Kubernetes. As it stands this binds the
# Job's ServiceAccount; add your own user or group to the subjects to run it yourself.
apiVersion: v1
kind: Namespace
metadata:
  name: karpenter-migrate
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: karpenter-migrate
  namespace: karpenter-migrate
---
# Enough for scan and plan.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: karpenter-migrate-read
rules:
  - apiGroups: [""]
    resources: [namespaces, nodes, pods, services, serviceaccounts, resourcequotas, persistentvolumeclaims, persistentvolumes]
    verbs: [list]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [aws-auth, cluster-autoscaler-priority-expander, kube-root-ca.crt]
    verbs: [get, list]
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets, daemonsets]
    verbs: [list]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [list]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    verbs: [list]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - nodepools.karpenter.sh
      - nodeclaims.karpenter.sh
      - nodeoverlays.karpenter.sh
      - ec2nodeclasses.karpenter.k8s.aws
      - provisioners.karpenter.sh
      - machines.karpenter.sh
      - awsnodetemplates.karpenter.k8s.aws
    verbs: [list]
  - apiGroups: [karpenter.sh, karpenter.k8s.aws]
    resources: [nodepools, ec2nodeclasses]
    verbs: [list]
  # Optional: what else selects nodes, and the pods' subnets under custom networking. Without these, that is unknown.
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [list]
  - apiGroups: [elbv2.k8s.aws]
    resources: [targetgroupbindings]
    verbs: [list]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list]
  - apiGroups: [crd.k8s.amazonaws.com]
    resources: [eniconfigs]
    verbs: [list]
  # Optional: how many replicas a custom controller wants. Without it, its pods are counted.
  - apiGroups: ["*"]
    resources: ["*/scale"]
    verbs: [get]
---
# With the read role, enough for diff, preflight, status, verify, apply and rollback.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: karpenter-migrate-apply
rules:
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [karpenter-migrate]
    verbs: [get]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, watch, patch]
  - apiGroups: [""]
    resources: [pods, persistentvolumeclaims]
    verbs: [watch]
  # Only for a plan of optimize, whose rollback puts do-not-disrupt on running Jobs and bare pods.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets, daemonsets]
    verbs: [get, watch, patch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [watch]
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [get, watch, patch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, watch, create, patch, delete]
  - apiGroups: [karpenter.sh, karpenter.k8s.aws]
    resources: [nodepools, ec2nodeclasses]
    verbs: [get, create, patch, delete]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims]
    verbs: [list, delete]
  # For the placeholder pods. Not needed if you create the class yourself; see ../placeholders.md.
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [create]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    resourceNames: [karpenter-migrate]
    verbs: [delete]
  # For retire. Add your Cluster Autoscaler's name if it is another.
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [cluster-autoscaler, cluster-autoscaler-aws-cluster-autoscaler]
    verbs: [delete]
---
# The journal, the lock and the placeholder pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: karpenter-migrate-apply
  namespace: karpenter-migrate
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, create, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: karpenter-migrate-read
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: karpenter-migrate-read}
subjects:
  - {kind: ServiceAccount, name: karpenter-migrate, namespace: karpenter-migrate}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: karpenter-migrate-apply
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: karpenter-migrate-apply}
subjects:
  - {kind: ServiceAccount, name: karpenter-migrate, namespace: karpenter-migrate}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: karpenter-migrate-apply
  namespace: karpenter-migrate
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: karpenter-migrate-apply}
subjects:
  - {kind: ServiceAccount, name: karpenter-migrate, namespace: karpenter-migrate}
