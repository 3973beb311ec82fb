package report

import (
	"fmt"
	"io"
	"strings"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
)

// Text writes the whole plan for a terminal.
func Text(w io.Writer, p *plan.Plan) error {
	p = masked(p)
	s := newScreen(w)
	s.line(span{"Plan for " + clusterName(p), strong}, span{prefixed("  ", clusterDetails(p)), muted})
	word, sentence := verdict(p)
	s.line(word, say(": %s", sentence))
	s.line()
	for _, f := range overview(p) {
		s.paragraph(label(f.Label), f.Text)
	}
	s.paragraph(label("Config"), settings(p))
	s.titledTable("GROUPS", groupTable(p.Groups))
	s.findings(p)
	s.phases(p)
	s.forecast(p)
	s.titledTable("WORKLOADS", workloadTable(p))
	s.ledgers(p)
	return s.flush(w)
}

func (s *screen) titledTable(title string, t table) {
	if len(t.Rows) > 0 {
		s.heading(title)
		s.table(t, s.line)
	}
}

func (s *screen) findings(p *plan.Plan) {
	if len(p.Findings) == 0 {
		return
	}
	s.heading("FINDINGS")
	s.line(span{"  Gravest first. For the background to a code, run: " + program + " explain CODE", muted})
	const indent = "             "
	for _, subject := range bySubject(p.Findings) {
		s.heading("  " + subject.Name)
		for i, f := range subject.Findings {
			l := levelOf(f).span()
			s.line(span{fmt.Sprintf("    %-9s", l.Text), l.Tone}, span{f.Code, l.Tone}, span{prefixed("  ", stops(f)), muted})
			s.paragraph(span{Text: indent}, f.Message)
			switch fixFollows := i+1 < len(subject.Findings) && subject.Findings[i+1].Fix == f.Fix && subject.Findings[i+1].Waived == ""; {
			case f.Waived != "":
				s.paragraph(span{indent + "Waived: ", muted}, f.Waived)
			case f.Fix != "" && !fixFollows:
				s.paragraph(span{indent + "Fix: ", good}, f.Fix)
			}
		}
	}
}

func (s *screen) phases(p *plan.Plan) {
	s.heading("PHASES")
	blocked := firstBlocked(p)
	for i, phase := range p.Phases {
		s.line()
		if i >= blocked {
			s.line(span{"  " + phase.Name, strong}, span{"  blocked", bad})
		} else {
			s.line(span{"  " + phase.Name, strong})
		}
		s.paragraph(say("    "), phase.Summary)
		for n, step := range phase.Steps {
			s.paragraph(say("    %d. ", n+1), step.Summary)
			if subjects := stepSubjects(step); len(subjects) > 0 {
				s.paragraph(span{"       On:   ", muted}, wording.First(12, subjects))
			}
			if step.Undo != "" {
				s.paragraph(span{"       Undo: ", muted}, step.Undo)
			}
		}
		for _, f := range phaseFacts(p, phase) {
			s.paragraph(span{fmt.Sprintf("    %-11s", f.Label+":"), muted}, f.Text)
		}
	}
}

func (s *screen) forecast(p *plan.Plan) {
	if p.Forecast == nil {
		return
	}
	s.titledTable("FORECAST", costTable(p.Forecast))
	s.line()
	for _, note := range costNotes(p.Forecast) {
		s.paragraph(say("  "), note)
	}
}

func (s *screen) ledgers(p *plan.Plan) {
	for i, l := range ledgers(p) {
		if i == 0 {
			s.heading("SETTINGS")
		}
		s.line()
		s.line(span{"  " + l.Name, strong}, span{"  " + l.Tally(), muted})
		for _, entry := range l.Entries {
			s.entry(entry)
		}
	}
}

func (s *screen) entry(entry nodegroup.Entry) {
	fate := fateSpan(entry.Fate)
	lead := span{fmt.Sprintf("    %-15s", fate.Text), fate.Tone}
	indent := span{Text: strings.Repeat(" ", width(lead.Text)+2)}
	from := joinPresent(": ", entry.Setting, entry.Value)
	to := prefixed("→ ", joinPresent(": ", entry.Target, entry.Result))
	if both := joinPresent(" ", from, to); width(lead.Text+both) <= screenWidth && !strings.Contains(both, "\n") {
		s.line(lead, span{Text: both})
	} else {
		s.paragraph(lead, from)
		if to != "" {
			s.paragraph(indent, to)
		}
	}
	if entry.Note != "" {
		s.paragraph(indent, entry.Note)
	}
}
