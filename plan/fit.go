package plan

import (
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/fit"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// checkFit reports what will not land on the new pools, and writes the forecast.
func (b *builder) checkFit() {
	in := fit.Input{
		Snapshot: b.snapshot, Workloads: b.workloads, Region: b.plan.Cluster.Region, Pace: b.config.Pace,
		Moves: map[workload.Ref]fit.Move{},
	}
	for _, g := range b.groups {
		in.Groups = append(in.Groups, fit.Group{
			Group: g.Group, Kept: g.kept(), Home: g.planned.Role == Home, Floor: int(g.planned.Floor), Pools: g.planned.Pools,
			LastingTaints: g.lastingTaints(),
		})
	}
	for _, pool := range b.pools {
		in.Pools = append(in.Pools, fit.Pool{NodePool: pool.NodePool, Class: pool.NodeClass, MovingLimits: b.openForm(pool).Spec.Limits})
	}
	for _, w := range b.plan.Workloads {
		move := fit.Move{Stays: w.Move == workload.Stay, RestartsIn: w.RestartsIn, DoNotDisrupt: w.DoNotDisrupt}
		if w.Move == workload.Shift {
			move.Shift = w.RestartsIn[0]
		}
		in.Moves[w.Ref] = move
	}
	for _, phase := range b.plan.Phases {
		in.Phases = append(in.Phases, phase.Name)
	}
	findings, forecast := fit.Analyze(in)
	b.report(findings...)
	b.plan.Forecast = forecast
}
