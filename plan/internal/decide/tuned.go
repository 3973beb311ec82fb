package decide

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/plan/planfile"
)

// A tuning does not count as applied. So plans go on from the forms that the migration left, and
// applying one changes nothing that the tuning has. Only exports, which are whole forms, need to know of it.

func isTuned(pool *karpv1.NodePool) bool { return pool.Annotations[planfile.TunedAnnotation] != "" }

// takeTunable gives a pool the other's value of each thing that a tuning changes, where it is as in the base.
func takeTunable(pool, base, other *karpv1.NodePool) {
	take(&pool.Spec.Template.Spec.Requirements, base.Spec.Template.Spec.Requirements, other.Spec.Template.Spec.Requirements)
	take(&pool.Spec.Limits, base.Spec.Limits, other.Spec.Limits)
	take(&pool.Spec.Disruption.ConsolidationPolicy, base.Spec.Disruption.ConsolidationPolicy, other.Spec.Disruption.ConsolidationPolicy)
	take(&pool.Spec.Disruption.ConsolidateAfter, base.Spec.Disruption.ConsolidateAfter, other.Spec.Disruption.ConsolidateAfter)
	take(&pool.Spec.Disruption.Budgets, base.Spec.Disruption.Budgets, other.Spec.Disruption.Budgets)
}

func take[T any](value *T, base, other T) {
	if planfile.SameJSON(*value, base) {
		*value = other
	}
}

// untuned returns a handed-over pool as its owner would have it with no tuning.
func untuned(live *karpv1.NodePool) *karpv1.NodePool {
	last, _ := planfile.LastApplied(live)
	if !planfile.IsHandedOver(live) || !isTuned(live) || last.NodePool == nil || isTuned(last.NodePool) {
		return live
	}
	pool := live.DeepCopy()
	takeTunable(pool, live, last.NodePool)
	delete(pool.Annotations, planfile.TunedAnnotation)
	return pool
}

// tunedForms returns the plan's pools that have been tuned, as they will be once it has been applied.
func tunedForms(p *planfile.Plan, running []*karpv1.NodePool) (forms []planfile.Object) {
	for _, object := range p.AllObjectsAfter(planfile.Finalize) {
		i := slices.IndexFunc(running, func(live *karpv1.NodePool) bool { return object.NodePool != nil && live.Name == object.NodePool.Name })
		if i < 0 {
			continue
		}
		form, live, base := object.NodePool.DeepCopy(), running[i].DeepCopy(), object.NodePool
		if last, _ := planfile.LastApplied(live); last.NodePool != nil {
			base = last.NodePool
		}
		if live.Annotations[planfile.TunedAnnotation] == planfile.Tune {
			// These are only for while its nodes are replaced.
			live.Spec.Disruption, live.Spec.Limits = base.Spec.Disruption, base.Spec.Limits
		}
		takeTunable(form, base, live)
		metav1.SetMetaDataAnnotation(&form.ObjectMeta, planfile.TunedAnnotation, planfile.Calm)
		forms = append(forms, planfile.Object{NodePool: form})
	}
	return forms
}
