apiVersion: v1
data:
  header: '{"apiVersion":"karpenter-migrate/v1","plan":"sha256:718f792539003c660b5c94533e8ef91c947830b2c5c68ec07905b7cad9463a42","strategy":"taint","phases":{"coexist":{"started":"2000-01-01T00:00:01Z","finished":"2000-01-01T00:00:08Z"},"cutover":{"started":"2000-01-01T00:00:12Z"},"protect":{"started":"2000-01-01T00:00:00Z","finished":"2000-01-01T00:00:01Z"},"shift-1":{"started":"2000-01-01T00:00:08Z","finished":"2000-01-01T00:00:12Z"}}}'
  records: '[{"kind":"object","subject":"EC2NodeClass/managed","phase":"coexist"},{"kind":"object","subject":"EC2NodeClass/own","phase":"coexist"},{"kind":"object","subject":"NodePool/managed","phase":"coexist"},{"kind":"object","subject":"NodePool/own","phase":"coexist"},{"kind":"object","subject":"PodDisruptionBudget/default/web","phase":"protect"},{"kind":"spread","subject":"Deployment/default/web","phase":"coexist","data":{"zones":1,"nodes":2}},{"kind":"spread","subject":"Deployment/kube-system/coredns","phase":"coexist","data":{"zones":2,"nodes":2}},{"kind":"spread","subject":"Deployment/kube-system/karpenter","phase":"coexist","data":{"zones":2,"nodes":2}},{"kind":"spread","subject":"StatefulSet/default/queue","phase":"coexist","data":{"zones":1,"nodes":2}},{"kind":"template/do-not-disrupt","subject":"CronJob/default/report","phase":"protect","data":{}},{"kind":"template/pin","subject":"Deployment/default/web","phase":"shift-1","data":{}},{"kind":"template/tolerate","subject":"DaemonSet/default/logs","phase":"coexist","data":{}},{"kind":"template/tolerate","subject":"Deployment/default/web","phase":"shift-1","data":{}}]'
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/managed-by: karpenter-migrate
  name: journal-0
  namespace: karpenter-migrate
