# A journal in the first format, with every kind of record. Every later release
# must be able to roll back from it, so this file is never changed.
apiVersion: v1
kind: ConfigMap
metadata:
  name: journal-0
  namespace: karpenter-migrate
  labels:
    app.kubernetes.io/managed-by: karpenter-migrate
data:
  header: |
    {"apiVersion":"karpenter-migrate/v1","plan":"sha256:0123","strategy":"taint","stopped":"interrupted","phases":{
    "protect":{"started":"2026-01-05T09:00:00Z","finished":"2026-01-05T09:00:10Z"},
    "coexist":{"started":"2026-01-05T09:01:00Z","finished":"2026-01-05T09:04:00Z"},
    "shift-1":{"started":"2026-01-05T10:00:00Z","finished":"2026-01-05T10:03:00Z"},
    "cutover":{"started":"2026-01-06T09:00:00Z","finished":"2026-01-06T09:00:30Z"},
    "drain":{"started":"2026-01-06T10:00:00Z"}}}
  records: |
    [{"kind":"autoscaler","subject":"Deployment/kube-system/cluster-autoscaler","phase":"cutover","data":{"replicas":1,"container":"aws-cluster-autoscaler","command":["./cluster-autoscaler","--cloud-provider=aws","--namespace=kube-system","--node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/sweep","--logtostderr=true","--stderrthreshold=info","--v=4"]}},
    {"kind":"group","subject":"managed","phase":"drain","data":{"managed":true,"minSize":2,"maxSize":6,"desiredSize":2}},
    {"kind":"group","subject":"own","phase":"drain","data":{"managed":false,"minSize":1,"maxSize":4,"desiredSize":1,"suspended":["AZRebalance"]}},
    {"kind":"object","subject":"EC2NodeClass/managed","phase":"coexist"},
    {"kind":"object","subject":"EC2NodeClass/own","phase":"coexist"},
    {"kind":"object","subject":"NodePool/managed","phase":"coexist"},
    {"kind":"object","subject":"NodePool/own","phase":"coexist"},
    {"kind":"object","subject":"PodDisruptionBudget/default/web","phase":"protect"},
    {"kind":"probe","subject":"NodePool/own-probe-5b3975","phase":"coexist"},
    {"kind":"spread","subject":"Deployment/default/web","phase":"coexist","data":{"zones":2,"nodes":2}},
    {"kind":"template/do-not-disrupt","subject":"CronJob/default/report","phase":"protect","data":{}},
    {"kind":"template/pin","subject":"Deployment/default/web","phase":"shift-1","data":{"affinity":{}}},
    {"kind":"template/roll","subject":"Deployment/default/admin","phase":"cutover","data":{}},
    {"kind":"template/tolerate","subject":"DaemonSet/default/logs","phase":"coexist","data":{}},
    {"kind":"template/tolerate","subject":"Deployment/default/web","phase":"shift-1","data":{}}]
