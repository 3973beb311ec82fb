# A journal in the second format, after a coexist that created the placeholders' PriorityClass.
# Every later release must be able to roll back from it, so this file is never changed.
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
    {"name":"coexist","groups":["own"],"started":"2026-01-05T00:00:00Z","finished":"2026-01-05T00:00:07Z"}]}]}
  records: |
    [{"kind":"object","subject":"EC2NodeClass/own","phase":"coexist"},
    {"kind":"object","subject":"NodePool/own","phase":"coexist"},
    {"kind":"priority-class","subject":"PriorityClass/karpenter-migrate","phase":"protect"},
    {"kind":"proof","subject":"NodePool/own","phase":"coexist","data":"21ab53152c84f4ea"},
    {"kind":"template/do-not-disrupt","subject":"CronJob/default/report","phase":"protect","data":{}}]
