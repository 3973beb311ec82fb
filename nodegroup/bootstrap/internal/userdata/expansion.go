package userdata

import (
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// literal expands a word without splitting it.
func (v *variables) literal(word *syntax.Word) string {
	if word == nil {
		return ""
	}
	e := expansion{variables: v}
	e.add(word.Parts, false)
	return strings.Join(e.finish(), " ")
}

// fields expands words into a command's arguments.
func (v *variables) fields(words ...*syntax.Word) []string {
	var all []string
	for _, word := range words {
		if word == nil {
			continue
		}
		if len(all) > maxValue {
			return append(all, computed("..."))
		}
		e := expansion{variables: v, split: true}
		e.add(word.Parts, false)
		all = append(all, e.finish()...)
	}
	return all
}

// expansion builds the fields of one word.
type expansion struct {
	*variables
	split   bool
	done    []string
	current strings.Builder
	started bool
	size    int
}

func (e *expansion) write(text string) {
	if e.size += len(text); e.size <= maxValue {
		e.current.WriteString(text)
		e.started = true
	}
}

func (e *expansion) endField() {
	if e.started {
		e.done = append(e.done, e.current.String())
	}
	e.current.Reset()
	e.started = false
}

func (e *expansion) finish() []string {
	if e.size > maxValue {
		return []string{computed("...")}
	}
	e.endField()
	return e.done
}

var (
	escaped       = regexp.MustCompile(`\\(.)`)
	escapedQuoted = regexp.MustCompile("\\\\([\"$`\\\\])")
	blanks        = regexp.MustCompile(`[ \t\n]+`)
)

func (e *expansion) add(parts []syntax.WordPart, quoted bool) {
	for _, part := range parts {
		if e.size > maxValue {
			return
		}
		switch part := part.(type) {
		case *syntax.Lit:
			if quoted {
				e.write(escapedQuoted.ReplaceAllString(part.Value, "$1"))
			} else {
				e.write(escaped.ReplaceAllString(part.Value, "$1"))
			}
		case *syntax.SglQuoted:
			if part.Dollar && strings.Contains(part.Value, `\`) {
				e.write(computed(e.text(part)))
			} else {
				e.write(part.Value)
			}
		case *syntax.DblQuoted:
			e.write("")
			e.add(part.Parts, true)
		case *syntax.ParamExp:
			e.addParameter(part, quoted)
		default:
			e.write(computed(e.text(part)))
		}
	}
}

func (e *expansion) addParameter(p *syntax.ParamExp, quoted bool) {
	index := ""
	if p.Index != nil {
		index = e.text(p.Index)
	}
	if p.Param == nil || p.Excl || p.Length || p.Slice != nil || p.Repl != nil || index != "" && index != "@" && index != "*" {
		e.write(computed(e.text(p)))
		return
	}
	values, set := e.lookup(p.Param.Value)
	if index == "" && len(values) > 1 {
		values = values[:1]
	}
	if p.Exp != nil {
		op, joined := p.Exp.Op, strings.Join(values, "")
		if op == syntax.DefaultUnsetOrNull || op == syntax.AlternateUnsetOrNull {
			set = joined != ""
		}
		isDefault := op == syntax.DefaultUnset || op == syntax.DefaultUnsetOrNull
		isAlternate := op == syntax.AlternateUnset || op == syntax.AlternateUnsetOrNull
		switch {
		case isComputed(joined) || !isDefault && !isAlternate:
			e.write(computed(e.text(p)))
			return
		case isDefault && !set, isAlternate && set:
			values = []string{e.literal(p.Exp.Word)}
		case isAlternate:
			values = nil
		}
	}
	if index == "*" || !e.split {
		values = []string{strings.Join(values, " ")}
	}
	for i, value := range values {
		if i > 0 {
			e.endField()
		}
		if quoted || !e.split {
			e.write(value)
			continue
		}
		for j, piece := range blanks.Split(value, -1) {
			if j > 0 {
				e.endField()
			}
			if piece != "" {
				e.write(piece)
			}
		}
	}
}
