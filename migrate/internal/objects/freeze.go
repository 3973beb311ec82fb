package objects

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

// frozenMark says that the pool's first budget, of zero nodes, is ours.
const frozenMark = "karpenter-migrate/frozen"

// SetFrozen stops one of our pools from disrupting nodes, or lets it again. The strictest budget
// counts, so the pool's own stay as they are, edits included, and the change carries its undo.
func SetFrozen(ctx context.Context, c *cluster.Cluster, name string, frozen bool) error {
	pools := c.Dynamic.Resource(cluster.NodePools)
	err := c.Write(ctx, func(ctx context.Context) error {
		live, err := pools.Get(ctx, name, metav1.GetOptions{})
		if err != nil || !cluster.IsOurs(live) {
			return cluster.Gone(err)
		}
		current, err := Typed(live)
		if err != nil {
			return err
		}
		changed := withFreeze(current.NodePool, frozen)
		if equality.Semantic.DeepEqual(current.NodePool, changed) {
			return nil
		}
		before, err := json.Marshal(current)
		if err != nil {
			return err
		}
		after, err := json.Marshal(plan.Object{NodePool: changed})
		if err != nil {
			return err
		}
		patch, err := jsonpatch.CreateMergePatch(before, after)
		if err == nil {
			_, err = pools.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: plan.ManagedBy})
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("changing NodePool %s: %w", name, err)
	}
	return nil
}

func withFreeze(pool *karpv1.NodePool, frozen bool) *karpv1.NodePool {
	pool = pool.DeepCopy()
	none, budgets := karpv1.Budget{Nodes: "0"}, &pool.Spec.Disruption.Budgets
	if pool.Annotations[frozenMark] != "" && len(*budgets) > 0 && equality.Semantic.DeepEqual((*budgets)[0], none) {
		*budgets = (*budgets)[1:]
	}
	delete(pool.Annotations, frozenMark)
	if frozen {
		*budgets = slices.Insert(*budgets, 0, none)
		metav1.SetMetaDataAnnotation(&pool.ObjectMeta, frozenMark, "true")
	}
	return pool
}
