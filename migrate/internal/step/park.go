package step

import (
	"context"
	"slices"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/objects"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// What a rollback keeps may stay for days. Where a group would take a leftover's next pod, its node stays
// cordoned and its pool closed. Where none would, they stay open to it, and tainted against the others.

// leftoverTaint is the last resort, for a node whose leftover does not tolerate the migration taint.
var leftoverTaint = corev1.Taint{Key: "karpenter-migrate/leftover", Effect: corev1.TaintEffectPreferNoSchedule}

func openPools(r *run.Run) []string {
	return lo.Uniq(lo.FlatMap(lo.Values(r.Left.Pods), func(stuck run.Stuck, _ int) []string { return stuck.Pools }))
}

// closeOrKeepOpen gives each of the round's pools the form that it has from the drain on.
func (b *wayBack) closeOrKeepOpen(ctx context.Context) error {
	r, open := b.run, openPools(b.run)
	if !b.to.Undoes(plan.Coexist) {
		// In their earlier form the pools are tainted, or closed.
		step := objectsThatStay(r, b.to)
		step.Objects = lo.Reject(step.Objects, func(o plan.Object, _ int) bool { return o.NodePool != nil && slices.Contains(open, o.NodePool.Name) })
		if err := doObjects(ctx, r, step); err != nil {
			return err
		}
	}
	for _, pool := range b.ours {
		change := closePool
		if slices.Contains(open, pool.Name) {
			change = b.keepOpen(pool)
		} else if !b.to.Undoes(plan.Coexist) {
			continue
		}
		if err := objects.AmendPool(ctx, r.Cluster, pool.Name, change); err != nil {
			return err
		}
	}
	return nil
}

func (b *wayBack) keepOpen(live *karpv1.NodePool) func(*karpv1.NodePool) {
	bare := live.DeepCopy()
	setMigrationTaint(bare, false)
	tainted := b.tolerated(func(stuck run.Stuck) bool { return slices.Contains(stuck.Pools, live.Name) },
		func(spec *corev1.PodSpec) bool { return workload.PoolAdmits(bare, spec) })
	planned, _ := lo.Find(b.run.Plan.ObjectsAfter(plan.Cutover), func(o plan.Object) bool { return o.NodePool != nil && o.NodePool.Name == live.Name })
	return func(pool *karpv1.NodePool) {
		setMigrationTaint(pool, tainted)
		pool.Spec.Disruption.Budgets = []karpv1.Budget{{Nodes: "0"}}
		if cpus, limited := pool.Spec.Limits[corev1.ResourceCPU]; limited && cpus.IsZero() {
			pool.Spec.Limits = lo.FromPtr(planned.NodePool).Spec.Limits
		}
	}
}

// tolerated reports whether the migration taint would keep off neither those leftovers nor the DaemonSets that belong beside them.
func (b *wayBack) tolerated(concerns func(run.Stuck) bool, belongs func(*corev1.PodSpec) bool) bool {
	tolerates := func(spec *corev1.PodSpec) bool { return workload.Tolerates(spec, workload.MigrationTaint()) }
	for ref, stuck := range b.run.Left.Pods {
		w := b.view.Workloads.Get(ref)
		if w != nil && stuck.Homeless && concerns(stuck) &&
			!(tolerates(&w.Template.Spec) && lo.EveryBy(w.Pods, func(pod *corev1.Pod) bool { return tolerates(&pod.Spec) })) {
			return false
		}
	}
	return lo.EveryBy(b.view.DaemonSets, func(set *appsv1.DaemonSet) bool {
		return tolerates(&set.Spec.Template.Spec) || !belongs(&set.Spec.Template.Spec)
	})
}

func setMigrationTaint(pool *karpv1.NodePool, tainted bool) {
	taints := &pool.Spec.Template.Spec.Taints
	switch ours := func(t corev1.Taint) bool { return t.Key == workload.MigrationTaintKey }; {
	case !tainted:
		*taints = slices.DeleteFunc(*taints, ours)
	case !slices.ContainsFunc(*taints, ours):
		*taints = append(*taints, workload.MigrationTaint())
	}
}

// park leaves the pools and nodes that are kept as they are to stay.
func park(ctx context.Context, r *run.Run, to Target) error {
	if len(r.Left.Pods) == 0 {
		return nil
	}
	b, err := lookBack(ctx, r, to)
	if err == nil {
		err = b.closeOrKeepOpen(ctx)
	}
	if err != nil {
		return err
	}
	for _, node := range b.view.NodesWhere(leavingFor(r, to)) {
		hosted := func(stuck run.Stuck) bool { return stuck.Homeless && slices.Contains(stuck.Nodes, node.Name) }
		if !slices.ContainsFunc(lo.Values(r.Left.Pods), hosted) {
			continue
		}
		taint := leftoverTaint
		if b.tolerated(hosted, func(spec *corev1.PodSpec) bool { return cluster.Selects(spec, node) }) {
			taint = workload.MigrationTaint()
		}
		err := r.Cluster.ChangeNode(ctx, node.Name, func(live *corev1.Node) {
			if !cluster.HasTaint(live, taint.Key) {
				live.Spec.Taints = append(live.Spec.Taints, taint)
			}
		})
		if err == nil {
			err = r.Cluster.Uncordon(ctx, []*corev1.Node{node})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Unpark opens the nodes that a rollback kept, for a migration that has come to cutover again.
func Unpark(ctx context.Context, r *run.Run) error {
	view, err := r.Cluster.View(ctx)
	if err != nil || r.Round.Began(plan.Finalize) {
		return err
	}
	pools := ourPools(r.Journal)
	nodes := view.NodesWhere(func(node *corev1.Node) bool { return slices.Contains(pools, cluster.PoolOf(node)) })
	if err := r.Cluster.Uncordon(ctx, nodes); err != nil {
		return err
	}
	return r.Cluster.ChangeNodes(ctx, nodes, func(node *corev1.Node) bool {
		had := cluster.HasTaint(node, leftoverTaint.Key)
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == leftoverTaint.Key })
		return had
	})
}
