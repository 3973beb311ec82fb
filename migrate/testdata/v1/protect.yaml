apiVersion: v1
data:
  header: '{"apiVersion":"karpenter-migrate/v1","plan":"sha256:718f792539003c660b5c94533e8ef91c947830b2c5c68ec07905b7cad9463a42","strategy":"taint","phases":{"protect":{"started":"2000-01-01T00:00:00Z"}}}'
  records: '[{"kind":"object","subject":"PodDisruptionBudget/default/web","phase":"protect"}]'
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/managed-by: karpenter-migrate
  name: journal-0
  namespace: karpenter-migrate
