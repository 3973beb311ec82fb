package nodepool

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// A pool's name is also the value of a label on its nodes.
const longestName = validation.LabelValueMaxLength

var notInNames = regexp.MustCompile(`[^a-z0-9]+`)

// namer hands out valid, unique names.
type namer struct {
	used map[string]bool
	// reserved leads from the names that groups can have as they are to those groups. No derived name takes one.
	reserved map[string]string
}

func newNamer(in Input) *namer {
	n := &namer{used: map[string]bool{}, reserved: map[string]string{}}
	for _, name := range in.TakenNames {
		n.used[name] = true
	}
	// A name that was asked for goes before one that a group happens to have.
	for _, g := range in.Groups {
		n.reserve(in.Overrides[g.Name].Name, g.Name)
	}
	for _, g := range in.Groups {
		if in.Overrides[g.Name].Name == "" {
			n.reserve(g.Name, g.Name)
		}
	}
	return n
}

func (n *namer) reserve(name, group string) {
	if len(name) <= longestName && len(validation.IsDNS1123Subdomain(name)) == 0 && !n.used[name] {
		n.reserved[name] = cmp.Or(n.reserved[name], group)
	}
}

func (n *namer) forGroup(c *conversion) string {
	name := cmp.Or(c.override.Name, c.group.Name)
	if holder, reserved := n.reserved[name]; reserved && holder == c.group.Name {
		return name
	}
	return n.derive(name, "")
}

// derive keeps as much of the text as it can. A digest of the whole tells
// apart what would otherwise be the same.
func (n *namer) derive(text, ending string) string {
	base := cmp.Or(strings.Trim(notInNames.ReplaceAllString(strings.ToLower(text), "-"), "-"), "pool")
	name := base + ending
	for try := 0; len(name) > longestName || n.used[name] || n.reserved[name] != ""; try++ {
		digest := sha256.Sum256(fmt.Append(nil, text, try))
		suffix := fmt.Sprintf("-%x%s", digest[:3], ending)
		name = strings.TrimRight(base[:min(len(base), longestName-len(suffix))], "-") + suffix
	}
	n.used[name] = true
	return name
}
