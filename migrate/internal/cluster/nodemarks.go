package cluster

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// Each change to a node carries its own undo: an annotation, written in the
// same patch, that says the change is ours.
const (
	cordonedMark = "karpenter-migrate/cordoned"
	heldMark     = "karpenter-migrate/held"
	// HomeMark is on the nodes that stay schedulable for Karpenter's controller.
	HomeMark = "karpenter-migrate/home"
	// EvictingMark holds how many ready pods each unit had before its pods left the node.
	EvictingMark = "karpenter-migrate/evicting"
)

const avoidTaintKey = "karpenter-migrate/avoid"

// Cordon makes the nodes unschedulable.
func (c *Cluster) Cordon(ctx context.Context, nodes []*corev1.Node) error {
	return c.ChangeNodes(ctx, nodes, func(node *corev1.Node) bool {
		if node.Spec.Unschedulable {
			return false
		}
		node.Spec.Unschedulable = true
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, cordonedMark, "true")
		return true
	})
}

// IsCordoned reports whether Cordon has made the node unschedulable.
func IsCordoned(node *corev1.Node) bool { return node.Annotations[cordonedMark] != "" }

// Uncordon undoes Cordon and Exclude, and drops the marks of a drain. Someone else's cordon stays.
func (c *Cluster) Uncordon(ctx context.Context, nodes []*corev1.Node) error {
	return c.ChangeNodes(ctx, nodes, func(node *corev1.Node) bool {
		marks := len(node.Annotations) + len(node.Spec.Taints)
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == nodegroup.StandbyTaintKey })
		if IsCordoned(node) {
			node.Spec.Unschedulable = false
		}
		undoExclusion(node)
		delete(node.Annotations, cordonedMark)
		delete(node.Annotations, HomeMark)
		delete(node.Annotations, EvictingMark)
		return len(node.Annotations)+len(node.Spec.Taints) < marks
	})
}

// Hold keeps Cluster Autoscaler from removing the nodes.
func (c *Cluster) Hold(ctx context.Context, nodes []*corev1.Node) error {
	return c.ChangeNodes(ctx, nodes, func(node *corev1.Node) bool {
		if _, set := node.Annotations[workload.ScaleDownDisabled]; set {
			return false
		}
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, workload.ScaleDownDisabled, "true")
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, heldMark, "true")
		return true
	})
}

// Release undoes Hold.
func (c *Cluster) Release(ctx context.Context, nodes []*corev1.Node) error {
	return c.ChangeNodes(ctx, nodes, func(node *corev1.Node) bool {
		if !IsHeld(node) {
			return false
		}
		delete(node.Annotations, workload.ScaleDownDisabled)
		delete(node.Annotations, heldMark)
		return true
	})
}

// Discourage has the scheduler avoid these nodes, and no others, where it has a choice. The taint's key is ours, and so its own undo.
func (c *Cluster) Discourage(ctx context.Context, nodes []*corev1.Node) error {
	view, err := c.View(ctx)
	if err != nil {
		return err
	}
	wanted := sets.New[string]()
	for _, node := range nodes {
		wanted.Insert(node.Name)
	}
	differs := func(node *corev1.Node) bool { return IsDiscouraged(node) != wanted.Has(node.Name) }
	return c.ChangeNodes(ctx, view.NodesWhere(differs), func(node *corev1.Node) bool {
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == avoidTaintKey })
		if wanted.Has(node.Name) {
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: avoidTaintKey, Effect: corev1.TaintEffectPreferNoSchedule})
		}
		return true
	})
}

// IsDiscouraged reports whether the node has the taint of Discourage.
func IsDiscouraged(node *corev1.Node) bool { return HasTaint(node, avoidTaintKey) }

// ChangeNodes patches those of the nodes for which change returns true.
func (c *Cluster) ChangeNodes(ctx context.Context, nodes []*corev1.Node, change func(*corev1.Node) bool) error {
	for _, node := range nodes {
		// Waits call this on every turn, so try it on the fields that changes touch before any request.
		if !change(&corev1.Node{ObjectMeta: *node.ObjectMeta.DeepCopy(), Spec: *node.Spec.DeepCopy()}) {
			continue
		}
		if err := c.ChangeNode(ctx, node.Name, func(live *corev1.Node) { change(live) }); err != nil {
			return err
		}
	}
	return nil
}

// IsHeld reports whether the node's scale-down-disabled annotation is from Hold.
func IsHeld(node *corev1.Node) bool { return node.Annotations[heldMark] != "" }
