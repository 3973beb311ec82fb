package step

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

// clockSkew is how far the autoscaler's time of a write may be from the API server's.
const clockSkew = 5 * time.Second

// cancelScaleDowns gives back the nodes that Cluster Autoscaler was removing when it stopped.
// One whose instance is being terminated keeps its taint and cordon, or pods would land on it.
func cancelScaleDowns(ctx context.Context, r *run.Run) error {
	view, err := r.Cluster.View(ctx)
	if err == nil {
		// It may have terminated an instance with its last request.
		err = r.Refresh(ctx)
	}
	if err != nil {
		return err
	}
	for _, group := range r.Plan.Groups {
		// One that still runs looks after the groups that it keeps.
		if len(r.Plan.Autoscaler.NarrowTo) > 0 && len(group.Pools) == 0 {
			continue
		}
		nodes, _, err := r.Staying(ctx, view, group)
		if err != nil {
			return err
		}
		for _, node := range nodes {
			if err := cancelScaleDown(ctx, r, node); err != nil {
				return err
			}
		}
	}
	return nil
}

// cancelScaleDown lifts the cordon in the same patch as the taint: Cluster Autoscaler
// uncordons only a node that still has the taint, so afterwards nothing would.
func cancelScaleDown(ctx context.Context, r *run.Run, node *corev1.Node) error {
	if !slices.ContainsFunc(node.Spec.Taints, nodegroup.IsAutoscalerTaint) {
		return nil
	}
	staysCordoned := false
	err := r.Cluster.ChangeNode(ctx, node.Name, func(live *corev1.Node) {
		taint, removing := lo.Find(live.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == cluster.AutoscalerDeletionTaint })
		if staysCordoned = false; live.Spec.Unschedulable && removing {
			cordon := cordonOf(live)
			live.Spec.Unschedulable = !cameWith(cordon, taint)
			staysCordoned = live.Spec.Unschedulable && cordon.Manager != plan.ManagedBy
		}
		live.Spec.Taints = slices.DeleteFunc(live.Spec.Taints, nodegroup.IsAutoscalerTaint)
	})
	if err == nil && staysCordoned {
		r.Warn("Cluster Autoscaler was removing node %[1]s, which someone else has cordoned; if it should take pods again, run `kubectl uncordon %[1]s`", node.Name)
	}
	return err
}

// cameWith reports whether the cordon was set with the deletion taint, whose value is its time. The taint
// alone cannot tell: that depends on a flag whose default has changed, and the node may have had a cordon already.
func cameWith(cordon metav1.ManagedFieldsEntry, taint corev1.Taint) bool {
	if cordon.Manager == "" || strings.Contains(cordon.Manager, "cluster-autoscaler") {
		return true
	}
	// A build of the autoscaler may go by another name.
	tainted, err := strconv.ParseInt(taint.Value, 10, 64)
	return cordon.Manager != plan.ManagedBy && err == nil && cordon.Time != nil && cordon.Time.Sub(time.Unix(tainted, 0)).Abs() <= clockSkew
}

// cordonOf returns the API server's note of who set spec.unschedulable, if it has one.
func cordonOf(node *corev1.Node) metav1.ManagedFieldsEntry {
	entry, _ := lo.Find(node.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		var fields struct {
			Spec struct {
				Unschedulable *struct{} `json:"f:unschedulable"`
			} `json:"f:spec"`
		}
		return entry.FieldsV1 != nil && json.Unmarshal(entry.FieldsV1.Raw, &fields) == nil && fields.Spec.Unschedulable != nil
	})
	return entry
}
