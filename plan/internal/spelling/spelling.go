// Package spelling suggests what a mistyped name was meant to be.
package spelling

import (
	"fmt"
	"strings"

	"github.com/xrash/smetrics"

	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
)

// Closest returns the known name that is most like the given one, or "" if none is close.
func Closest(name string, known []string) string {
	const closeEnough, longest = 0.82, 256
	if len(name) > longest {
		return ""
	}
	// Winkler's own values: above this score, so many equal first letters raise it.
	const boostAbove, prefixLength = 0.7, 4
	best, bestScore := "", closeEnough
	for _, candidate := range known {
		if score := smetrics.JaroWinkler(strings.ToLower(name), strings.ToLower(candidate), boostAbove, prefixLength); score > bestScore {
			best, bestScore = candidate, score
		}
	}
	return best
}

// Hint asks whether the closest name was meant, or else lists the known ones.
func Hint(name string, known []string) string {
	const mostListed = 12
	switch closest := Closest(name, known); {
	case closest != "":
		return fmt.Sprintf("did you mean %q?", closest)
	case len(known) == 0:
		return "there are none"
	}
	return "choose from " + wording.First(mostListed, known)
}
