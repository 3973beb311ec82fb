package plan

import (
	"cmp"

	"github.com/karpentermigrate/karpenter-migrate/plan/config"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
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
					"Its hard spread over %s would count %s, where it cannot run until cutover, so its new pods could stay Pending. It cannot join the first wave: %s.",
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
	case !m.leaves && (!urgent || len(m.hosts) == 0):
		return cmp.Or(waves.Obstacle(m.Workload), "none of its pods is on a converted group")
	}
	return waves.Obstacle(m.Workload)
}
