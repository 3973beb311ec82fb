# A journal in the second format, after two rounds. Every later release must
# be able to roll back from it, so this file is never changed.
apiVersion: v1
kind: ConfigMap
metadata:
  name: journal-0
  namespace: karpenter-migrate
  labels:
    app.kubernetes.io/managed-by: karpenter-migrate
data:
  header: |
    {"apiVersion":"karpenter-migrate/v2","rounds":[
    {"strategy":"cordon","plans":["sha256:0b8b52a4a4282039c44fe67394060d247c078a7b9586830b03e2e4079cf624a2"],"phases":[
    {"name":"protect","groups":["own"],"started":"2026-01-05T00:00:00Z","finished":"2026-01-05T00:00:00Z"},
    {"name":"coexist","groups":["own"],"started":"2026-01-05T00:00:00Z","finished":"2026-01-05T00:00:07Z"},
    {"name":"cutover","groups":["own"],"started":"2026-01-05T00:00:07Z","finished":"2026-01-05T00:00:09Z"},
    {"name":"drain","groups":["own"],"started":"2026-01-05T00:00:09Z","finished":"2026-01-05T00:00:16Z"},
    {"name":"finalize","groups":["own"],"started":"2026-01-05T00:00:16Z","finished":"2026-01-05T00:00:17Z"}]},
    {"strategy":"taint","plans":["sha256:55879a1a8726185e3442e79deafe22c5d8989a84582c4fb57ec06de312e39f2e"],"phases":[
    {"name":"protect","groups":["managed"],"started":"2026-01-05T00:01:17Z","finished":"2026-01-05T00:01:17Z"},
    {"name":"coexist","groups":["managed"],"started":"2026-01-05T00:01:17Z","finished":"2026-01-05T00:01:25Z"},
    {"name":"shift-1","started":"2026-01-05T00:01:25Z","finished":"2026-01-05T00:01:29Z"},
    {"name":"cutover","groups":["managed"],"started":"2026-01-05T00:01:29Z","finished":"2026-01-05T00:01:31Z"},
    {"name":"drain","groups":["managed"],"started":"2026-01-05T00:01:31Z","finished":"2026-01-05T00:01:39Z"},
    {"name":"finalize","groups":["managed"],"started":"2026-01-05T00:01:39Z","finished":"2026-01-05T00:01:46Z"}]}]}
  records: |
    [{"kind":"autoscaler","subject":"Deployment/kube-system/cluster-autoscaler","phase":"cutover","data":{"replicas":1,"container":"aws-cluster-autoscaler","command":["./cluster-autoscaler","--cloud-provider=aws","--namespace=kube-system","--node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/sweep","--logtostderr=true","--stderrthreshold=info","--v=4"]}},
    {"kind":"autoscaler/1","subject":"Deployment/kube-system/cluster-autoscaler","round":1,"phase":"cutover","data":{"replicas":1,"container":"aws-cluster-autoscaler","command":["./cluster-autoscaler","--cloud-provider=aws","--namespace=kube-system","--node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/sweep,eks:cluster-name=sweep","--logtostderr=true","--stderrthreshold=info","--v=4"]}},
    {"kind":"canary","subject":"own","phase":"drain","data":null},
    {"kind":"form/1","subject":"NodePool/own","round":1,"phase":"finalize","data":{"apiVersion":"karpenter.sh/v1","kind":"NodePool","metadata":{"labels":{"app.kubernetes.io/managed-by":"karpenter-migrate"},"name":"own"},"spec":{"disruption":{"budgets":[{"nodes":"10","reasons":["Empty"]},{"nodes":"1","reasons":["Underutilized","Drifted"]}],"consolidateAfter":"10m","consolidationPolicy":"WhenEmpty"},"limits":{"cpu":"8","memory":"32Gi"},"template":{"spec":{"expireAfter":"Never","nodeClassRef":{"group":"karpenter.k8s.aws","kind":"EC2NodeClass","name":"own"},"requirements":[{"key":"kubernetes.io/os","operator":"In","values":["linux"]},{"key":"kubernetes.io/arch","operator":"In","values":["amd64"]},{"key":"node.kubernetes.io/instance-type","operator":"In","values":["m6i.large"]},{"key":"karpenter.sh/capacity-type","operator":"In","values":["on-demand"]},{"key":"topology.kubernetes.io/zone","operator":"In","values":["us-east-1a"]}]}}}}},
    {"kind":"group","subject":"managed","round":1,"phase":"drain","data":{"managed":true,"minSize":2,"maxSize":6,"desiredSize":2}},
    {"kind":"group","subject":"own","phase":"drain","data":{"managed":false,"minSize":1,"maxSize":4,"desiredSize":1}},
    {"kind":"object","subject":"EC2NodeClass/managed","round":1,"phase":"coexist"},
    {"kind":"object","subject":"EC2NodeClass/own","phase":"coexist"},
    {"kind":"object","subject":"NodePool/managed","round":1,"phase":"coexist"},
    {"kind":"object","subject":"NodePool/own","phase":"coexist"},
    {"kind":"object","subject":"PodDisruptionBudget/default/web","round":1,"phase":"protect"},
    {"kind":"proof","subject":"NodePool/managed","round":1,"phase":"coexist","data":"ac4b6aaad0333a0f"},
    {"kind":"proof","subject":"NodePool/own","phase":"coexist","data":"21ab53152c84f4ea"},
    {"kind":"spread","subject":"Deployment/default/web","phase":"coexist","data":{"zones":1,"nodes":2}},
    {"kind":"spread","subject":"Deployment/kube-system/coredns","phase":"coexist","data":{"zones":2,"nodes":2}},
    {"kind":"spread","subject":"Deployment/kube-system/karpenter","phase":"coexist","data":{"zones":2,"nodes":2}},
    {"kind":"spread","subject":"StatefulSet/default/queue","phase":"coexist","data":{"zones":1,"nodes":2}},
    {"kind":"template/do-not-disrupt","subject":"CronJob/default/report","phase":"protect","data":{}},
    {"kind":"template/prefer","subject":"Deployment/default/web","round":1,"phase":"shift-1","data":{"ready":2}},
    {"kind":"template/roll","subject":"Deployment/default/admin","phase":"cutover","data":{}}]
