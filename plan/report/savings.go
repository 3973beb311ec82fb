package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/karpentermigrate/karpenter-migrate/plan/forecast"
	"github.com/karpentermigrate/karpenter-migrate/plan/savings"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
)

// namedAtMost is how many subjects a line of the savings names. JSON has them all.
const namedAtMost = 4

func dollars(amount *float64) string {
	if amount == nil {
		return unknown
	}
	return strings.Replace(message.NewPrinter(language.English).Sprintf("$%.0f", *amount), "$-", "-$", 1)
}

func fleetAndMonth(f forecast.Fleet) string {
	if f.HourlyUSD == nil {
		return fleet(f)
	}
	return fleet(f) + ", " + monthly(f) + " a month"
}

// shownChoice returns the levers that were named, or else the recommended ones.
func shownChoice(r *savings.Report) (title string, c savings.Choice) {
	if r.Chosen != nil {
		return "Chosen", *r.Chosen
	}
	return "Recommended", r.Recommended
}

func savingsVerdict(r *savings.Report) (word span, sentence string) {
	title, c := shownChoice(r)
	switch {
	case c.MonthlySavingUSD == nil:
		return span{"Unknown", caution}, "the input does not show what would save."
	case len(c.Levers) == 0:
		return span{"Nothing to recommend", neutral}, "no lever is known to save enough."
	}
	share := 100 * *c.MonthlySavingUSD / max(*r.Today.HourlyUSD*savings.HoursPerMonth, 1)
	saving := fmt.Sprintf("%s a month, %.0f%% of today's cost", dollars(c.MonthlySavingUSD), share)
	switch {
	case r.Moved == nil:
	case share > 0:
		saving += ", counting the migration"
	default:
		saving = dollars(new((*r.Moved.HourlyUSD-*c.HourlyUSD)*savings.HoursPerMonth)) + " a month of the cost after the migration, and nothing of today's"
	}
	text := fmt.Sprintf("%s. That saves %s, and restarts about %s.", wording.List(c.Levers), saving, wording.Count(*c.Restarts, "pod"))
	if c.DeferredMonthlyUSD >= 1 {
		text += fmt.Sprintf(" %s of it waits for running Jobs and the like to end.", dollars(&c.DeferredMonthlyUSD))
	}
	return span{title, lo.Ternary(share > 0, good, caution)}, text
}

func savingsFacts(r *savings.Report) []fact {
	facts := []fact{{"Today", fleetAndMonth(r.Today)}}
	if r.Moved != nil {
		facts = append(facts, fact{"Moved", fleetAndMonth(*r.Moved) + ", after a like-for-like migration. The levers start here."})
	}
	if r.Headroom != nil {
		facts = append(facts, fact{"Headroom", fleet(*r.Headroom) + " of that saving is only spare room that the groups' minimum sizes keep today."})
	}
	if _, c := shownChoice(r); len(c.Levers) > 0 {
		facts = append(facts, fact{"Tuned", fleetAndMonth(c.Fleet)})
	}
	if r.PriceSource != "" {
		facts = append(facts, fact{"Prices", r.PriceSource})
	}
	return facts
}

const leverLegend = "Savings are for a month. Every lever works through consolidate. Alone is on top of that; combined is on top of the recommended levers."

func leverTable(r *savings.Report) table {
	return table{Header: []string{"Lever", "Alone", "Combined", "Restarts", "Risk", "Held back by", "Advice"}, Rows: mapped(r.Levers, func(l savings.Lever) []span {
		risk, _, _ := strings.Cut(l.Risk, ":")
		advice := span{"not worth it", muted}
		switch {
		case l.Recommended:
			advice = span{"recommended", good}
		case l.Name == savings.Spot, l.Name == savings.ARM64:
			advice = span{"only with --lever", neutral}
		case l.AloneMonthlyUSD == nil:
			advice = span{unknown, caution}
		}
		restarts := ""
		if l.Restarts != nil {
			restarts = fmt.Sprint(*l.Restarts)
		}
		holders := lo.UniqBy(l.HeldBack, func(h savings.Hold) string { return h.Subject })
		return []span{
			{l.Name, strong}, {Text: dollars(l.AloneMonthlyUSD)}, {Text: dollars(l.CombinedMonthlyUSD)}, {Text: restarts},
			{Text: strings.ToLower(risk)}, {Text: fmt.Sprint(len(holders))}, advice,
		}
	})}
}

// topic is a lever or a kind of pin, told in full.
type topic struct {
	Name, Summary string
	Facts         []fact
}

func leverTopics(r *savings.Report, most int) []topic {
	told := map[savings.Hold]bool{}
	return mapped(r.Levers, func(l savings.Lever) topic {
		facts := []fact{{"Pools", wording.First(most, l.Pools)}, {"Sends", wording.First(most, l.Workloads)}, {"Note", l.Idle}}
		if len(l.Pools) > 0 {
			facts = append(facts, fact{"Risk", l.Risk})
		}
		repeated, fresh := lo.FilterReject(l.HeldBack, func(h savings.Hold, _ int) bool { return told[h] })
		if len(repeated) > 0 {
			facts = append(facts, fact{"Held by", "The same as above."})
		}
		for _, alike := range lo.PartitionBy(fresh, func(h savings.Hold) string { return h.Reason }) {
			subjects := mapped(alike, func(h savings.Hold) string { told[h] = true; return h.Subject })
			facts = append(facts, fact{"Held by", wording.First(most, subjects) + ": " + alike[0].Reason + "."})
		}
		return topic{l.Name, l.Summary, slices.DeleteFunc(facts, func(f fact) bool { return f.Text == "" })}
	})
}

func pinTopics(r *savings.Report, most int) []topic {
	return mapped(r.Pins, func(pin savings.Pin) topic {
		pinners := mapped(pin.Workloads, func(p savings.Pinner) string {
			return fmt.Sprintf("%s (%s, %s a month)", p.Subject, nodeCount(p.Fleet), monthly(p.Fleet))
		})
		return topic{pin.Kind, "Costs " + dollars(&pin.MonthlyUSD) + " a month", []fact{{"Keeps", wording.First(most, pinners)}, {"Fix", pin.Fix}}}
	})
}

func poolTable(r *savings.Report) table {
	_, c := shownChoice(r)
	t := table{Header: []string{"Pool", "Before", "After", "Nodes after"}}
	if len(c.Levers) == 0 {
		return t
	}
	for _, p := range c.Pools {
		names := slices.SortedFunc(maps.Keys(p.Types), func(a, b string) int { return cmp.Or(p.Types[b]-p.Types[a], cmp.Compare(a, b)) })
		types := wording.First(2, mapped(names, func(name string) string { return fmt.Sprint(p.Types[name], " ", name) }))
		t.Rows = append(t.Rows, []span{{Text: p.Name}, {Text: fleet(p.Before)}, {Text: fleet(p.After)}, {Text: types}})
	}
	return t
}

func (s *screen) topics(title string, topics []topic) {
	if len(topics) > 0 {
		s.heading(title)
	}
	for _, t := range topics {
		s.line(span{"  " + t.Name, strong}, say("  %s", t.Summary))
		for _, f := range t.Facts {
			s.paragraph(span{fmt.Sprintf("    %-9s", f.Label), muted}, Escape(f.Text))
		}
	}
}

// SavingsText writes what optimize found for a terminal.
func SavingsText(w io.Writer, r *savings.Report) error {
	s := newScreen(w)
	s.line(span{"Savings for " + cmp.Or(r.Cluster, "the cluster"), strong})
	s.line()
	for _, f := range savingsFacts(r) {
		s.paragraph(label(f.Label), Escape(f.Text))
	}
	s.line()
	s.table(leverTable(r), s.line)
	s.paragraph(span{Text: "  "}, leverLegend)
	s.topics("LEVERS", leverTopics(r, namedAtMost))
	s.titledTable("POOLS", poolTable(r))
	s.topics("WHAT PINS MONEY", pinTopics(r, namedAtMost))
	if len(r.Notes) > 0 {
		s.heading("NOTES")
	}
	for _, note := range r.Notes {
		s.paragraph(span{Text: "  - "}, Escape(note))
	}
	word, sentence := savingsVerdict(r)
	s.line()
	s.paragraph(span{word.Text + ": ", word.Tone}, sentence)
	return s.flush(w)
}

// SavingsMarkdown writes it for a ticket or a pull request.
func SavingsMarkdown(w io.Writer, r *savings.Report) error {
	var out strings.Builder
	word, sentence := savingsVerdict(r)
	fmt.Fprintf(&out, "## Savings for %s\n\n**%s:** %s\n\n", inline(cmp.Or(r.Cluster, "the cluster")), word.Text, inline(sentence))
	writeTopics := func(topics []topic) {
		for _, t := range topics {
			fmt.Fprintf(&out, "\n**%s.** %s.\n\n", t.Name, inline(t.Summary))
			writeFacts(&out, t.Facts)
		}
	}
	writeFacts(&out, savingsFacts(r))
	writeTable(&out, "Levers", leverTable(r))
	fmt.Fprintf(&out, "\n%s\n", leverLegend)
	writeTopics(leverTopics(r, namedAtMost))
	writeTable(&out, "Pools", poolTable(r))
	if len(r.Pins) > 0 {
		out.WriteString("\n### What pins money\n")
	}
	writeTopics(pinTopics(r, namedAtMost))
	if len(r.Notes) > 0 {
		out.WriteString("\n### Notes\n\n- " + strings.Join(mapped(r.Notes, inline), "\n- ") + "\n")
	}
	_, err := io.WriteString(w, out.String())
	return err
}

// SavingsJSON writes it for programs.
func SavingsJSON(w io.Writer, r *savings.Report) error { return writeJSON(w, r) }
