package preflight

import (
	"context"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/capacity"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

// classAccess is the right to create the placeholders' PriorityClass, while there is none. A rollback can do without.
func (c *checker) classAccess(ctx context.Context) []access {
	if classes, err := capacity.ListClasses(ctx, c.Cluster); c.phase.Name == plan.Retire || err == nil && classes.Own() != nil {
		return nil
	}
	return []access{{"scheduling.k8s.io", "priorityclasses", "", []string{"create"}}}
}

// placeholders checks that the engine's own pods can be made.
func (c *checker) placeholders(ctx context.Context) ([]Check, error) {
	if c.phase.Name == plan.Retire {
		return nil, nil
	}
	classes, err := capacity.ListClasses(ctx, c.Cluster)
	if err != nil {
		return []Check{found(Unknown, "grant that read", "%v", err)}, nil
	}
	if obstacle, unfit := classes.Unfit(c.Plan); unfit {
		return []Check{found(c.from(plan.Coexist), obstacle.Fix, "%s", obstacle.What)}, nil
	}
	return passed("placeholders will preempt nothing"), nil
}
