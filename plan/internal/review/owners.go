package review

import (
	"maps"
	"slices"
	"strings"

	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/decide"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// checkOwners raises one finding for all the patched objects that a tool could put back.
func checkOwners(d decide.Decision) (findings []finding.Finding) {
	byTool, reverts := map[string][]workload.Ref{}, false
	for _, w := range d.Moves.All {
		if !isPatched(w) {
			continue
		}
		if owner := w.Owner(); owner.Tool != "" {
			byTool[owner.Tool] = append(byTool[owner.Tool], w.Ref)
			reverts = reverts || owner.Reverts
		}
	}
	var parts []string
	for _, tool := range slices.Sorted(maps.Keys(byTool)) {
		parts = append(parts, tool+" ("+wording.List(names(byTool[tool]))+")")
	}
	switch owners := strings.Join(parts, "; "); {
	case reverts:
		findings = append(findings, finding.New("owner-may-revert-patches", finding.ClusterSubject,
			"The plan patches objects that these tools own and may put back: %s.", owners))
	case owners != "":
		findings = append(findings, finding.New("upgrade-may-revert-patches", finding.ClusterSubject,
			"The plan patches objects that an upgrade by these tools would put back: %s.", owners))
	}
	return findings
}

// isPatched reports whether some phase changes the workload's controller.
func isPatched(w *decide.Workload) bool {
	rolled := w.Planned.Move == workload.Shift || w.Planned.Move == workload.Surge && w.Drained
	return rolled || w.Planned.DoNotDisrupt || w.AnnotateEarly || w.GetsToleration || w.IsAutoscaler
}
