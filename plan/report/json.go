package report

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/karpentermigrate/karpenter-migrate/plan"
)

// JSON writes the plan with the fields of its file. Secrets are masked, so the
// result cannot be applied. A list is empty or absent, never null.
func JSON(w io.Writer, p *plan.Plan) error {
	text, err := json.MarshalIndent(masked(p), "", "  ")
	if err != nil {
		return err
	}
	// encoding/json lets DEL, the C1 controls and direction overrides through.
	var out strings.Builder
	for _, r := range string(text) {
		if r == '\n' || unicode.IsGraphic(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	_, err = fmt.Fprintln(w, out.String())
	return err
}
