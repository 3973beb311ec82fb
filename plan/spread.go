package plan

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/placement"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// exposedSpreads returns the hard spread rules that would count nodes with the migration taint.
func (b *builder) exposedSpreads(m *mover) []corev1.TopologySpreadConstraint {
	spec := &m.Template.Spec
	// A bare pod is never scheduled again, and a DaemonSet's pods each have their node.
	if m.Ref.Kind == workload.Pod || m.Ref.Kind == workload.DaemonSet || len(spec.TopologySpreadConstraints) == 0 ||
		len(m.pools.Usable) > 0 && workload.Tolerates(spec, workload.MigrationTaint()) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(spec.TopologySpreadConstraints), func(c corev1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable == corev1.ScheduleAnyway || ptr.Deref(c.NodeTaintsPolicy, "") == corev1.NodeInclusionPolicyHonor ||
			len(countedBy(c, m.pools, &b.poolTargets)) == 0
	})
}

func ignoresAffinity(c corev1.TopologySpreadConstraint) bool {
	return ptr.Deref(c.NodeAffinityPolicy, "") == corev1.NodeInclusionPolicyIgnore
}

// countedBy returns the targets whose nodes the rule counts.
func countedBy(c corev1.TopologySpreadConstraint, answer placement.Answer, targets *placement.Targets) []*placement.Target {
	if ignoresAffinity(c) {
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
			if old[value] || own != "" && value >= own {
				continue
			}
			if ignoresAffinity(c) || placement.AllowsValue(&m.Template.Spec, c.TopologyKey, value) {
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

// decideRespread announces the evictions that may follow the rollout in finalize. The
// shift needs none: its affinity keeps the old pods' nodes out of the count.
func (b *builder) decideRespread(m *mover) {
	for _, c := range m.Template.Spec.TopologySpreadConstraints {
		if c.WhenUnsatisfiable == corev1.DoNotSchedule && c.TopologyKey != corev1.LabelHostname &&
			!slices.Contains(c.MatchLabelKeys, appsv1.DefaultDeploymentUniqueLabelKey) {
			m.planned.MayRespread = true
			b.report(finding.New("spread-may-need-evictions", m.Ref.String(),
				"Its hard spread over %s counts the old pods during a rollout, so the one in finalize can end uneven. "+
					"Pods are then evicted until it is even, and those restart a third time.", c.TopologyKey))
			return
		}
	}
}
