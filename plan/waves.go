package plan

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpentermigrate/karpenter-migrate/plan/config"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/placement"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/podspec"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/waves"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

func (b *builder) assignWaves() {
	if b.config.Strategy != config.Taint {
		return
	}
	var candidates []waves.Candidate
	domains := domains{builder: b, known: map[[2]string][]string{}}
	for _, m := range b.movers {
		spreads := b.exposedSpreads(m)
		c := waves.Candidate{Workload: m.Workload, Urgent: len(spreads) > 0, Obstacle: b.shiftObstacle(m, len(spreads) > 0)}
		candidates = append(candidates, c)
		if c.Obstacle == "" || b.progress.pastCutover {
			continue
		}
		for _, spread := range spreads {
			if domain := domains.taintedOnly(m, spread); domain != "" {
				b.report(finding.New("spread-counts-tainted-nodes", m.Ref.String(),
					"Its hard spread over %s would count %s, where it cannot run until cutover, so its new pods could stay Pending. "+
						"It cannot join the first wave: %s.",
					spread.TopologyKey, domain, c.Obstacle))
			}
		}
	}
	var findings []finding.Finding
	b.waves, findings = waves.Assign(candidates, b.config.Waves)
	b.report(findings...)
}

func (b *builder) shiftObstacle(m *mover, urgent bool) string {
	switch {
	case m.confined != "":
		return m.confined
	case len(m.pools.Usable) == 0:
		return "no pool matches its selectors and tolerations"
	case b.progress.patched[m.Ref] && m.Ref.Kind == workload.Deployment:
		// It was shifted, however it has been scaled or placed since.
		return ""
	case b.rolloutStalls(m):
		return cmp.Or(waves.Obstacle(m.Workload), "its anti-affinity leaves no place for the extra pod of a rollout")
	case !m.leaves && (!urgent || len(m.hosts) == 0):
		return cmp.Or(waves.Obstacle(m.Workload), "none of its pods is on a converted group")
	}
	return waves.Obstacle(m.Workload)
}

// rolloutStalls reports whether a rollout must start a pod before it stops one, while the workload's
// anti-affinity has a pod in every zone or other domain that it can use. Eviction frees the domain first.
func (b *builder) rolloutStalls(m *mover) bool {
	spec := &m.Template.Spec
	for _, term := range podspec.AntiAffinityTerms(spec) {
		perRevision := slices.Contains(term.MatchLabelKeys, appsv1.DefaultDeploymentUniqueLabelKey)
		if term.TopologyKey == corev1.LabelHostname || perRevision || !placement.IsOwnTerm(term, m.Workload) {
			continue
		}
		domains := sets.New[string]()
		for _, target := range m.groups.Usable {
			if !b.byName[target.Name].kept() {
				domains.Insert(target.Values(term.TopologyKey)...)
			}
		}
		usable := lo.CountBy(domains.UnsortedList(), func(value string) bool { return placement.AllowsValue(spec, term.TopologyKey, value) })
		if _, unavailable, rolls := m.Rollout(); rolls && unavailable == 0 && usable > 0 && int(m.Replicas) >= usable {
			return true
		}
	}
	return false
}
