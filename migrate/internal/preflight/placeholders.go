package preflight

import (
	"context"

	"github.com/samber/lo"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/capacity"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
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
	refusal, err := capacity.Try(ctx, c.Run, classes, "")
	switch {
	case apierrors.IsNotFound(err) && (c.from(plan.Coexist) != Fail || c.Plan.Tuning != nil):
		// Taking the lock creates the namespace, so there will be one to try them in before coexist.
		return nil, nil
	case err != nil:
		return []Check{found(Unknown, "", "could not try a placeholder: %v", err)}, nil
	case refusal != nil:
		return c.refusedFrom(plan.Coexist, refusal), nil
	}
	return orPassed(c.tryFence(ctx, classes), "a dry run admits them, and they will preempt nothing"), nil
}

// tryFence tries the pod that the move of a workload which tolerates cordons needs, if there is such a workload.
func (c *checker) tryFence(ctx context.Context, classes capacity.Classes) []Check {
	w, needed := lo.Find(c.movers(), func(w mover) bool {
		return !w.PerNode() && w.Pods[0].Spec.NodeName != "" && capacity.IgnoresCordons(&w.Pods[0].Spec)
	})
	if !needed {
		return nil
	}
	refusal, err := capacity.Try(ctx, c.Run, classes, w.Pods[0].Spec.NodeName)
	if err != nil {
		return []Check{found(Unknown, "", "could not try a placeholder for %s: %v", w.Ref, err)}
	} else if refusal == nil {
		return nil
	}
	refusal.What += " (for " + w.Ref.String() + ")"
	// Cutover is not worth making for a drain that cannot follow.
	return c.refusedFrom(plan.Cutover, refusal)
}

func (c *checker) refusedFrom(phase string, refusal *run.Obstacle) []Check {
	// Those that a killed run left may be what fills a quota, and the next run deletes them.
	return asChecks(lo.Ternary(len(c.view.Placeholders) > 0, Warn, c.from(phase)), []run.Obstacle{*refusal})
}
