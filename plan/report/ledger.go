package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

// ledger is the settings of a group, or of Cluster Autoscaler, with those that change first.
type ledger struct {
	Name    string
	Entries []nodegroup.Entry
}

var fateOrder = []nodegroup.Fate{nodegroup.Unknown, nodegroup.NoEquivalent, nodegroup.Approximated, nodegroup.Converted}

func ledgers(p *plan.Plan) []ledger {
	var all []ledger
	add := func(name string, entries []nodegroup.Entry) {
		if len(entries) > 0 {
			all = append(all, ledger{name, slices.SortedStableFunc(slices.Values(entries), func(a, b nodegroup.Entry) int {
				return cmp.Compare(slices.Index(fateOrder, a.Fate), slices.Index(fateOrder, b.Fate))
			})})
		}
	}
	for _, group := range p.Groups {
		add(group.Name, group.Ledger)
	}
	if p.Autoscaler != nil {
		add("Cluster Autoscaler", p.Autoscaler.Ledger)
	}
	return all
}

// Tally counts the ledger's entries by fate.
func (l ledger) Tally() string {
	fates := map[nodegroup.Fate]int{}
	for _, entry := range l.Entries {
		fates[entry.Fate]++
	}
	var parts []string
	for _, fate := range slices.Backward(fateOrder) {
		if fates[fate] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", fates[fate], fateSpan(fate).Text))
		}
	}
	return strings.Join(parts, ", ")
}

func fateSpan(fate nodegroup.Fate) span {
	tones := map[nodegroup.Fate]tone{
		nodegroup.Converted: good, nodegroup.Approximated: neutral, nodegroup.NoEquivalent: caution, nodegroup.Unknown: bad,
	}
	return span{strings.ReplaceAll(string(fate), "-", " "), tones[fate]}
}
