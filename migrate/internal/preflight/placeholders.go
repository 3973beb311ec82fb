package preflight

import (
	"context"
	"slices"

	"github.com/samber/lo"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/capacity"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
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
	refusal, err := capacity.Try(ctx, c.Run, classes, nil)
	switch {
	case apierrors.IsNotFound(err) && c.from(plan.Coexist) != Fail:
		// Taking the lock creates the namespace, so there will be one to try them in before coexist.
		return nil, nil
	case err != nil:
		return []Check{found(Unknown, "", "could not try a placeholder: %v", err)}, nil
	case refusal != nil:
		return c.refusedFrom(plan.Coexist, refusal), nil
	}
	return orPassed(c.unusualPlaceholders(ctx, classes), "a dry run admits them, and they will preempt nothing"), nil
}

// unusualPlaceholders tries each kind of placeholder that only some workloads need, once for each phase that needs it.
func (c *checker) unusualPlaceholders(ctx context.Context, classes capacity.Classes) (faults []Check) {
	tried := map[string][]capacity.Traits{}
	for _, planned := range c.Plan.Workloads {
		w := c.view.Workloads.Get(planned.Ref)
		phase, moves := lo.Find(planned.RestartsIn, func(phase string) bool { return c.Plan.PhaseIndex(phase) >= c.Plan.PhaseIndex(c.phase.Name) })
		if w == nil || len(w.Pods) == 0 || !moves || w.Ref.Kind == workload.DaemonSet || planned.Move == workload.Stay {
			continue
		}
		if phase == plan.Drain {
			// Cutover is not worth making for a drain that cannot follow.
			phase = plan.Cutover
		}
		traits := capacity.TraitsOf(w.Pods[0])
		if traits == (capacity.Traits{}) || slices.Contains(tried[phase], traits) {
			continue
		}
		tried[phase] = append(tried[phase], traits)
		if refusal, err := capacity.Try(ctx, c.Run, classes, w.Pods[0]); err != nil {
			faults = append(faults, found(Unknown, "", "could not try a placeholder for %s: %v", w.Ref, err))
		} else if refusal != nil {
			faults = append(faults, c.refusedFrom(phase, refusal)...)
		}
	}
	return faults
}

func (c *checker) refusedFrom(phase string, refusal *run.Obstacle) []Check {
	// Those that a killed run left may be what fills a quota, and the next run deletes them.
	return asChecks(lo.Ternary(len(c.view.Placeholders) > 0, Warn, c.from(phase)), []run.Obstacle{*refusal})
}
