package report

import (
	"cmp"
	_ "embed"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	fleets "github.com/karpentermigrate/karpenter-migrate/plan/fleet"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
)

//go:embed fleet.html
var fleetText string

const (
	// sharedAtMost is how many shared warnings are listed. JSON has them all.
	sharedAtMost = 10
	fleetLegend  = "Easiest first: the fewest blockers, then the shortest time, the fewest nodes and the fewest warnings. " +
		"Nodes are those that move. Time leaves out waiting for Jobs and approvals. Savings are for a month, after consolidation."
)

// fleetPage is what every format for people shows.
type fleetPage struct {
	Title, Sentence, Legend    string
	Verdict                    span
	Facts                      []fact
	Clusters, Blockers, Shared table
	MoreShared                 string
	LeftOut                    []string
}

func fleetPageOf(r *fleets.Report) fleetPage {
	page := fleetPage{
		Title: "Fleet of " + wording.Count(len(r.Clusters), "cluster"), Legend: fleetLegend, Facts: fleetTotals(r),
		Clusters: table{Header: []string{"Order", "Cluster", "Verdict", "Blockers", "Warnings", "Nodes", "Time", "Saving", "Plan"}},
		Blockers: table{Header: []string{"Cluster", "Blocked by"}},
		LeftOut:  mapped(slices.Concat(r.Unreadable, r.Repeated), func(file fleets.LeftOut) string { return file.Reason }),
	}
	page.Verdict, page.Sentence = fleetVerdict(r)
	page.Shared, page.MoreShared = sharedTable(r)
	for i, name := range distinctNames(r.Clusters) {
		c := r.Clusters[i]
		page.Clusters.Rows = append(page.Clusters.Rows, clusterRow(i+1, name, c))
		if c.Blockers > 0 {
			page.Blockers.Rows = append(page.Blockers.Rows, []span{{name, strong}, {Text: wording.First(3, c.BlockerCodes)}})
		}
	}
	return page
}

// distinctNames adds the account or the region where clusters of one name differ in it.
func distinctNames(clusters []fleets.Cluster) []string {
	accounts, regions := map[string]map[string]bool{}, map[string]map[string]bool{}
	for _, c := range clusters {
		if accounts[c.Name] == nil {
			accounts[c.Name], regions[c.Name] = map[string]bool{}, map[string]bool{}
		}
		accounts[c.Name][c.Account], regions[c.Name][c.Region] = true, true
	}
	return mapped(clusters, func(c fleets.Cluster) string {
		name := cmp.Or(c.Name, "unnamed")
		if where := joinPresent(", ", lo.Ternary(len(accounts[c.Name]) > 1, c.Account, ""), lo.Ternary(len(regions[c.Name]) > 1, c.Region, "")); where != "" {
			return name + " (" + where + ")"
		}
		return name
	})
}

func clusterRow(place int, name string, c fleets.Cluster) []span {
	word := map[fleets.Verdict]span{
		fleets.Ready: {"ready", good}, fleets.ReadyWithWarnings: {"ready", caution}, fleets.Blocked: {"blocked", bad}, fleets.NothingToMove: {"nothing to move", muted},
	}[c.Verdict]
	if c.Tuning {
		word.Text += " (tuning)"
	}
	order, nodes, time, saving := fmt.Sprint(place), unknown, unknown, dollars(c.MonthlySavingUSD)
	if c.Nodes != nil {
		nodes = fmt.Sprint(*c.Nodes)
	}
	if c.Minutes != nil {
		time = duration(*c.Minutes)
	}
	if c.Verdict == fleets.NothingToMove {
		order, nodes, saving = "", "", ""
	}
	return []span{{order, muted}, {name, strong}, word, say("%d", c.Blockers), say("%d", c.Warnings), {Text: nodes}, {Text: time}, {Text: saving}, {c.File, muted}}
}

// sharedTable lists every shared blocker, however many warnings are more widespread.
func sharedTable(r *fleets.Report) (t table, more string) {
	t.Header = []string{"Clusters", "Severity", "Code", "Finding"}
	warnings := 0
	for _, s := range r.Shared {
		if s.Severity == finding.Warning {
			if warnings++; warnings > sharedAtMost {
				continue
			}
		}
		t.Rows = append(t.Rows, []span{say("%d of %d", len(s.Files), len(r.Clusters)), levelOf(finding.Finding{Severity: s.Severity}).span(), {Text: s.Code}, {Text: s.Title}})
	}
	if warnings > sharedAtMost {
		more = "And " + wording.Count(warnings-sharedAtMost, "more warning") + ", which --format json lists."
	}
	return t, more
}

func fleetTotals(r *fleets.Report) []fact {
	return []fact{
		{"Nodes", knownSum(r, func(c fleets.Cluster) *int { return c.Nodes }, func(sum int) string { return fmt.Sprint(sum, " to move") })},
		{"Takes", knownSum(r, func(c fleets.Cluster) *int { return c.Minutes }, func(sum int) string {
			return cmp.Or(prefixed("about ", duration(sum)), "no time") + ", one cluster after another"
		})},
		{"Saves", knownSum(r, func(c fleets.Cluster) *float64 { return c.MonthlySavingUSD }, func(sum float64) string { return dollars(&sum) + " a month" })},
	}
}

// knownSum words the sum of what is known, and says how many clusters that leaves out.
func knownSum[N int | float64](r *fleets.Report, of func(fleets.Cluster) *N, word func(N) string) string {
	known := lo.Compact(mapped(r.Clusters, of))
	sum, missing := lo.Sum(lo.FromSlicePtr(known)), len(r.Clusters)-len(known)
	switch {
	case missing == 0:
		return word(sum)
	case sum == 0:
		return unknown + " for " + wording.Count(missing, "cluster")
	}
	return word(sum) + ", without " + wording.Count(missing, "cluster") + " where it is unknown"
}

func fleetVerdict(r *fleets.Report) (span, string) {
	count := lo.CountValuesBy(r.Clusters, func(c fleets.Cluster) fleets.Verdict { return c.Verdict })
	part := func(n int, what string) string { return lo.Ternary(n > 0, fmt.Sprint(n, " ", what), "") }
	ready := count[fleets.Ready] + count[fleets.ReadyWithWarnings]
	sentence := joinPresent(", ", part(ready, "ready"), part(count[fleets.Blocked], "blocked"), part(count[fleets.NothingToMove], "with nothing to move"))
	switch {
	case len(r.Unreadable) > 0:
		return span{"Incomplete", bad}, joinPresent("; ", sentence, wording.Count(len(r.Unreadable), "file")+" could not be read.")
	case count[fleets.Blocked] > 0:
		return span{lo.Ternary(ready > 0, "Partly blocked", "Blocked"), bad}, sentence + "."
	case count[fleets.ReadyWithWarnings] > 0:
		return span{"Ready, with warnings", caution}, sentence + "."
	}
	return span{lo.Ternary(ready > 0, "Ready", "Done"), good}, sentence + "."
}

// FleetText writes the view of many clusters for a terminal.
func FleetText(w io.Writer, r *fleets.Report) error {
	page, s := fleetPageOf(r), newScreen(w)
	s.line(span{page.Title, strong})
	s.line()
	for _, f := range page.Facts {
		s.paragraph(label(f.Label), f.Text)
	}
	s.line()
	s.table(page.Clusters, s.line)
	s.paragraph(span{Text: "  "}, page.Legend)
	s.titledTable("BLOCKERS", page.Blockers)
	s.titledTable("SHARED FINDINGS", page.Shared)
	if page.MoreShared != "" {
		s.line(span{"  " + page.MoreShared, muted})
	}
	if len(page.LeftOut) > 0 {
		s.heading("LEFT OUT")
	}
	for _, reason := range page.LeftOut {
		s.paragraph(span{Text: "  - "}, Escape(reason))
	}
	s.line()
	s.paragraph(span{page.Verdict.Text + ": ", page.Verdict.Tone}, page.Sentence)
	return s.flush(w)
}

// FleetMarkdown writes it for a ticket or a wiki.
func FleetMarkdown(w io.Writer, r *fleets.Report) error {
	page := fleetPageOf(r)
	var out strings.Builder
	fmt.Fprintf(&out, "## %s\n\n**%s:** %s\n\n", page.Title, page.Verdict.Text, page.Sentence)
	writeFacts(&out, page.Facts)
	writeTable(&out, "Clusters", page.Clusters)
	fmt.Fprintf(&out, "\n%s\n", page.Legend)
	writeTable(&out, "Blockers", page.Blockers)
	writeTable(&out, "Shared findings", page.Shared)
	if page.MoreShared != "" {
		fmt.Fprintf(&out, "\n%s\n", page.MoreShared)
	}
	if len(page.LeftOut) > 0 {
		out.WriteString("\n### Left out\n\n- " + strings.Join(mapped(page.LeftOut, inline), "\n- ") + "\n")
	}
	_, err := io.WriteString(w, out.String())
	return err
}

// FleetHTML writes it as one page that loads nothing else.
func FleetHTML(w io.Writer, r *fleets.Report) error {
	return writePage(w, "fleet", fleetPageOf(r))
}

// FleetJSON writes it for programs.
func FleetJSON(w io.Writer, r *fleets.Report) error { return writeJSON(w, r) }
