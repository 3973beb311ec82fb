package step

import (
	"context"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// The rollback of a tuning drifts the nodes of the types that it added. A shield keeps Karpenter off those where that would do harm.

func nodesOfPools(view *cluster.View, pools []string) []*corev1.Node {
	return view.NodesWhere(func(node *corev1.Node) bool { return slices.Contains(pools, cluster.PoolOf(node)) })
}

// unshield takes our do-not-disrupt off every node and pod but those.
func unshield(ctx context.Context, r *run.Run, nodes []*corev1.Node, pods []*corev1.Pod) error {
	view, err := r.Cluster.View(ctx)
	if err != nil {
		return err
	}
	if err := r.Cluster.ShieldPods(ctx, lo.WithoutBy(view.Pods, cluster.PodName, lo.Map(pods, func(pod *corev1.Pod, _ int) string { return cluster.PodName(pod) })...), false); err != nil {
		return err
	}
	return r.Cluster.ShieldNodes(ctx, lo.WithoutBy(view.Nodes, (*corev1.Node).GetName, namesOfNodes(nodes)...), false)
}

func namesOfNodes(nodes []*corev1.Node) []string {
	return lo.Map(nodes, func(node *corev1.Node, _ int) string { return node.Name })
}

func podsOfPools(view *cluster.View, pools []string) []*corev1.Pod {
	return lo.FlatMap(nodesOfPools(view, pools), func(node *corev1.Node, _ int) []*corev1.Pod { return view.PodsToMove(node.Name) })
}

// losingWork returns those of the pods whose work an eviction would lose, with no consent.
func losingWork(r *run.Run, view *cluster.View, pods []*corev1.Pod) []*corev1.Pod {
	return lo.Filter(pods, func(pod *corev1.Pod, _ int) bool {
		w := view.Workloads.Of(pod)
		move := w.MoveOf(pod)
		harm, _ := move.Harm()
		return (move == workload.Wait || move == workload.Remove) && pod.DeletionTimestamp == nil && !r.Allows(harm, w.Ref)
	})
}
