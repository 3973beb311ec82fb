package decide

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/placement"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/podspec"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/waves"
	"github.com/karpentermigrate/karpenter-migrate/plan/planfile"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

func (p placer) assignWaves(all []*Workload) ([][]workload.Ref, []finding.Finding) {
	if !p.taintsPools() {
		return nil, nil
	}
	var candidates []waves.Candidate
	var findings []finding.Finding
	domains, pastCutover := domains{placer: p, known: map[[2]string][]string{}}, p.pastCutover()
	for _, w := range all {
		spreads := p.exposedSpreads(w)
		c := waves.Candidate{Workload: w.Workload, Urgent: len(spreads) > 0, Obstacle: p.shiftObstacle(w, len(spreads) > 0)}
		candidates = append(candidates, c)
		if c.Obstacle == "" || pastCutover {
			continue
		}
		for _, spread := range spreads {
			if domain := domains.taintedOnly(w, spread); domain != "" {
				findings = append(findings, finding.New("spread-counts-tainted-nodes", w.Ref.String(),
					"Its hard spread over %s would count %s, where it cannot run until cutover, so its new pods could stay Pending. "+
						"It cannot join the first wave: %s.",
					spread.TopologyKey, domain, c.Obstacle))
			}
		}
	}
	assigned, ofWishes := waves.Assign(candidates, p.Config.Waves)
	return assigned, append(findings, ofWishes...)
}

// pastCutover reports whether the round's pools take any pod already.
func (p placer) pastCutover() bool {
	return slices.ContainsFunc(p.applied.pools, func(pool *karpv1.NodePool) bool { return planfile.PhaseOf(pool) == planfile.Cutover })
}

func (p placer) shiftObstacle(w *Workload, urgent bool) string {
	switch {
	case w.confined != "":
		return w.confined
	case w.leaves && !w.leavesForNewPool() && !urgent:
		return "its group goes to a NodePool of your own, which has no taint to shift it past"
	case len(w.pools.Usable) == 0:
		return "no pool matches its selectors and tolerations"
	case w.patched && w.Ref.Kind == workload.Deployment:
		// It was shifted, however it has been scaled or placed since.
		return ""
	case p.rolloutStalls(w):
		return cmp.Or(waves.Obstacle(w.Workload), "its anti-affinity leaves no place for the extra pod of a rollout")
	case !w.leaves && (!urgent || len(w.Hosts) == 0 && !w.onEarlierPool):
		return cmp.Or(waves.Obstacle(w.Workload), "none of its pods is on a converted group")
	}
	return waves.Obstacle(w.Workload)
}

// rolloutStalls reports whether a rollout must start a pod before it stops one, while the workload's
// anti-affinity has a pod in every zone or other domain that it can use. Eviction frees the domain first.
func (p placer) rolloutStalls(w *Workload) bool {
	spec := &w.Template.Spec
	for _, term := range podspec.AntiAffinityTerms(spec) {
		perRevision := slices.Contains(term.MatchLabelKeys, appsv1.DefaultDeploymentUniqueLabelKey)
		if term.TopologyKey == corev1.LabelHostname || perRevision || !placement.IsOwnTerm(term, w.Workload) {
			continue
		}
		domains := sets.New[string]()
		for _, target := range w.groups.Usable {
			if p.groups.byName[target.Name].InRound() {
				domains.Insert(target.Values(term.TopologyKey)...)
			}
		}
		usable := lo.CountBy(domains.UnsortedList(), func(value string) bool { return placement.AllowsValue(spec, term.TopologyKey, value) })
		if _, unavailable, rolls := w.Rollout(); rolls && unavailable == 0 && usable > 0 && int(w.Replicas) >= usable {
			return true
		}
	}
	return false
}
