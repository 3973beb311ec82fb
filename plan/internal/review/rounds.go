package review

import (
	"slices"

	"github.com/karpentermigrate/karpenter-migrate/nodepool"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/decide"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
)

// checkOverlaps says what follows where pods fit both a pool and a group of a later round.
func checkOverlaps(d decide.Decision) (findings []finding.Finding) {
	for name, overlap := range d.Moves.Overlaps {
		slices.Sort(overlap.Groups)
		groups := wording.List(overlap.Groups)
		f := finding.New("rounds-share-pods", "NodePool/"+name,
			"The pods of %s fit both it and %s, left for a later round. Until then both autoscalers may add a node for the same pending pod, "+
				"and pods may land on the pool ahead of their round.", wording.First(3, names(overlap.Workloads)), groups)
		if slices.ContainsFunc(d.Groups.Existing, func(pool nodepool.Pool) bool { return pool.NodePool.Name == name }) {
			f = f.WithFix("The plan never changes this pool, so set its consolidationPolicy to WhenEmpty yourself until the later round has drained %s: "+
				"consolidation would push its pods back there. Or move the groups in one round.", groups)
		} else {
			f.Message += " The pool consolidates only empty nodes until that round's finalize."
		}
		findings = append(findings, f)
	}
	return findings
}
