package step

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/drain"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// removeTaintedNodes has no undo: a rollback needs no tainted node.
var removeTaintedNodes = Kind{
	Diff: func(_ context.Context, w *World, _ plan.Step) ([]plan.Change, error) {
		var changes []plan.Change
		// Saved files have no journal to name the pools.
		pools := ourPools(w.journal)
		for _, group := range w.plan.Groups {
			pools = append(pools, group.Pools...)
		}
		for _, node := range w.view.NodesWhere(taintedByUs(pools)) {
			changes = append(changes, noted("delete", "once it is empty", "Node/"+node.Name)...)
		}
		if w.taintsNodes {
			changes = append(changes, noted("delete", "the tainted nodes that the shifts launch, once they are empty", "Node/*")...)
		}
		return changes, nil
	},
	Do: func(ctx context.Context, r *run.Run, _ plan.Step) error {
		tainted := taintedByUs(ourPools(r.Journal))
		return removeNodes(ctx, r, "the tainted nodes", tainted)
	},
}

func taintedByUs(pools []string) func(*corev1.Node) bool {
	return func(node *corev1.Node) bool {
		return slices.Contains(pools, cluster.PoolOf(node)) && cluster.HasTaint(node, workload.MigrationTaintKey)
	}
}

// removeNodes drains the Karpenter nodes that are leaving, and deletes them. It
// returns when they are gone, and so are launches that would become such nodes.
func removeNodes(ctx context.Context, r *run.Run, name string, leaving func(*corev1.Node) bool) error {
	for {
		err := drain.Empty(ctx, r, drain.Nodes{
			Name: name,
			List: func(view *cluster.View) ([]*corev1.Node, error) {
				nodes := view.NodesWhere(leaving)
				return nodes, r.Cluster.Cordon(ctx, nodes)
			},
			Emptied: func(node *corev1.Node) error { return deleteNode(ctx, r, node) },
		})
		if err != nil {
			return err
		}
		joined := false
		err = r.Await(ctx, name+" to go", func(view *cluster.View) ([]run.Obstacle, error) {
			obstacles, late, err := lingering(ctx, r, view, leaving)
			if joined = late; late {
				return nil, err
			}
			return obstacles, err
		})
		if err != nil || !joined {
			return err
		}
	}
}

// lingering returns the leaving nodes and launches that still exist, and whether a node has joined that was never drained.
func lingering(ctx context.Context, r *run.Run, view *cluster.View, leaving func(*corev1.Node) bool) (obstacles []run.Obstacle, late bool, err error) {
	const fix = "check that Karpenter is running: it terminates the instance"
	for _, node := range view.NodesWhere(leaving) {
		late = late || !node.Spec.Unschedulable
		obstacles = append(obstacles, run.Obstacle{What: "node " + node.Name + " is being terminated", Fix: fix})
	}
	claims, err := cluster.List[karpv1.NodeClaim](ctx, r.Cluster, cluster.NodeClaims)
	for _, claim := range claims {
		if !leaving(&corev1.Node{ObjectMeta: claim.ObjectMeta, Spec: corev1.NodeSpec{Taints: claim.Spec.Taints}}) {
			continue
		}
		joined := slices.ContainsFunc(view.Nodes, func(node *corev1.Node) bool { return node.Spec.ProviderID == claim.Status.ProviderID })
		if !joined && claim.Status.NodeName == "" && claim.DeletionTimestamp == nil && err == nil {
			// It has no node, so no pod.
			err = r.Cluster.Delete(ctx, cluster.NodeClaims, "", claim.Name)
		}
		obstacles = append(obstacles, run.Obstacle{What: "NodeClaim " + claim.Name + " is being deleted", Fix: fix})
	}
	return obstacles, late, err
}

// deleteNode deletes the node's NodeClaim, which has Karpenter terminate the instance.
func deleteNode(ctx context.Context, r *run.Run, node *corev1.Node) error {
	claims, err := cluster.List[karpv1.NodeClaim](ctx, r.Cluster, cluster.NodeClaims)
	for _, claim := range claims {
		if claim.Status.ProviderID == node.Spec.ProviderID && claim.DeletionTimestamp == nil {
			return r.Cluster.Delete(ctx, cluster.NodeClaims, "", claim.Name)
		}
	}
	return err
}
