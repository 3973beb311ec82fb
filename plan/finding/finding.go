// Package finding defines what a plan tells its reviewer, and the catalog of codes.
package finding

import (
	"cmp"
	"fmt"
	"slices"
)

// Severity ranks a finding.
type Severity string

// The severities, gravest first.
const (
	Blocker Severity = "blocker"
	Warning Severity = "warning"
	Info    Severity = "info"
)

// Rank orders severities: the gravest is 0.
func (s Severity) Rank() int {
	return slices.Index([]Severity{Blocker, Warning, Info}, s)
}

// ClusterSubject is the subject of a finding about no one object.
const ClusterSubject = "cluster"

// GroupSubject is the subject of a finding about a node group. Kubernetes
// objects are named Kind/namespace/name.
func GroupSubject(name string) string { return "NodeGroup/" + name }

// Finding is one thing to know or do about one object.
type Finding struct {
	Code     string   `json:"code"`
	Severity Severity `json:"severity"`
	Subject  string   `json:"subject"`
	// Message states the fact and its consequence.
	Message string `json:"message"`
	Fix     string `json:"fix"`
	// Phase is the first phase that a blocker stops. Empty means all of them.
	Phase string `json:"phase,omitempty"`
	// Waived is the reason given in the config for accepting the finding.
	Waived string `json:"waived,omitempty"`
}

// New makes a finding with the severity, fix and phase that the catalog gives its code.
func New(code, subject, format string, args ...any) Finding {
	page, known := Lookup(code)
	if !known {
		// Fail safe: a finding nobody classified must not pass as harmless.
		page.Severity = Blocker
	}
	return Finding{
		Code: code, Severity: page.Severity, Subject: subject,
		Message: fmt.Sprintf(format, args...), Fix: page.Fix, Phase: page.Phase,
	}
}

// WithFix replaces the code's general advice with advice for this object.
func (f Finding) WithFix(format string, args ...any) Finding {
	f.Fix = fmt.Sprintf(format, args...)
	return f
}

// Blocks reports whether the finding is a blocker that nobody has waived.
func (f Finding) Blocks() bool { return f.Severity == Blocker && f.Waived == "" }

// Sort orders findings by severity and subject, and drops repeats.
func Sort(findings []Finding) []Finding {
	slices.SortFunc(findings, func(a, b Finding) int {
		return cmp.Or(
			cmp.Compare(a.Severity.Rank(), b.Severity.Rank()),
			cmp.Compare(a.Subject, b.Subject),
			cmp.Compare(a.Code, b.Code),
			cmp.Compare(a.Message, b.Message),
			cmp.Compare(a.Fix, b.Fix),
		)
	})
	return slices.Compact(findings)
}

// Count returns how many unwaived findings are of the severity or graver.
func Count(findings []Finding, severity Severity) int {
	count := 0
	for _, f := range findings {
		if f.Waived == "" && f.Severity.Rank() <= severity.Rank() {
			count++
		}
	}
	return count
}
