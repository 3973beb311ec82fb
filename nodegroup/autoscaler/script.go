package autoscaler

import (
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"mvdan.cc/sh/v3/syntax"
)

// script is a shell script, in a container's command line, that starts the autoscaler.
type script struct {
	// text points into the container.
	text *string
	call *syntax.CallExpr
}

func findScript(container *corev1.Container, variables map[string]string) *script {
	if len(container.Command) == 0 || !slices.Contains([]string{"sh", "bash", "ash", "dash"}, path.Base(container.Command[0])) {
		return nil
	}
	for _, words := range [][]string{container.Command[1:], container.Args} {
		for i := range words {
			if call := findCall(expand(words[i], variables)); call != nil {
				return &script{text: &words[i], call: call}
			}
		}
	}
	return nil
}

func findCall(text string) (found *syntax.CallExpr) {
	if !strings.Contains(text, program) {
		return nil
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	if err != nil {
		return nil
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 {
			command := call.Args[0].Lit()
			if command == "exec" && len(call.Args) > 1 {
				command = call.Args[1].Lit()
			}
			if isProgram(command) {
				found = call
			}
		}
		return found == nil
	})
	return found
}

func (s *script) words(variables map[string]string) []string {
	words := make([]string, len(s.call.Args))
	for i, word := range s.call.Args {
		words[i] = unquote(word.Parts, variables)
	}
	return words
}

var escaped = regexp.MustCompile(`\\(.)`)

// unquote leaves whatever only a running shell could compute as it was written.
func unquote(parts []syntax.WordPart, variables map[string]string) string {
	var text strings.Builder
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			text.WriteString(escaped.ReplaceAllString(part.Value, "$1"))
		case *syntax.SglQuoted:
			text.WriteString(part.Value)
		case *syntax.DblQuoted:
			text.WriteString(unquote(part.Parts, variables))
		default:
			var source strings.Builder
			_ = syntax.NewPrinter().Print(&source, part) // Writing to memory cannot fail.
			value, known := variables[strings.Trim(source.String(), "${}")]
			if !known {
				value = source.String()
			}
			text.WriteString(value)
		}
	}
	return text.String()
}
