package userdata

import (
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// variables follows a script's assignments. Package expand is not used, as it
// cannot say that a value is unknown, nor bound the size of one.
type variables struct {
	src      string
	values   map[string][]string
	exported map[string]bool
	// opaque is set once the script has read in code that we cannot see.
	opaque bool
	// inFunctions are the names that a function assigns, whenever it is called.
	inFunctions map[string]bool
	// spent counts the bytes looked up, so that a short script cannot make endless work.
	spent int
}

var setByShell = regexp.MustCompile(`^([^A-Za-z_].*|BASH.*|HOME|HOSTNAME|HOSTTYPE|INSTANCE_ID|MACHTYPE|OSTYPE|PATH|PWD|RANDOM|SECONDS|UID|USER)$`)

func (v *variables) text(node syntax.Node) string {
	start, end := int(node.Pos().Offset()), min(int(node.End().Offset()), len(v.src))
	return v.src[min(start, end):end]
}

func (v *variables) lookup(name string) (values []string, set bool) {
	values, set = v.values[name]
	if v.spent <= 4*maxSize {
		for _, value := range values {
			v.spent += len(value) + 1
		}
	}
	if v.spent > 4*maxSize || v.inFunctions[name] || !set && (v.opaque || setByShell.MatchString(name)) {
		return []string{computed("$" + name)}, true
	}
	return values, set
}

func (v *variables) assign(a *syntax.Assign) {
	if a.Name == nil || a.Naked {
		return
	}
	name := a.Name.Value
	var values []string
	if a.Append {
		old, _ := v.lookup(name)
		values = slices.Clone(old)
	}
	switch {
	case a.Index != nil:
		values = []string{computed(v.text(a))}
	case a.Array != nil:
		for _, element := range a.Array.Elems {
			values = append(values, v.fields(element.Value)...)
		}
	case len(values) > 0:
		values[0] += v.literal(a.Value)
	default:
		values = []string{v.literal(a.Value)}
	}
	if len(strings.Join(values, " ")) > maxValue {
		values = []string{computed("$" + name)}
	}
	put(&v.values, name, values)
}

// forget marks as unknown whatever a statement may assign.
func (v *variables) forget(stmt *syntax.Stmt) {
	_, isFunction := stmt.Cmd.(*syntax.FuncDecl)
	unknown := func(name string) {
		put(&v.values, name, []string{computed("$" + name)})
		if isFunction {
			put(&v.inFunctions, name, true)
		}
	}
	syntax.Walk(stmt, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.Assign:
			if node.Name != nil {
				unknown(node.Name.Value)
			}
		case *syntax.WordIter:
			unknown(node.Name.Value)
		case *syntax.ArithmCmd, *syntax.LetClause:
			for _, name := range identifier.FindAllString(v.text(node), -1) {
				unknown(name)
			}
		case *syntax.ParamExp:
			if node.Param != nil && node.Exp != nil && (node.Exp.Op == syntax.AssignUnset || node.Exp.Op == syntax.AssignUnsetOrNull) {
				if known, _ := v.lookup(node.Param.Value); strings.Join(known, "") == "" {
					unknown(node.Param.Value)
				}
			}
		case *syntax.CallExpr:
			if len(node.Args) == 0 {
				break
			}
			switch node.Args[0].Lit() {
			case "source", ".", "eval":
				v.opaque = true
				clear(v.values)
			case "read", "mapfile", "readarray", "unset", "getopts", "printf":
				if node.Args[0].Lit() == "printf" && (len(node.Args) < 2 || node.Args[1].Lit() != "-v") {
					break
				}
				for _, arg := range node.Args[1:] {
					unknown(arg.Lit())
				}
			}
		}
		return true
	})
}

var identifier = regexp.MustCompile(`[A-Za-z_]\w*`)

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
