# Applies a plan from inside the cluster. See fleets.md.
apiVersion: batch/v1
kind: Job
metadata:
  name: karpenter-migrate
  namespace: karpenter-migrate
spec:
  backoffLimit: 6
  podFailurePolicy:
    rules:
      # A failed preflight or bad input does not pass by trying again.
      - action: FailJob
        onExitCodes: {operator: In, values: [1, 2]}
  template:
    spec:
      serviceAccountName: karpenter-migrate
      restartPolicy: Never
      terminationGracePeriodSeconds: 90
      # A group that the plan keeps.
      nodeSelector:
        eks.amazonaws.com/nodegroup: system
      tolerations:
        - {key: CriticalAddonsOnly, operator: Exists}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: karpenter.sh/nodepool, operator: DoesNotExist}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: apply
          image: your-registry/karpenter-migrate:your-tag
          command: [karpenter-migrate]
          args: [apply, plan.yaml, --through, finalize, --yes, --log-format, json]
          workingDir: /plan
          resources:
            requests: {cpu: 100m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: plan, mountPath: /plan, readOnly: true}
      volumes:
        - name: plan
          secret: {secretName: plan, defaultMode: 0440}
