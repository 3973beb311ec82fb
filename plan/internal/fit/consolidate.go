package fit

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/plan/internal/podspec"
)

// consolidate packs each pool's pods afresh, and keeps the result where it is cheaper.
func (c *cluster) consolidate(bins []*bin) []*bin {
	byPool := binsByPool(bins)
	var result []*bin
	for _, p := range c.pools {
		before := byPool[p]
		if !p.consolidates() {
			result = append(result, before...)
			continue
		}
		packed := newPacking(c.prices)
		var anchored, loose []*resident
		for _, b := range before {
			if slices.ContainsFunc(b.pods, func(r *resident) bool { return r.doNotDisrupt }) {
				held := *b
				held.pods, held.limited = slices.Clone(b.pods), slices.Clone(b.limited)
				packed.open(&held, lane{p, b.offers[0].zone})
				continue
			}
			for _, r := range b.pods {
				if r.roams() {
					loose = append(loose, r)
				} else {
					anchored = append(anchored, r)
				}
			}
		}
		packed.add(anchored, loose)
		if after := packed.bins; cmp.Or(cmp.Compare(c.tallyBins(after).microUSD, c.tallyBins(before).microUSD), cmp.Compare(len(after), len(before))) < 0 {
			before = after
		}
		result = append(result, before...)
	}
	return result
}

// consolidates reports whether the pool's lasting settings let Karpenter replace nodes that run pods.
func (p *pool) consolidates() bool {
	disruption := p.NodePool.Spec.Disruption
	never := disruption.ConsolidateAfter.Duration == nil
	return !never && disruption.ConsolidationPolicy != karpv1.ConsolidationPolicyWhenEmpty &&
		!slices.ContainsFunc(disruption.Budgets, func(b karpv1.Budget) bool {
			return (b.Nodes == "0" || b.Nodes == "0%") && b.Schedule == nil &&
				(len(b.Reasons) == 0 || slices.Contains(b.Reasons, karpv1.DisruptionReasonUnderutilized))
		})
}

// roams reports whether nothing relates the pod's zone to that of other pods.
func (r *resident) roams() bool {
	wide := func(term corev1.PodAffinityTerm) bool { return term.TopologyKey != corev1.LabelHostname }
	return !slices.ContainsFunc(podspec.AffinityTerms(r.spec), wide) && !slices.ContainsFunc(podspec.AntiAffinityTerms(r.spec), wide) &&
		!slices.ContainsFunc(r.spec.TopologySpreadConstraints, func(s corev1.TopologySpreadConstraint) bool { return s.TopologyKey != corev1.LabelHostname })
}
