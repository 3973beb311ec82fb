package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
)

// Markdown writes the plan as one pull-request comment: the summary, then folded
// details in order of importance. What does not fit is cut, and named.
func Markdown(w io.Writer, p *plan.Plan) error {
	p = masked(p)
	word, sentence := verdict(p)
	var head strings.Builder
	fmt.Fprintf(&head, "## Karpenter migration plan for %s\n\n**%s:** %s\n\n", inline(clusterName(p)), word.Text, inline(sentence))
	facts := slices.Concat([]fact{{"Cluster", clusterDetails(p)}}, overview(p), []fact{{"Phases", phaseChain(p)}, {"Config", settings(p)}})
	for _, f := range facts {
		if f.Text != "" {
			fmt.Fprintf(&head, "- **%s:** %s\n", f.Label, inline(f.Text))
		}
	}

	groups := tableSection("Groups", "group", groupTable(p.Groups))
	blockers := findingSection("Blockers", "blocker", atLevel(p.Findings, blocker))
	groups.open, blockers.open = true, true
	sections := []section{
		groups, blockers,
		findingSection("Warnings", "warning", atLevel(p.Findings, warning)),
		{title: "Phases", noun: "phase", items: mapped(p.Phases, func(phase plan.Phase) string { return phaseItem(p, phase) })},
		costSection(p),
		findingSection("Waived findings", "waived finding", atLevel(p.Findings, waived)),
		findingSection("Info", "info finding", atLevel(p.Findings, info)),
		tableSection("Workloads that move or restart", "workload", workloadTable(p)),
	}
	for _, l := range ledgers(p) {
		settings := tableSection("Settings of "+l.Name, "setting", ledgerTable(l))
		settings.remark = l.Tally()
		sections = append(sections, settings)
	}
	_, err := io.WriteString(w, comment(head.String(), sections, "show"))
	return err
}

func findingSection(title, noun string, findings []finding.Finding) section {
	s := section{title: title, noun: noun}
	for _, subject := range bySubject(findings) {
		for i, f := range subject.Findings {
			item := fmt.Sprintf("  - <code>%s</code>%s: %s", inline(f.Code), prefixed(", ", inline(stops(f))), inline(f.Message))
			if f.Waived != "" {
				item += "<br>**Waived:** " + inline(f.Waived)
			} else if f.Fix != "" {
				item += "<br>**Fix:** " + advice(f.Fix)
			}
			if i == 0 {
				item = "- **" + inline(subject.Name) + "**\n" + item
			}
			s.items = append(s.items, item+"\n")
		}
	}
	return s
}

// advice keeps commands and patches in a block, from which they can be copied.
func advice(fix string) string {
	const indent = "\n    "
	if len(fix) > inlineLimit {
		return inline(fix)
	}
	return strings.TrimRight(strings.Join(mapped(prose(fix), func(part passage) string {
		if part.Verbatim {
			return strings.ReplaceAll("\n"+fenced("", part.Text), "\n", indent) + indent
		}
		return inline(part.Text) + " "
	}), ""), " \n")
}

func fenced(language, body string) string {
	fence := "```"
	for strings.Contains(body, fence) {
		fence += "`"
	}
	return fence + language + "\n" + escapeLines(body) + "\n" + fence
}

func phaseItem(p *plan.Plan, phase plan.Phase) string {
	var item strings.Builder
	fmt.Fprintf(&item, "**%s:** %s\n\n", inline(phase.Name), inline(phase.Summary))
	for i, step := range phase.Steps {
		fmt.Fprintf(&item, "%d. %s%s\n", i+1, inline(step.Summary), prefixed("<br>On: ", inline(wording.First(8, stepSubjects(step)))))
	}
	item.WriteString("\n")
	for _, f := range phaseFacts(p, phase) {
		fmt.Fprintf(&item, "- %s: %s\n", f.Label, inline(f.Text))
	}
	return item.String() + "\n"
}

func costSection(p *plan.Plan) section {
	if p.Forecast == nil {
		return section{}
	}
	s := tableSection("Nodes and cost", "forecast line", costTable(p.Forecast))
	s.remark = "an estimate"
	for _, note := range costNotes(p.Forecast) {
		s.items = append(s.items, "\n"+inline(note)+"\n")
	}
	return s
}

func ledgerTable(l ledger) table {
	return table{
		Header: []string{"Today", "Fate", "With Karpenter"},
		Rows: mapped(l.Entries, func(entry nodegroup.Entry) []span {
			after := joinPresent("\n", joinPresent(": ", entry.Target, entry.Result), entry.Note)
			return []span{{Text: joinPresent(": ", entry.Setting, entry.Value)}, fateSpan(entry.Fate), {Text: after}}
		}),
	}
}

// DiffMarkdown writes changes as one pull-request comment, with each phase folded.
func DiffMarkdown(w io.Writer, changes []plan.Change) error {
	var sections []section
	for _, phase := range byPhase(changes) {
		sections = append(sections, section{
			title: phase[0].Phase, remark: verbTally(phase), noun: "change", items: mapped(phase, changeItem),
		})
	}
	_, err := io.WriteString(w, comment("## Karpenter migration diff\n\n"+inline(diffTotal(changes))+"\n", sections, "diff"))
	return err
}

func changeItem(change plan.Change) string {
	item := fmt.Sprintf("**%s** %s%s\n\n", inline(change.Verb), inline(change.Subject), prefixed("<br>", inline(change.Note)))
	lines := mapped(diffLines(change), func(line span) string { return line.Text })
	if len(lines) == 0 {
		return item
	}
	return item + fenced("diff", strings.Join(lines, "\n")) + "\n\n"
}
