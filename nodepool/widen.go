package nodepool

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/karpenter-provider-aws/pkg/providers/instancetype"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
)

// typeName is what the name of a general-purpose, compute or memory type says, such as m6idn.2xlarge.
type typeName struct {
	class, features, size string
	generation            int
	graviton              bool
}

var commonType = regexp.MustCompile(`^([cmr])([0-9]+)([agi]?)([a-z]*)\.([0-9]*x?large)$`)

func parseTypeName(name string) (parsed typeName, common bool) {
	match := commonType.FindStringSubmatch(name)
	if match == nil {
		return typeName{}, false
	}
	generation, err := strconv.Atoi(match[2])
	return typeName{class: match[1], generation: generation, graviton: match[3] == "g", features: match[4], size: match[5]}, err == nil
}

// widenInstanceTypes adds types of the same class, size, architecture and
// features, from the same generation on.
func (c *conversion) widenInstanceTypes() {
	if !c.env.Improve.WidenInstanceTypes || len(c.override.InstanceTypes) > 0 || len(c.class.CapacityReservationSelectorTerms) > 0 {
		return
	}
	var added []string
	for _, name := range c.instanceTypes {
		own, common := parseTypeName(name)
		if !common {
			continue
		}
		for candidate := range instancetype.Limits {
			if !strings.HasPrefix(candidate, own.class) || slices.Contains(c.instanceTypes, candidate) {
				continue
			}
			if other, common := parseTypeName(candidate); common && other.standsIn(own) {
				added = append(added, candidate)
			}
		}
	}
	if added = sortedSet(added); len(added) == 0 {
		return
	}
	c.require(corev1.LabelInstanceTypeStable, corev1.NodeSelectorOpIn, slices.Concat(c.instanceTypes, added)...)
	c.record(nodegroup.Entry{Setting: "improve.widenInstanceTypes", Value: list(c.instanceTypes), Fate: nodegroup.Approximated,
		Target: requirementsField, Result: list(added), Note: "Adds types of the same class and size, and no older."})
}

// standsIn reports whether a type is as good as another for the same pods.
func (t typeName) standsIn(own typeName) bool {
	const firstNitro = 5
	return t.class == own.class && t.graviton == own.graviton && t.features == own.features && t.size == own.size &&
		t.generation >= max(own.generation, firstNitro)
}
