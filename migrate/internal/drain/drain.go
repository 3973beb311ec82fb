// Package drain empties nodes without taking more from a workload than it can spare.
package drain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/capacity"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/evict"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/rollout"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// viewLag is how long a view gets to catch up with a pod that the API server has.
const viewLag = time.Second

// Nodes is a set of nodes to empty. It may grow or shrink meanwhile.
type Nodes struct {
	// Name says what the nodes are, such as "group web".
	Name string
	// List returns the nodes as they are now, having cordoned every node that their pods must not land on.
	List func(*cluster.View) ([]*corev1.Node, error)
	// Emptied is called once a node is empty and its pods' replacements are ready.
	Emptied func(*corev1.Node) error
}

type drainer struct {
	run     *run.Run
	room    *capacity.Reserver
	evictor *evict.Evictor
	roller  *rollout.Roller
	// rolling holds the rollouts that are moving a workload now.
	rolling map[workload.Ref]rollout.Change
	// protected workloads get do-not-disrupt as they move.
	protected map[workload.Ref]bool
}

// Empty empties the nodes in batches. A batch that has to wait for its room reserves the next one's too.
func Empty(ctx context.Context, r *run.Run, nodes Nodes) error {
	room := capacity.NewReserver(r)
	d := &drainer{run: r, room: room, evictor: evict.New(r, room), rolling: map[workload.Ref]rollout.Change{}, protected: r.Plan.DoNotDisrupt()}
	emptied := map[string]bool{}
	for first := true; ; first = false {
		view, err := r.Cluster.View(ctx)
		if err != nil {
			return err
		}
		left, err := nodes.List(view)
		if err != nil {
			return err
		}
		left = slices.DeleteFunc(left, func(node *corev1.Node) bool { return emptied[node.Name] })
		if len(left) == 0 {
			return room.Close(ctx)
		}
		free := lo.Filter(left, func(node *corev1.Node, _ int) bool { return len(Holdups(r, view, node)) == 0 })
		if len(free) == 0 {
			return &run.Blocked{Summary: "the drain of " + nodes.Name + " needs consent", Obstacles: Holdups(r, view, left...)}
		}
		if first && r.Backward {
			if err := room.Book(ctx, view, append(d.needsOn(view, free), awaitingReplacement(view, free)...)); err != nil {
				return err
			}
		}
		batches := lo.Chunk(inOrder(view, free), r.Plan.Settings.Pace.BatchNodes)
		r.Say("%s: %s to go, draining %d now", nodes.Name, run.Count(len(left), "node"), len(batches[0]))
		if err := d.drainBatch(ctx, nodes, batches[0], lo.NthOrEmpty(batches, 1)); err != nil {
			return err
		}
		for _, node := range batches[0] {
			emptied[node.Name], err = confirmEmpty(ctx, r.Cluster, node)
			if emptied[node.Name] {
				err = nodes.Emptied(node)
			}
			if err != nil {
				return err
			}
		}
	}
}

// awaitingReplacement returns the StatefulSets' pods that are shutting down, as an interrupted run may leave them.
// Their replacements are made only afterwards, so a booking that left them out could take their room.
func awaitingReplacement(view *cluster.View, nodes []*corev1.Node) []capacity.Need {
	var needs []capacity.Need
	for _, node := range nodes {
		for _, pod := range view.Tenants(node.Name) {
			if w := view.Workloads.Of(pod); pod.DeletionTimestamp != nil && w.Ref.Kind == workload.StatefulSet {
				needs = append(needs, capacity.Need{Pod: pod, Workload: w})
			}
		}
	}
	return needs
}

// inOrder puts first the nodes that an earlier run began, and last those that wait for a Job.
func inOrder(view *cluster.View, nodes []*corev1.Node) []*corev1.Node {
	waitedFor := func(pod *corev1.Pod) bool { return view.Workloads.Of(pod).DrainMove() == workload.Wait }
	rank := lo.SliceToMap(nodes, func(node *corev1.Node) (string, int) {
		switch {
		case node.Annotations[cluster.EvictingMark] != "":
			return node.Name, 0
		case slices.ContainsFunc(view.Tenants(node.Name), waitedFor):
			return node.Name, 2
		}
		return node.Name, 1
	})
	slices.SortStableFunc(nodes, func(a, b *corev1.Node) int { return cmp.Compare(rank[a.Name], rank[b.Name]) })
	return nodes
}

// confirmEmpty asks the API server itself, because what follows cannot be taken back.
func confirmEmpty(ctx context.Context, c *cluster.Cluster, node *corev1.Node) (bool, error) {
	pods, err := cluster.Fetch(ctx, func(ctx context.Context) (*corev1.PodList, error) {
		return c.Kube.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node.Name})
	})
	if err != nil {
		return false, fmt.Errorf("listing the pods of node %s: %w", node.Name, err)
	}
	if slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool { return pod.Spec.NodeName == node.Name && cluster.IsTenant(&pod) }) {
		return false, cluster.Sleep(ctx, viewLag)
	}
	return true, nil
}
