package plan

import (
	"cmp"
	"slices"

	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
)

func (b *builder) applyWaivers() {
	for _, waiver := range b.config.Waive {
		used := false
		for i := range b.plan.Findings {
			if f := &b.plan.Findings[i]; waiver.Covers(f.Code, f.Subject) {
				f.Waived, used = cmp.Or(f.Waived, waiver.Reason), true
			}
		}
		if !used {
			b.report(finding.New("waiver-unused", finding.ClusterSubject,
				"The config waives %s for %s, and there is no such finding.", waiver.Code, cmp.Or(waiver.Subject, "every subject")))
		}
	}
	b.plan.Findings = finding.Sort(b.plan.Findings)
}

// giveVerdicts lets a blocker count against every group that its subject is on.
// A warning counts only when it is about the group itself.
func (b *builder) giveVerdicts() {
	for _, g := range b.groups {
		g.planned.Verdict = Ready
	}
	own, hosts := b.groupsBySubject()
	for _, f := range b.plan.Findings {
		switch groups := own[f.Subject]; {
		case f.Waived != "", f.Severity == finding.Info:
		case f.Severity == finding.Warning:
			judge(groups, NeedsDecision)
		case len(groups) > 0:
			judge(groups, Blocked)
		case needsOnlyConsent(f):
			judge(converted(hosts[f.Subject]), NeedsDecision)
		case len(converted(hosts[f.Subject])) > 0:
			judge(converted(hosts[f.Subject]), Blocked)
		default:
			judge(converted(b.groups), Blocked)
		}
	}
}

// groupsBySubject returns the groups that a finding's subject stands for, and those that it runs on.
func (b *builder) groupsBySubject() (own, hosts map[string][]*group) {
	own, hosts = map[string][]*group{}, map[string][]*group{}
	for _, g := range b.groups {
		own[g.subject()] = []*group{g}
		for _, pool := range g.planned.Pools {
			own["NodePool/"+pool] = append(own["NodePool/"+pool], g)
			own["EC2NodeClass/"+pool] = append(own["EC2NodeClass/"+pool], g)
		}
		for _, node := range g.Nodes {
			hosts["Node/"+node.Name] = []*group{g}
		}
	}
	for _, m := range b.movers {
		subjects := []string{m.Ref.String()}
		for _, pdb := range m.PDBs {
			subjects = append(subjects, Object{PDB: pdb}.String())
		}
		for _, subject := range subjects {
			hosts[subject] = append(hosts[subject], m.hosts...)
		}
	}
	if ca := b.plan.Autoscaler; ca != nil {
		delete(hosts, ca.Deployment.String())
	}
	return own, hosts
}

func converted(groups []*group) []*group {
	return slices.DeleteFunc(slices.Clone(groups), (*group).kept)
}

func judge(groups []*group, verdict Verdict) {
	for _, g := range groups {
		if g.planned.Verdict != Blocked {
			g.planned.Verdict = verdict
		}
	}
}
