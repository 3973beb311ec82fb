package plan

import (
	"maps"
	"slices"
	"strings"

	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// checkOwners raises one finding for all the patched objects that a tool could put back.
func (b *builder) checkOwners() {
	byTool, reverts := map[string][]workload.Ref{}, false
	for _, m := range b.movers {
		if !b.patches(m) {
			continue
		}
		if owner := m.Owner(); owner.Tool != "" {
			byTool[owner.Tool] = append(byTool[owner.Tool], m.Ref)
			reverts = reverts || owner.Reverts
		}
	}
	var parts []string
	for _, tool := range slices.Sorted(maps.Keys(byTool)) {
		parts = append(parts, tool+" ("+wording.List(names(byTool[tool]))+")")
	}
	switch owners := strings.Join(parts, "; "); {
	case reverts:
		b.report(finding.New("owner-may-revert-patches", finding.ClusterSubject,
			"The plan patches objects that these tools own and may put back: %s.", owners))
	case owners != "":
		b.report(finding.New("upgrade-may-revert-patches", finding.ClusterSubject,
			"The plan patches objects that an upgrade by these tools would put back: %s.", owners))
	}
}

// patches reports whether some phase changes the workload's controller.
func (b *builder) patches(m *mover) bool {
	rolled := m.planned.Move == workload.Shift || m.planned.Move == workload.Surge && m.drained
	annotated := m.planned.DoNotDisrupt || m.annotateEarly
	return rolled || annotated || b.needsToleration(m) || b.isAutoscaler(m)
}
