package step

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/move"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/rollout"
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
		return vacate(ctx, r, "the tainted nodes", neverHomeless, taintedByUs(ourPools(r.Journal)))
	},
	Foresee: func(ctx context.Context, r *run.Run, view *cluster.View) error {
		changes, err := rollout.Undoing(r.Journal, isShiftEdit)
		if err == nil {
			_, err = foreseeVacating(ctx, r, view, changes, neverHomeless, taintedByUs(ourPools(r.Journal)))
		}
		return err
	},
}

// neverHomeless holds going forward: the pools are open, and take any pod.
func neverHomeless(*corev1.PodSpec) bool { return false }

func taintedByUs(pools []string) func(*corev1.Node) bool {
	return func(node *corev1.Node) bool {
		return slices.Contains(pools, cluster.PoolOf(node)) && cluster.HasTaint(node, workload.MigrationTaintKey)
	}
}

// removeNodes drains the Karpenter nodes that are leaving, and deletes them. It
// returns when they are gone, and so are launches that would become such nodes.
func removeNodes(ctx context.Context, r *run.Run, name string, leaving func(*corev1.Node) bool) error {
	return move.Drain(ctx, r, name, newKarpenterFleet(r, name, leaving))
}

func newKarpenterFleet(r *run.Run, name string, leaving func(*corev1.Node) bool) *karpenterFleet {
	return &karpenterFleet{run: r, name: name, leaving: leaving, emptied: sets.New[string](), deleted: sets.New[string]()}
}

// nodeOf returns what the claim shows of its node.
func nodeOf(claim *karpv1.NodeClaim) *corev1.Node {
	return &corev1.Node{ObjectMeta: claim.ObjectMeta, Spec: corev1.NodeSpec{ProviderID: claim.Status.ProviderID, Taints: claim.Spec.Taints}}
}

// claimsEvery spaces the lists of NodeClaims, which are not watched.
const claimsEvery = 500 * time.Millisecond

// karpenterFleet is one group: the nodes that are leaving.
type karpenterFleet struct {
	run     *run.Run
	name    string
	leaving func(*corev1.Node) bool

	// emptied holds the nodes that the drain has dealt with; deleted, those whose NodeClaims it has deleted.
	emptied, deleted sets.Set[string]
	draining         bool
	// byInstance has the NodeClaims by provider id. A claim keeps its instance, so only an unknown one calls for another list.
	byInstance map[string][]*karpv1.NodeClaim
	// claims are the obstacles of the NodeClaims that were left when they were last listed.
	claims []run.Obstacle
	listed time.Time
}

const checkKarpenter = "check that Karpenter is running: it terminates the instance"

func (f *karpenterFleet) List(ctx context.Context, view *cluster.View) ([]move.Group, error) {
	nodes := view.NodesWhere(f.leaving)
	group := move.Group{
		Name: f.name, Nodes: stillToDrain(view, nodes, f.emptied),
		Terminating: lo.Filter(nodes, func(node *corev1.Node, _ int) bool { return f.deleted.Has(node.Name) || node.DeletionTimestamp != nil }),
	}
	f.draining = len(group.Nodes) > 0
	return []move.Group{group}, f.run.Cluster.Cordon(ctx, nodes)
}

// Remove deletes the node's NodeClaim, which has Karpenter terminate the instance.
func (f *karpenterFleet) Remove(ctx context.Context, _ int, node *corev1.Node) ([]run.Obstacle, error) {
	c := f.run.Cluster
	var err error
	if !lo.HasKey(f.byInstance, node.Spec.ProviderID) {
		var claims []*karpv1.NodeClaim
		claims, err = cluster.List[karpv1.NodeClaim](ctx, c, cluster.NodeClaims)
		f.byInstance = lo.GroupBy(claims, func(claim *karpv1.NodeClaim) string { return claim.Status.ProviderID })
	}
	if err == nil {
		err = move.ConfirmEmpty(ctx, c, node)
	}
	for _, claim := range f.byInstance[node.Spec.ProviderID] {
		if err == nil && claim.DeletionTimestamp == nil {
			err = c.Delete(ctx, cluster.NodeClaims, "", claim.Name)
		}
	}
	if err == nil {
		f.emptied.Insert(node.Name)
		f.deleted.Insert(node.Name)
	}
	return nil, err
}

// Tend returns, once every node is empty, the leaving nodes and launches that still exist.
func (f *karpenterFleet) Tend(ctx context.Context, view *cluster.View, _ int) (obstacles []run.Obstacle, err error) {
	if f.draining {
		return nil, nil
	}
	for _, node := range view.NodesWhere(f.leaving) {
		obstacles = append(obstacles, run.Obstacle{What: "node " + node.Name + " is being terminated", Fix: checkKarpenter})
	}
	// Only a fresh list can say that none is left.
	if time.Since(f.listed) >= claimsEvery || len(obstacles)+len(f.claims) == 0 {
		f.listed = time.Now()
		f.claims, err = f.deleteLaunches(ctx, view)
	}
	return append(obstacles, f.claims...), err
}

// deleteLaunches deletes the leaving NodeClaims that have no node, and so no pod. It returns an obstacle for each that still exists.
func (f *karpenterFleet) deleteLaunches(ctx context.Context, view *cluster.View) (obstacles []run.Obstacle, err error) {
	claims, err := cluster.List[karpv1.NodeClaim](ctx, f.run.Cluster, cluster.NodeClaims)
	for _, claim := range claims {
		node, joined := lo.Find(view.Nodes, func(node *corev1.Node) bool { return node.Spec.ProviderID == claim.Status.ProviderID })
		if !f.leaving(cmp.Or(node, nodeOf(claim))) {
			continue
		}
		if !joined && claim.Status.NodeName == "" && claim.DeletionTimestamp == nil && err == nil {
			err = f.run.Cluster.Delete(ctx, cluster.NodeClaims, "", claim.Name)
		}
		obstacles = append(obstacles, run.Obstacle{What: "NodeClaim " + claim.Name + " is being deleted", Fix: checkKarpenter})
	}
	return obstacles, err
}
