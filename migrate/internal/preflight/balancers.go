package preflight

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/balancer"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

// loadBalancers says nothing where no node is a target.
func (c *checker) loadBalancers(ctx context.Context) ([]Check, error) {
	balancers := balancer.New(c.Run)
	switch err := balancers.Refresh(ctx, c.view); {
	case apierrors.IsForbidden(err):
		return []Check{found(c.from(plan.Coexist), seePermissions, "you may not list services, which tell whether a node is behind a load balancer")}, nil
	case err != nil || !balancers.Any():
		return nil, err
	case balancers.Failure() != nil:
		return []Check{found(Warn,
			"allow elasticloadbalancing:DescribeTargetGroups and DescribeTargetHealth, or set pace.loadBalancerDelay to your longest deregistration delay",
			"target health cannot be read, so each node gets %s to leave its load balancers: %v", balancers.Delay(), balancers.Failure())}, nil
	}
	return passed("nodes will leave their load balancers before they are terminated"), nil
}
