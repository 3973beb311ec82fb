package report

import (
	"cmp"
	_ "embed"
	"io"
	"math"

	"github.com/karpentermigrate/karpenter-migrate/plan/savings"
)

//go:embed savings.html
var savingsText string

type savingsPage struct {
	Name, Sentence, Legend string
	Verdict                span
	Facts                  []fact
	Waterfall              []fall
	Levers, Pools          table
	LeverTopics, PinTopics []topic
	Notes                  []string
}

// fall is one bar of the waterfall. From and Width are percentages of the highest cost.
type fall struct {
	Label, Amount string
	Tone          tone
	From, Width   float64
}

// waterfall goes from today's cost, by way of each saving, to what is left.
func waterfall(r *savings.Report) []fall {
	_, choice := shownChoice(r)
	if choice.HourlyUSD == nil {
		return nil
	}
	level := *r.Today.HourlyUSD
	highest := level
	falls := []fall{{"Today", monthly(r.Today), muted, 0, level}}
	drop := func(label string, to float64) {
		change := (to - level) * savings.HoursPerMonth
		f := fall{label, dollars(&change), good, min(level, to), math.Abs(to - level)}
		if change > 0 {
			f.Amount, f.Tone = "+"+f.Amount, bad
		}
		falls, level, highest = append(falls, f), to, max(highest, to)
	}
	if r.Headroom != nil && r.Headroom.HourlyUSD != nil {
		drop("Headroom of minimum sizes", level-*r.Headroom.HourlyUSD)
	}
	if r.Moved != nil {
		drop("The move", *r.Moved.HourlyUSD)
	}
	for _, step := range choice.Steps {
		drop(step.Lever, *step.HourlyUSD)
	}
	falls = append(falls, fall{"Afterwards", monthly(choice.Fleet), neutral, 0, level})
	percent := func(cost float64) float64 { return math.Round(1000*cost/cmp.Or(highest, 1)) / 10 }
	return mapped(falls, func(f fall) fall { f.From, f.Width = percent(f.From), percent(f.Width); return f })
}

// SavingsHTML writes what optimize found as one page that loads nothing else.
func SavingsHTML(w io.Writer, r *savings.Report) error {
	const namedOnAPage = 30
	content := savingsPage{
		Name: cmp.Or(r.Cluster, "the cluster"), Legend: leverLegend, Facts: savingsFacts(r), Waterfall: waterfall(r), Levers: leverTable(r), Pools: poolTable(r),
		LeverTopics: leverTopics(r, namedOnAPage), PinTopics: pinTopics(r, namedOnAPage), Notes: r.Notes,
	}
	content.Verdict, content.Sentence = savingsVerdict(r)
	return writePage(w, "savings", content)
}
