package userdata

import (
	"encoding/hex"
	"regexp"
	"strings"
)

// A value that only a booting node knows travels inside strings as a marker
// with no spaces or separators, so the known text around it can still be read.
const (
	markerStart = "\uE000"
	markerEnd   = "\uE001"
	// maxValue stops a few lines such as A=$A$A from using up memory.
	maxValue = 16 << 10
)

var marker = regexp.MustCompile(markerStart + "([0-9a-f]*)" + markerEnd)

// computed returns the marker for an expression.
func computed(expression string) string {
	if len(expression) > 4*quoteLength {
		expression = "$(...)"
	}
	return markerStart + hex.EncodeToString([]byte(expression)) + markerEnd
}

func isComputed(value string) bool { return strings.Contains(value, markerStart) }

// showComputed puts the expressions back in place of their markers.
func showComputed(value string) string {
	return marker.ReplaceAllStringFunc(value, func(m string) string {
		expression, _ := hex.DecodeString(m[len(markerStart) : len(m)-len(markerEnd)])
		return string(expression)
	})
}

// isLifecycle reports whether a value is just the instance's purchase option,
// as instance metadata gives it.
func isLifecycle(value string) bool {
	expression := showComputed(value)
	return value != "" && marker.FindString(value) == value &&
		strings.Contains(expression, "instance-life-cycle") && !strings.ContainsAny(expression, "|;&")
}
