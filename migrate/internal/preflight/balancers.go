package preflight

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/balancer"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// loadBalancers says nothing where no node is a target.
func (c *checker) loadBalancers(ctx context.Context) ([]Check, error) {
	balancers := balancer.New(c.Run)
	switch err := balancers.Refresh(ctx, c.view); {
	case apierrors.IsForbidden(err):
		return []Check{found(c.from(plan.Coexist), seePermissions, "you may not list services, which tell whether a node is behind a load balancer")}, nil
	case err != nil || !balancers.Any():
		return nil, err
	}
	faults := c.rollsPastTargets(balancers)
	if balancers.Failure() != nil {
		faults = append(faults, found(Warn,
			"allow elasticloadbalancing:DescribeTargetGroups and DescribeTargetHealth, or set pace.loadBalancerDelay to your longest deregistration delay",
			"target health cannot be read, so each node gets %s to leave its load balancers: %v", balancers.Delay(), balancers.Failure()))
	}
	return orPassed(faults, "nodes will leave their load balancers before they are terminated"), nil
}

// rollsPastTargets names the workloads behind a Local Service that a wave is still to roll, or finalize to unpatch.
func (c *checker) rollsPastTargets(balancers *balancer.Set) (faults []Check) {
	for _, w := range c.movers() {
		if w.move == workload.Shift && slices.ContainsFunc(w.Pods, func(pod *corev1.Pod) bool { return len(balancers.Fellows(c.view, pod)) > 0 }) {
			faults = append(faults, found(Warn, "give it a minReadySeconds that outlasts the health checks or, before its shift, plan again with it in no wave",
				"%s is behind a Service with externalTrafficPolicy: Local, and its rollout in %s may leave that no healthy target", w.Ref, w.phase))
		}
	}
	return faults
}
