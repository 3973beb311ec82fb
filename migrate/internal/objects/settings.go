package objects

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/plan/planfile"
)

// setting is a part of a NodePool that a tuning may change.
type setting struct {
	name string
	// of returns it as the API server would default it.
	of   func(*karpv1.NodePool) any
	take func(into, from *karpv1.NodePool)
}

var settings = []setting{
	{
		"requirements", func(p *karpv1.NodePool) any { return p.Spec.Template.Spec.Requirements },
		func(into, from *karpv1.NodePool) {
			into.Spec.Template.Spec.Requirements = from.Spec.Template.Spec.Requirements
		},
	}, {
		"limits", func(p *karpv1.NodePool) any { return p.Spec.Limits },
		func(into, from *karpv1.NodePool) { into.Spec.Limits = from.Spec.Limits },
	}, {
		"consolidationPolicy",
		func(p *karpv1.NodePool) any {
			return cmp.Or(p.Spec.Disruption.ConsolidationPolicy, karpv1.ConsolidationPolicyWhenEmptyOrUnderutilized)
		},
		func(into, from *karpv1.NodePool) {
			into.Spec.Disruption.ConsolidationPolicy = from.Spec.Disruption.ConsolidationPolicy
		},
	}, {
		"consolidateAfter", func(p *karpv1.NodePool) any { return p.Spec.Disruption.ConsolidateAfter.Duration },
		func(into, from *karpv1.NodePool) {
			into.Spec.Disruption.ConsolidateAfter = from.Spec.Disruption.ConsolidateAfter
		},
	}, {
		"budgets",
		func(p *karpv1.NodePool) any {
			return lo.CoalesceSliceOrEmpty(p.Spec.Disruption.Budgets, []karpv1.Budget{{Nodes: "10%"}})
		},
		func(into, from *karpv1.NodePool) { into.Spec.Disruption.Budgets = from.Spec.Disruption.Budgets },
	},
}

// Forms are those that a tuning takes one pool through, in order. They are never changed.
type Forms []*karpv1.NodePool

// changed returns the settings in which the forms differ.
func (f Forms) changed() []setting {
	return lo.Filter(settings, func(s setting, _ int) bool {
		return slices.ContainsFunc(f, func(form *karpv1.NodePool) bool { return !s.same(form, f[0]) })
	})
}

func (s setting) same(a, b *karpv1.NodePool) bool {
	return equality.Semantic.DeepEqual(s.of(a), s.of(b))
}

// Edited names the settings that the tuning changes, and that the pool has in none of its forms.
func (f Forms) Edited(pool *karpv1.NodePool) []string {
	return lo.FilterMap(f.changed(), func(s setting, _ int) (string, bool) {
		return s.name, !slices.ContainsFunc(f, func(form *karpv1.NodePool) bool { return s.same(form, pool) })
	})
}

// Give returns the pool with the form's mark and its value of each setting that the tuning changes, but for those spared.
func (f Forms) Give(pool, form *karpv1.NodePool, spared ...string) *karpv1.NodePool {
	pool = pool.DeepCopy()
	for _, s := range f.changed() {
		if !s.same(pool, form) && !slices.Contains(spared, s.name) {
			s.take(pool, form.DeepCopy())
		}
	}
	if delete(pool.Annotations, planfile.TunedAnnotation); form.Annotations[planfile.TunedAnnotation] != "" {
		metav1.SetMetaDataAnnotation(&pool.ObjectMeta, planfile.TunedAnnotation, form.Annotations[planfile.TunedAnnotation])
	}
	return pool
}

// Has reports whether the pool has the form's value of each setting that the tuning changes.
func (f Forms) Has(pool, form *karpv1.NodePool) bool {
	return lo.EveryBy(f.changed(), func(s setting) bool { return s.same(pool, form) })
}
