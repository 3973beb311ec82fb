package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
)

const noChanges = "No differences."

// Diff writes changes for a terminal: creations whole, updates as unified hunks.
func Diff(w io.Writer, changes []plan.Change) error {
	s := newScreen(w)
	for _, phase := range byPhase(changes) {
		s.line(span{"Phase " + phase[0].Phase, strong}, span{"  " + verbTally(phase), muted})
		spaced := false
		for _, change := range phase {
			lines := diffLines(change)
			if !spaced || len(lines) > 0 {
				s.line()
			}
			spaced = len(lines) == 0
			s.line(verbSpan(change.Verb), span{" " + change.Subject, strong})
			if change.Note != "" {
				s.paragraph(span{"  # ", muted}, change.Note)
			}
			for _, line := range lines {
				s.line(line)
			}
		}
		s.line()
	}
	s.line(span{Text: diffTotal(changes)})
	return s.flush(w)
}

func diffTotal(changes []plan.Change) string {
	if len(changes) == 0 {
		return noChanges
	}
	return wording.Count(len(changes), "change") + ": " + verbTally(changes) + "."
}

// byPhase splits changes into runs of one phase.
func byPhase(changes []plan.Change) [][]plan.Change {
	var runs [][]plan.Change
	for i, change := range changes {
		if i == 0 || change.Phase != changes[i-1].Phase {
			runs = append(runs, nil)
		}
		runs[len(runs)-1] = append(runs[len(runs)-1], change)
	}
	return runs
}

func verbTally(changes []plan.Change) string {
	var verbs []string
	counts := map[string]int{}
	for _, change := range changes {
		if counts[change.Verb]++; counts[change.Verb] == 1 {
			verbs = append(verbs, change.Verb)
		}
	}
	return strings.Join(mapped(verbs, func(verb string) string { return fmt.Sprintf("%d to %s", counts[verb], verb) }), ", ")
}

func verbSpan(verb string) span {
	switch verb {
	case "create":
		return span{verb, good}
	case "delete", "drain":
		return span{verb, bad}
	}
	return span{verb, caution}
}

// diffLines returns the change's lines, each with its +, - or space.
func diffLines(change plan.Change) []span {
	if change.Before == change.After {
		return nil
	}
	before, after := maskedYAML(change.Before), maskedYAML(change.After)
	if before == after {
		return []span{{"  # Only masked values or line endings differ.", muted}}
	}
	text := udiff.Unified("before", "after", before, after)
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	// The subject's line stands for the two file names, and a whole object needs no hunk header.
	lines = lines[min(2, len(lines)):]
	if before == "" || after == "" {
		lines = slices.DeleteFunc(lines, func(line string) bool { return strings.HasPrefix(line, "@@") })
	}
	tones := map[string]tone{"+": good, "-": bad, "@": neutral}
	return mapped(lines, func(line string) span { return span{line, tones[line[:min(1, len(line))]]} })
}
