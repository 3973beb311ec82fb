package nodepool

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
)

// A pool's name is also the value of a label on its nodes.
const longestName = validation.LabelValueMaxLength

var notInNames = regexp.MustCompile(`[^a-z0-9]+`)

// namer hands out valid, unique names.
type namer struct {
	used map[string]bool
	// reserved are the names that groups can keep. No derived name takes one.
	reserved map[string]bool
}

func newNamer(taken []string, groups []*nodegroup.Group) *namer {
	n := &namer{used: map[string]bool{}, reserved: map[string]bool{}}
	for _, name := range taken {
		n.used[name] = true
	}
	for _, g := range groups {
		if len(g.Name) <= longestName && len(validation.IsDNS1123Subdomain(g.Name)) == 0 && !n.used[g.Name] {
			n.reserved[g.Name] = true
		}
	}
	return n
}

func (n *namer) forGroup(name string) string {
	if n.reserved[name] {
		return name
	}
	return n.derive(name, "")
}

// derive keeps as much of the text as it can. A digest of the whole tells
// apart what would otherwise be the same.
func (n *namer) derive(text, ending string) string {
	base := cmp.Or(strings.Trim(notInNames.ReplaceAllString(strings.ToLower(text), "-"), "-"), "pool")
	name := base + ending
	for try := 0; len(name) > longestName || n.used[name] || n.reserved[name]; try++ {
		digest := sha256.Sum256(fmt.Append(nil, text, try))
		suffix := fmt.Sprintf("-%x%s", digest[:3], ending)
		name = strings.TrimRight(base[:min(len(base), longestName-len(suffix))], "-") + suffix
	}
	n.used[name] = true
	return name
}
