package decide

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/plan/config"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/planfile"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
)

const criticalAddonsTaint = "CriticalAddonsOnly"

// assignRoles gives the roles of the whole migration, so that they do not depend on how it is cut into rounds.
func (gs *Groups) assignRoles(in *Input) []finding.Finding {
	for _, g := range gs.All {
		critical := slices.ContainsFunc(g.LastingTaints(), func(t corev1.Taint) bool { return t.Key == criticalAddonsTaint })
		switch keep := g.Settings.Keep; {
		case keep == config.KeepAutoscaled:
			g.Planned.Role = planfile.KeptAutoscaled
		case keep == config.KeepFixed, keep == "" && critical && g.Settings.Pool == "" && !g.hasFinalizedPool():
			g.Planned.Role = planfile.KeptFixed
		default:
			g.Planned.Floor = g.Settings.Standby
		}
	}
	if len(gs.All) == 0 || gs.controllerHasHome(in) {
		return nil
	}
	home := gs.bestHome(in)
	if home == nil {
		return []finding.Finding{finding.New("karpenter-has-no-home", finding.ClusterSubject,
			"No group that stays has room for Karpenter's controller, which cannot run on the nodes that it launches.")}
	}
	home.homeNodes = max(home.Planned.Floor, min(controllerReplicas, max(home.Max, 1)))
	home.Planned.Role, home.Planned.Floor = planfile.Home, home.homeNodes
	return nil
}

func (gs *Groups) explainRoles() []finding.Finding {
	cutover := lo.Ternary(slices.ContainsFunc(gs.All, (*Group).waitsAutoscaled), "the last round's cutover", "cutover")
	var findings []finding.Finding
	for _, g := range gs.All {
		switch g.Planned.Role {
		case planfile.KeptFixed:
			reason := lo.Ternary(g.Settings.Keep == config.KeepFixed, "the config keeps it", "it is tainted "+criticalAddonsTaint)
			findings = append(findings, finding.New("group-kept-fixed", g.Subject(), "It stays unconverted because %s. After %s nothing resizes it.", reason, cutover))
		case planfile.Home:
			findings = append(findings, finding.New("group-hosts-karpenter", g.Subject(),
				"Karpenter's controller has no other home, so the group keeps %s and is never retired.", wording.Count(g.Planned.Floor, "schedulable node")))
		}
	}
	return findings
}
