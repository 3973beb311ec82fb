package capacity

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// sealLabel is on a node whose free room belongs to evicted pods. Placeholders avoid
// such a node and real pods do not, so Karpenter can launch for some pods while others move.
const sealLabel = "karpenter-migrate/sealed"

// sealLasts keeps a seal from being lifted before the eviction that it was made for.
const sealLasts = 2 * time.Second

func avoidSeals(placeholder *corev1.Pod) {
	workload.RequireNode(&placeholder.Spec, corev1.NodeSelectorRequirement{Key: sealLabel, Operator: corev1.NodeSelectorOpDoesNotExist})
}

func isSealed(node *corev1.Node) bool { return node != nil && node.Labels[sealLabel] != "" }

// canSeal is false for a group's node: Cluster Autoscaler would take the label for one that the whole group has.
func (c *Reserver) canSeal(node *corev1.Node) bool {
	return c.overlaps && cluster.PoolOf(node) != "" && !c.run.Backward
}

// seal labels the node, if it can. Act on that only once a view shows it, by when the scheduler knows too.
func (c *Reserver) seal(ctx context.Context, node *corev1.Node) error {
	if !c.canSeal(node) || time.Since(c.sealed[node.Name]) <= sealLasts {
		return nil
	}
	c.sealed[node.Name] = time.Now()
	return c.run.Cluster.ChangeNode(ctx, node.Name, setSeal)
}

func setSeal(node *corev1.Node) { metav1.SetMetaDataLabel(&node.ObjectMeta, sealLabel, "true") }

// guardVacancies returns what has to pass before a new placeholder can be made without taking a replacement's room.
func (c *Reserver) guardVacancies(ctx context.Context, view *cluster.View, need Need) ([]run.Obstacle, error) {
	if !c.overlaps {
		return nil, nil
	}
	var obstacles []run.Obstacle
	for _, open := range c.openVacancies(view) {
		if open.node == nil {
			obstacles = []run.Obstacle{open.holdsUp(need.Pod)}
		}
		for _, name := range sets.List(open.places) {
			node := view.Node(name)
			if node == nil || isSealed(node) {
				continue
			}
			obstacles = []run.Obstacle{open.holdsUp(need.Pod)}
			if err := c.seal(ctx, node); err != nil {
				return nil, err
			}
		}
	}
	return obstacles, nil
}

// liftSeals opens the nodes on which no replacement's room is left.
func (c *Reserver) liftSeals(ctx context.Context, view *cluster.View) error {
	if c.launching || len(c.sealed) == 0 {
		return nil
	}
	open := c.openVacancies(view)
	return unseal(ctx, c.run.Cluster, view.NodesWhere(func(node *corev1.Node) bool {
		return isSealed(node) && time.Since(c.sealed[node.Name]) > sealLasts &&
			!slices.ContainsFunc(open, func(v vacancy) bool { return v.places.Has(node.Name) })
	}))
}

func unsealAll(ctx context.Context, c *cluster.Cluster) error {
	view, err := c.View(ctx)
	if err != nil {
		return err
	}
	return unseal(ctx, c, view.NodesWhere(isSealed))
}

func unseal(ctx context.Context, c *cluster.Cluster, sealed []*corev1.Node) error {
	for _, node := range sealed {
		if err := c.ChangeNode(ctx, node.Name, func(live *corev1.Node) { delete(live.Labels, sealLabel) }); err != nil {
			return err
		}
	}
	return nil
}
