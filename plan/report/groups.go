package report

import (
	"strings"

	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
)

func verdictSpan(verdict plan.Verdict) span {
	tones := map[plan.Verdict]tone{plan.Ready: good, plan.NeedsDecision: caution, plan.Blocked: bad}
	return span{strings.ReplaceAll(string(verdict), "-", " "), tones[verdict]}
}

// groupVerdict does not call a group ready that the plan has not checked, or has no need to.
func groupVerdict(group plan.Group) span {
	switch {
	case group.Verdict != plan.Ready:
	case group.Role == plan.Later:
		return span{"not checked", muted}
	case group.Moved:
		return span{"moved", good}
	}
	return verdictSpan(group.Verdict)
}

func groupKind(group plan.Group) string {
	if group.Managed {
		return "managed"
	}
	return "self-managed"
}

// remainder says what is left of a group after the drain. It is empty when nothing is.
func remainder(group plan.Group) string {
	switch {
	case group.Role == plan.Later:
		return "waits for a later round"
	case group.Role == plan.KeptFixed:
		return "kept, at a fixed size"
	case group.Role == plan.KeptAutoscaled:
		return "kept, still autoscaled"
	case group.Role == plan.Home:
		return "keeps " + wording.Count(group.Floor, "node") + " for Karpenter"
	case group.Floor > 0:
		return "keeps " + wording.Count(group.Floor, "standby node")
	case len(group.Pools) == 0:
		return "not converted"
	}
	return ""
}

// kindColumn is the column of groupTable that a narrow screen does without.
const kindColumn = 1

func groupTable(groups []plan.Group) table {
	t := table{Header: []string{"Group", "Kind", "Nodes", "Verdict", "Becomes"}}
	for _, group := range groups {
		kind := "NodePool "
		if group.ExistingPool {
			kind = "your NodePool "
		}
		becomes := joinPresent("; ", prefixed(kind, strings.Join(group.Pools, ", ")), remainder(group))
		t.Rows = append(t.Rows, []span{
			{Text: group.Name}, {Text: groupKind(group)}, say("%d", group.Nodes), groupVerdict(group), {Text: becomes},
		})
	}
	return t
}
