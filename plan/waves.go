package plan

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/karpentermigrate/karpenter-migrate/plan/config"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/placement"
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

// exposedSpreads returns the hard spread rules that would count nodes with the migration taint.
func (b *builder) exposedSpreads(m *mover) []corev1.TopologySpreadConstraint {
	spec := &m.Template.Spec
	// A bare pod is never scheduled again, and a DaemonSet's pods each have their node.
	if m.Ref.Kind == workload.Pod || m.Ref.Kind == workload.DaemonSet || len(spec.TopologySpreadConstraints) == 0 ||
		len(m.pools.Usable) > 0 && placement.Tolerates(spec, workload.MigrationTaint()) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(spec.TopologySpreadConstraints), func(c corev1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable == corev1.ScheduleAnyway || ptr.Deref(c.NodeTaintsPolicy, "") == corev1.NodeInclusionPolicyHonor ||
			len(countedBy(c, m.pools, &b.poolTargets)) == 0
	})
}

func countedBy(c corev1.TopologySpreadConstraint, answer placement.Answer, targets *placement.Targets) []*placement.Target {
	if ptr.Deref(c.NodeAffinityPolicy, "") == corev1.NodeInclusionPolicyIgnore {
		return targets.All
	}
	return answer.Selected
}

// domains remembers the values that each group's nodes have for each topology key.
type domains struct {
	*builder
	known map[[2]string][]string
}

// taintedOnly describes a domain of the rule that only tainted nodes would make up, or returns "".
func (d domains) taintedOnly(m *mover, c corev1.TopologySpreadConstraint) string {
	if c.TopologyKey == corev1.LabelHostname {
		return "every tainted node"
	}
	old := map[string]bool{}
	for _, target := range countedBy(c, m.groups, &d.groupTargets) {
		for _, value := range d.of(target, c.TopologyKey) {
			old[value] = true
		}
	}
	own := ""
	for _, pool := range countedBy(c, m.pools, &d.poolTargets) {
		for _, value := range pool.Values(c.TopologyKey) {
			if !old[value] && (own == "" || value < own) && placement.AllowsValue(&m.Template.Spec, c, value) {
				own = value
			}
		}
	}
	if own == "" {
		return ""
	}
	return "tainted nodes in " + own + " (no old node is there)"
}

func (d domains) of(target *placement.Target, key string) []string {
	if len(d.groupOf) == 0 {
		return target.Values(key)
	}
	values, known := d.known[[2]string{target.Name, key}]
	if !known {
		for _, node := range d.byName[target.Name].Nodes {
			if value, has := node.Labels[key]; has && !slices.Contains(values, value) {
				values = append(values, value)
			}
		}
		d.known[[2]string{target.Name, key}] = values
	}
	return values
}
