package review

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/utils/resources"

	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/forecast"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/decide"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/fit"
	"github.com/karpentermigrate/karpenter-migrate/plan/planfile"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// checkFit reports what will not land on the round's pools, and makes the forecast.
func checkFit(d decide.Decision) ([]finding.Finding, *forecast.Forecast) {
	findings, outlook := fit.Analyze(FitInput(d))
	if len(d.Groups.Existing) > 0 || slices.ContainsFunc(d.Inherited(), func(o planfile.Object) bool { return o.NodePool != nil }) {
		outlook.Notes = append(outlook.Notes, "The counts leave out the nodes that your own pools, and those of earlier rounds, have today.")
	}
	return findings, outlook
}

// FitInput describes the decision to package fit.
func FitInput(d decide.Decision) fit.Input {
	in := fit.Input{
		Snapshot: d.Snapshot, Workloads: d.Workloads, Region: d.Groups.Cluster.Region, Pace: d.Pace(),
		Karpenter: d.Karpenter, Moves: map[workload.Ref]fit.Move{}, IgnoresPreferences: d.ControllerSettings["PREFERENCE_POLICY"] == "Ignore",
	}
	if ca := d.Autoscaler; ca != nil && ca.Replicas > 0 {
		in.Totals = fit.Totals{Subject: ca.Subject(), Outlast: d.Groups.Autoscaler != nil && len(d.Groups.Autoscaler.NarrowTo) > 0}
		in.Totals.Nodes, in.Totals.Cores, in.Totals.MemoryGiB = ca.Totals()
	}
	for _, g := range d.Groups.All {
		group := fit.Group{Group: g.Group, Kept: true, LastingTaints: g.LastingTaints()}
		if g.InRound() {
			group.Kept, group.Home, group.Floor, group.Pools = false, g.Planned.Role == planfile.Home, int(g.Planned.Floor), g.Planned.Pools
		}
		in.Groups = append(in.Groups, group)
	}
	for _, pool := range d.Groups.Pools {
		in.Pools = append(in.Pools, fit.Pool{NodePool: pool.NodePool, Class: pool.NodeClass, MovingLimits: d.Groups.MovingLimits(pool)})
	}
	for _, pool := range d.Groups.Existing {
		rest := withRemainingLimits(pool.NodePool, d.Snapshot.Kubernetes.Nodes)
		in.Pools = append(in.Pools, fit.Pool{NodePool: rest, Class: pool.NodeClass, MovingLimits: rest.Spec.Limits, Existing: true})
	}
	for _, w := range d.Moves.All {
		move := fit.Move{Stays: !w.NeedsPools(), RestartsIn: w.Planned.RestartsIn, DoNotDisrupt: w.Planned.DoNotDisrupt}
		if w.Planned.Move == workload.Shift {
			move.Shift = w.Planned.RestartsIn[0]
		}
		in.Moves[w.Ref] = move
	}
	for _, phase := range d.Phases {
		in.Phases = append(in.Phases, phase.Name)
	}
	return in
}

// withRemainingLimits returns the pool with its limits less what its nodes take today.
func withRemainingLimits(pool *karpv1.NodePool, nodes []*corev1.Node) *karpv1.NodePool {
	var used corev1.ResourceList
	for _, node := range nodes {
		if node.Labels[karpv1.NodePoolLabelKey] == pool.Name {
			used = resources.Merge(used, node.Status.Capacity, corev1.ResourceList{resources.Node: resource.MustParse("1")})
		}
	}
	rest := pool.DeepCopy()
	for name, limit := range rest.Spec.Limits {
		if limit.Sub(used[name]); limit.Sign() < 0 {
			limit.Set(0)
		}
		rest.Spec.Limits[name] = limit
	}
	return rest
}
