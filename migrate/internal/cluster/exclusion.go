package cluster

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// AutoscalerDeletionTaint is on a node that Cluster Autoscaler is removing. Load balancers drop it, as they do for Karpenter's.
const AutoscalerDeletionTaint = "ToBeDeletedByClusterAutoscaler"

const (
	// excludedMark says that the exclusion label is ours, and since when, so a resumed run does not start its wait again.
	excludedMark = "karpenter-migrate/excluded"
	// keptMark says that a node's do-not-disrupt is ours.
	keptMark = "karpenter-migrate/kept"
)

// KeepFromKarpenter stops Karpenter from removing its nodes once they are empty, which it would do with
// no wait for their load balancers. Deleting a NodeClaim still works. Uncordon undoes it.
func (c *Cluster) KeepFromKarpenter(ctx context.Context, nodes []*corev1.Node) error {
	return c.ChangeNodes(ctx, nodes, func(node *corev1.Node) bool {
		if PoolOf(node) == "" || metav1.HasAnnotation(node.ObjectMeta, karpv1.DoNotDisruptAnnotationKey) {
			return false
		}
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, karpv1.DoNotDisruptAnnotationKey, "true")
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, keptMark, "true")
		return true
	})
}

// IsKept reports whether the node's do-not-disrupt annotation is from KeepFromKarpenter.
func IsKept(node *corev1.Node) bool { return node.Annotations[keptMark] != "" }

// Exclude has the node taken out of its load balancers. Uncordon undoes it. Someone else's label stays theirs.
func (c *Cluster) Exclude(ctx context.Context, name string, now time.Time) error {
	return c.ChangeNode(ctx, name, func(node *corev1.Node) {
		if _, excluded := ExcludedSince(node); !excluded {
			metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelNodeExcludeBalancers, "true")
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, excludedMark, now.UTC().Format(time.RFC3339Nano))
		}
	})
}

// ExcludedSince reports whether the node has the exclusion label. The time is zero unless the label is from Exclude.
func ExcludedSince(node *corev1.Node) (since time.Time, excluded bool) {
	if _, excluded = node.Labels[corev1.LabelNodeExcludeBalancers]; excluded {
		since, _ = time.Parse(time.RFC3339Nano, node.Annotations[excludedMark])
	}
	return since, excluded
}

// Include undoes Exclude.
func (c *Cluster) Include(ctx context.Context, nodes []*corev1.Node) error {
	return c.ChangeNodes(ctx, nodes, include)
}

func include(node *corev1.Node) (wasExcluded bool) {
	if node.Annotations[excludedMark] == "" {
		return false
	}
	delete(node.Labels, corev1.LabelNodeExcludeBalancers)
	delete(node.Annotations, excludedMark)
	return true
}

func undoExclusion(node *corev1.Node) {
	include(node)
	if IsKept(node) {
		delete(node.Annotations, karpv1.DoNotDisruptAnnotationKey)
		delete(node.Annotations, keptMark)
	}
}
