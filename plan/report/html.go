package report

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/document"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
)

var (
	//go:embed page.html
	pageText string
	//go:embed page.css
	pageStyle string
	//go:embed filter.js
	filterScript string
)

var pageTemplate = sync.OnceValues(func() (*template.Template, error) {
	return template.New("page").Funcs(template.FuncMap{
		"level":    level.span,
		"fate":     fateSpan,
		"subjects": func(step plan.Step) string { return wording.First(30, stepSubjects(step)) },
		"prose":    prose,
		"style":    func() template.CSS { return template.CSS(pageStyle) },
	}).Parse(fleetText + savingsText + rehearsalText + pageText)
})

// page is what the template shows.
type page struct {
	Name, Details, Digest string
	Tuning                bool
	Verdict               span
	Sentence              string
	Facts                 []fact
	Notice                string
	// Gravest are the first causes, for the top of the page.
	Gravest     []headline
	MoreGravest string
	Flow        flow
	Phases      []phaseCard
	Cost        *cost
	Levels      []levelCount
	Codes       []string
	Causes      []causeCard
	// Config holds the decisions on the blockers, and ConfigAdvice says how to use it.
	Config, ConfigAdvice string
	Ledgers              []ledger
	Workloads            table
	Dependencies         table
	Manifests            []fact

	Script     template.JS
	ScriptHash string
}

type headline struct{ Code, Title, Subjects string }

type causeCard struct {
	account
	// Command prints the cause in full.
	Command string
	Open    bool
	// LastBlocker is followed by the decisions.
	LastBlocker bool
}

type levelCount struct {
	Level span
	Count int
}

type phaseCard struct {
	plan.Phase
	Facts              []fact
	Duration, Restarts string
	Blocked, Final     bool
}

type cost struct {
	Bars  []bar
	Table table
	Notes []string
}

type bar struct {
	Label, Fleet, Monthly, Change string
	Percent                       int
}

// HTML writes the plan as one page, in the zero View.
func HTML(w io.Writer, p *plan.Plan) error { return View{}.HTML(w, p) }

// HTML writes the plan as one page that loads nothing else.
func (v View) HTML(w io.Writer, p *plan.Plan) error {
	content, err := v.page(masked(p))
	if err != nil {
		return err
	}
	return writePage(w, "page", content)
}

func writePage(w io.Writer, name string, content any) error {
	layout, err := pageTemplate()
	if err != nil {
		return err
	}
	var out strings.Builder
	if err := layout.ExecuteTemplate(&out, name, content); err != nil {
		return err
	}
	_, err = io.WriteString(w, escapeLines(strings.ReplaceAll(out.String(), "\r\n", "\n")))
	return err
}

func (v View) page(p *plan.Plan) (*page, error) {
	shown := v.narrow(p)
	// A checkout with CRLF line ends must not change what the browser hashes.
	script := strings.ReplaceAll(filterScript, "\r\n", "\n")
	hash := sha256.Sum256([]byte(script))
	content := &page{
		Name: clusterName(p), Details: clusterDetails(p), Digest: p.Digest, Tuning: p.Tuning != nil,
		Facts: append(overview(p), fact{"Config", settings(p)}),
		Flow:  flowOf(p), Cost: costOf(p),
		Notice: v.notice(p, shown), Ledgers: ledgers(shown), Workloads: workloadTable(shown), Dependencies: dependencyTable(shown.Dependencies),
		Script: template.JS(script), ScriptHash: base64.StdEncoding.EncodeToString(hash[:]),
	}
	content.Verdict, content.Sentence = verdict(p)
	content.addFindings(shown, v)
	blocked := firstBlocked(p)
	for i, phase := range p.Phases {
		card := phaseCard{
			Phase: phase, Facts: phaseFacts(p, phase), Duration: phaseDuration(p, phase.Name),
			Blocked: i >= blocked, Final: phase.Name == plan.Retire,
		}
		if pods := restartedPods(p, phase.Name); pods > 0 {
			card.Restarts = wording.Count(pods, "restart")
		}
		content.Phases = append(content.Phases, card)
	}
	for _, object := range finalObjects(p) {
		manifest, err := object.Manifest()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", object, err)
		}
		text, err := document.YAML(manifest.Object)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", object, err)
		}
		content.Manifests = append(content.Manifests, fact{object.String(), string(text)})
	}
	return content, nil
}

func (content *page) addFindings(p *plan.Plan, v View) {
	content.Gravest, content.MoreGravest = headlines(p)
	for l, n := range tallyOf(p.Findings) {
		if n > 0 {
			content.Levels = append(content.Levels, levelCount{level(l).span(), n})
		}
	}
	causes := causesOf(p)
	blockers := len(atLevel(causes, blocker))
	for i, c := range causes {
		content.Causes = append(content.Causes, causeCard{c.tell(unlimited, v.ownFixes()), v.command("--code", c.Code), c.Level != info || !v.folds(), i+1 == blockers})
		content.Codes = append(content.Codes, c.Code)
	}
	content.Codes = slices.Compact(slices.Sorted(slices.Values(content.Codes)))
	content.Config, content.ConfigAdvice = strings.Join(decisions(causes), "\n"), decisionsAdvice(p)
}

func headlines(p *plan.Plan) (shown []headline, more string) {
	const most = 6
	l, causes := gravest(p)
	if len(causes) > most+1 {
		causes, more = causes[:most], wording.Count(len(causes)-most, "more kind")+" of "+l.span().Text
	}
	return mapped(causes, func(c cause) headline { return headline{c.Code, c.Title, wording.First(2, c.subjects())} }), more
}

func costOf(p *plan.Plan) *cost {
	f := p.Forecast
	if f == nil {
		return nil
	}
	c := &cost{Table: costTable(p), Notes: costNotes(p)}
	fleets := stages(p, f.Outlook)
	dearest := 0.0
	for _, one := range fleets {
		if one.HourlyUSD != nil {
			dearest = max(dearest, *one.HourlyUSD)
		}
	}
	for i, one := range fleets {
		b := bar{Label: c.Table.Header[i+1], Fleet: fleet(one), Monthly: monthly(one)}
		if one.HourlyUSD != nil && dearest > 0 {
			b.Percent = int(100 * *one.HourlyUSD / dearest)
			if today := f.Today.HourlyUSD; i > 0 && today != nil && *today > 0 && *today != *one.HourlyUSD {
				b.Change = fmt.Sprintf("%+.0f%%", 100*(*one.HourlyUSD / *today - 1))
			}
		}
		c.Bars = append(c.Bars, b)
	}
	return c
}
