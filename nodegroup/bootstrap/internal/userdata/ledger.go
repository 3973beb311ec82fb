package userdata

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup/bootstrap/internal/secret"
)

// Entry mirrors nodegroup.Entry.
type Entry struct{ Setting, Value, Fate, Target, Result, Note, Code string }

const (
	quoteLength = 240
	maxEntries  = 500
)

// source is a place in the user data, and the text there.
type source struct {
	part string
	line int
	text string
}

func (s source) with(text string) source {
	s.text = text
	return s
}

func (s source) String() string {
	var place []string
	if s.part != "" {
		place = append(place, s.part)
	}
	if s.line > 0 {
		place = append(place, fmt.Sprintf("line %d", s.line))
	}
	if place == nil {
		return "userData"
	}
	return "userData (" + strings.Join(place, ", ") + ")"
}

// quote makes text fit to show: masked first, as a cut secret is no longer recognised.
func quote(text string) string {
	text = secret.Mask(showComputed(strings.ReplaceAll(text, "\\\n", " ")))
	words := strings.FieldsFunc(text, func(c rune) bool { return unicode.IsSpace(c) || unicode.IsControl(c) })
	runes := []rune(strings.Join(words, " "))
	if len(runes) > quoteLength {
		return string(runes[:quoteLength]) + "..."
	}
	return string(runes)
}

func (r *reader) record(at source, e Entry) {
	if len(r.Ledger) >= maxEntries {
		r.Ledger = append(r.Ledger[:maxEntries], Entry{
			Setting: "userData", Fate: "unknown", Code: "user-data-unreadable",
			Note: fmt.Sprintf("The user data has more than %d settings; the rest are not listed.", maxEntries),
		})
		return
	}
	e.Setting, e.Value = at.String(), quote(at.text)
	if e.Code != "" {
		e.Note = "User data" + strings.TrimPrefix(e.Setting, "userData") + ": " + e.Note
		if e.Value != "" {
			e.Note += ": `" + e.Value + "`"
		}
	}
	if !slices.Contains(r.Ledger, e) {
		r.Ledger = append(r.Ledger, e)
	}
}

// explain formats a note whose arguments come from the user data.
func explain(format string, args []any) string {
	for i, arg := range args {
		args[i] = quote(fmt.Sprint(arg))
	}
	return fmt.Sprintf(format, args...)
}

func (r *reader) converted(at source, target string) {
	r.record(at, Entry{Fate: "converted", Target: target})
}

func (r *reader) replaced(at source) {
	r.record(at, Entry{Fate: "converted", Target: "EC2NodeClass.amiFamily", Note: "Karpenter writes this itself"})
}

func (r *reader) kept(at source) { r.converted(at, "EC2NodeClass.userData") }

func (r *reader) lost(at source, code, format string, args ...any) {
	r.record(at, Entry{Fate: "no-equivalent", Code: code, Note: explain(format, args)})
}

func (r *reader) approximated(at source, code, format string, args ...any) {
	r.record(at, Entry{Fate: "approximated", Code: code, Note: explain(format, args)})
}

func (r *reader) unreadable(at source, err error) {
	r.record(at, Entry{Fate: "unknown", Code: "user-data-unreadable", Note: quote(err.Error())})
}

func (r *reader) invalid(at source, format string, args ...any) {
	r.lost(at, "user-data-invalid-value", format, args...)
}
