package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// This file words what every format says, so that the formats cannot disagree.

// fact is one labelled line of a plan's overview.
type fact struct{ Label, Text string }

func count[N int | int32](n N, noun string) string {
	switch {
	case n == 1:
		return "1 " + noun
	case strings.HasSuffix(noun, "s"):
		return fmt.Sprintf("%d %ses", n, noun)
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func joinPresent(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

func prefixed(prefix, text string) string {
	if text == "" {
		return ""
	}
	return prefix + text
}

// some lists the first few names, and counts the rest.
func some(names []string, limit int) string {
	if len(names) <= limit {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:limit], ", "), len(names)-limit)
}

func clusterName(p *plan.Plan) string { return cmp.Or(p.Cluster.Name, "an unnamed cluster") }

func clusterDetails(p *plan.Plan) string {
	return joinPresent(", ", prefixed("EKS ", p.Cluster.Version), p.Cluster.Region, prefixed("account ", p.Cluster.Account))
}

func overview(p *plan.Plan) []fact {
	nodes := 0
	for _, group := range p.Groups {
		nodes += group.Nodes
	}
	autoscaler := "no Cluster Autoscaler"
	if p.Autoscaler != nil {
		autoscaler = "Cluster Autoscaler"
	}
	karpenter := "Karpenter " + p.Karpenter.Version
	if !p.Karpenter.Installed {
		karpenter = "no Karpenter (planned for " + p.Karpenter.Version + ")"
	}
	facts := []fact{
		{"Found", joinPresent(", ", count(len(p.Groups), "group"), count(nodes, "node"), count(len(p.Workloads), "workload"), autoscaler, karpenter)},
		{"Creates", creations(p)},
		{"Moves", movements(p)},
	}
	return append(facts, forecastFacts(p)...)
}

func finalObjects(p *plan.Plan) []plan.Object {
	if len(p.Phases) == 0 {
		return nil
	}
	return p.ObjectsAfter(p.Phases[len(p.Phases)-1].Name)
}

func creations(p *plan.Plan) string {
	kinds := map[string]int{}
	for _, object := range finalObjects(p) {
		kind, _ := object.Meta()
		kinds[kind.Kind]++
	}
	var parts []string
	for _, kind := range []string{"NodePool", "EC2NodeClass", "PodDisruptionBudget"} {
		if kinds[kind] > 0 {
			parts = append(parts, count(kinds[kind], kind))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "nothing")
}

// moveWords says how a workload moves: briefly after a count, and in full.
var moveWords = []struct {
	move        workload.Move
	brief, full string
	tone        tone
}{
	{workload.Shift, "by rollout", "rolls out in a wave", plain},
	{workload.Evict, "by eviction", "evicted gradually", plain},
	{workload.Surge, "by surge", "replacement starts first", plain},
	{workload.Wait, "as jobs end", "left to finish", plain},
	{workload.Restart, "with downtime", "stops, then starts", caution},
	{workload.Remove, "lost", "evicted, not replaced", caution},
}

func movements(p *plan.Plan) string {
	moves := map[workload.Move]int{}
	for _, w := range p.Workloads {
		moves[w.Move]++
	}
	var parts []string
	for _, words := range moveWords {
		if moves[words.move] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", moves[words.move], words.brief))
		}
	}
	if len(parts) == 0 {
		return "no workloads"
	}
	return count(len(p.Workloads)-moves[workload.Stay], "workload") + ": " + strings.Join(parts, ", ")
}

func moveSpan(move workload.Move) span {
	for _, words := range moveWords {
		if words.move == move {
			return span{words.full, words.tone}
		}
	}
	return span{"stays", muted}
}

func workloadTable(p *plan.Plan) table {
	t := table{Header: []string{"Workload", "Pods", "Move", "Restarts in"}}
	for _, w := range p.Workloads {
		if w.Move != workload.Stay || len(w.RestartsIn) > 0 {
			restarts := strings.Join(w.RestartsIn, ", ")
			if w.DoNotDisrupt {
				restarts = joinPresent("; ", restarts, "gets do-not-disrupt")
			}
			t.Rows = append(t.Rows, []span{say("%s", w.Ref), say("%d", w.Replicas), moveSpan(w.Move), {Text: restarts}})
		}
	}
	return t
}

// restarts counts what restarts in a phase. It is empty when nothing does.
func restarts(p *plan.Plan, phase string) string {
	workloads := 0
	for _, w := range p.Workloads {
		if slices.Contains(w.RestartsIn, phase) {
			workloads++
		}
	}
	switch pods := restartedPods(p, phase); {
	case pods > 0 && workloads > 0:
		return count(pods, "pod") + " of " + count(workloads, "workload")
	case pods > 0:
		return count(pods, "pod")
	case workloads > 0:
		return count(workloads, "workload")
	}
	return ""
}

// restartedPods prefers the forecast, which knows how many of a DaemonSet's pods are touched.
func restartedPods(p *plan.Plan, phase string) int {
	if pods := phaseForecast(p, phase).Restarts; pods != nil {
		return *pods
	}
	pods := 0
	for _, w := range p.Workloads {
		if slices.Contains(w.RestartsIn, phase) {
			pods += int(w.Replicas)
		}
	}
	return pods
}

func stepSubjects(step plan.Step) []string {
	var names []string
	for _, object := range step.Objects {
		names = append(names, object.String())
	}
	for _, ref := range step.Workloads {
		names = append(names, ref.String())
	}
	names = slices.Concat(names, step.Groups, step.Pools)
	if len(names) == 1 && slices.Contains(strings.Fields(step.Summary), names[0]) {
		return nil
	}
	return names
}

func verdictSpan(verdict plan.Verdict) span {
	tones := map[plan.Verdict]tone{plan.Ready: good, plan.NeedsDecision: caution, plan.Blocked: bad}
	return span{strings.ReplaceAll(string(verdict), "-", " "), tones[verdict]}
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
	case group.Role == plan.KeptFixed:
		return "kept, at a fixed size"
	case group.Role == plan.KeptAutoscaled:
		return "kept, still autoscaled"
	case group.Role == plan.Home:
		return "keeps " + count(group.Floor, "node") + " for Karpenter"
	case group.Floor > 0:
		return "keeps " + count(group.Floor, "standby node")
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
		becomes := joinPresent("; ", prefixed("NodePool ", strings.Join(group.Pools, ", ")), remainder(group))
		t.Rows = append(t.Rows, []span{
			{Text: group.Name}, {Text: groupKind(group)}, say("%d", group.Nodes), verdictSpan(group.Verdict), {Text: becomes},
		})
	}
	return t
}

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
