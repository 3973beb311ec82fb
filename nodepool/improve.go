package nodepool

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/karpenter-provider-aws/pkg/providers/instancetype"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
)

// eksctl gives each group's nodes this label, so it alone would stop every merge.
const eksctlGroupLabel = "alpha.eksctl.io/nodegroup-name"

// merge sorts conversions into the sets that share a pool.
func (env *environment) merge(all []*conversion) [][]*conversion {
	var sets [][]*conversion
	setsOf := map[string][]int{}
	for _, c := range all {
		key, mergeable := c.mergeKey()
		found := slices.IndexFunc(setsOf[key], func(i int) bool { return !slices.ContainsFunc(sets[i], c.networkDiffers) })
		if mergeable && found >= 0 {
			i := setsOf[key][found]
			sets[i] = append(sets[i], c)
			continue
		}
		if mergeable {
			setsOf[key] = append(setsOf[key], len(sets))
		}
		sets = append(sets, []*conversion{c})
	}
	return sets
}

// networkDiffers reports whether two groups' subnets differ for another reason than their zones.
func (c *conversion) networkDiffers(other *conversion) bool {
	a, b := c.group, other.group
	if slices.Equal(a.Subnets, b.Subnets) {
		return false
	}
	return len(a.Zones) == 0 || len(b.Zones) == 0 || c.isPublic() != other.isPublic() ||
		slices.ContainsFunc(a.Zones, func(zone string) bool { return slices.Contains(b.Zones, zone) })
}

// mergeKey is the same for groups whose manifests differ only in zones, instance types and size.
func (c *conversion) mergeKey() (key string, mergeable bool) {
	if !c.env.Improve.MergeGroups || c.splits() || len(c.instanceTypes) == 0 {
		return "", false
	}
	pool, class := c.pool.DeepCopy(), c.class.DeepCopy()
	class.SubnetSelectorTerms = nil
	for name := range pool.Limits {
		pool.Limits[name] = resource.Quantity{}
	}
	for i, requirement := range pool.Template.Spec.Requirements {
		if requirement.Key == corev1.LabelTopologyZone || requirement.Key == corev1.LabelInstanceTypeStable {
			pool.Template.Spec.Requirements[i].Values = nil
		}
	}
	if !slices.Contains(c.env.SelectedLabels, eksctlGroupLabel) {
		delete(pool.Template.Labels, eksctlGroupLabel)
	}
	text, err := json.Marshal([]any{pool, class, c.accelerated()})
	return string(text), err == nil
}

func (c *conversion) isPublic() bool {
	return slices.ContainsFunc(c.env.Inventory.Subnets, func(subnet ec2types.Subnet) bool {
		return aws.ToBool(subnet.MapPublicIpOnLaunch) && slices.Contains(c.group.Subnets, aws.ToString(subnet.SubnetId))
	})
}

func (p *Pool) absorb(other *conversion) {
	p.Groups = append(p.Groups, other.group.Name)
	spec := &p.NodePool.Spec
	for _, key := range []string{corev1.LabelInstanceTypeStable, corev1.LabelTopologyZone} {
		if values := slices.Concat(required(spec, key), required(&other.pool, key)); len(values) > 0 {
			require(spec, key, corev1.NodeSelectorOpIn, values...)
		}
	}
	if spec.Template.Labels[eksctlGroupLabel] != other.pool.Template.Labels[eksctlGroupLabel] {
		delete(spec.Template.Labels, eksctlGroupLabel)
	}
	for name, limit := range spec.Limits {
		limit.Add(other.pool.Limits[name])
		spec.Limits[name] = limit
		if size := other.largestNode[name]; size.Cmp(p.LargestNode[name]) > 0 {
			p.LargestNode[name] = size
		}
	}
	capLimits(spec.Limits, other.scaling)
	subnets := slices.Clone(other.group.Subnets)
	for _, term := range p.NodeClass.Spec.SubnetSelectorTerms {
		subnets = append(subnets, term.ID)
	}
	p.NodeClass.Spec.SubnetSelectorTerms = subnetTerms(subnets)
}

func (p *Pool) recordMerge(members []*conversion) {
	for _, c := range members {
		note := fmt.Sprintf("Groups %s share NodePool %s, which has all their zones and instance types and the sum of their limits.",
			list(p.Groups), p.NodePool.Name)
		if c.pool.Template.Labels[eksctlGroupLabel] != p.NodePool.Spec.Template.Labels[eksctlGroupLabel] {
			note += " Its nodes lack the label " + eksctlGroupLabel + ", which nothing selects."
		}
		c.record(nodegroup.Entry{Setting: "improve.mergeGroups", Fate: nodegroup.Approximated, Code: "groups-merged",
			Target: "metadata.name", Result: p.NodePool.Name, Note: note})
	}
}

// The name of a general-purpose, compute or memory type: class, generation, processor, features, size.
var commonType = regexp.MustCompile(`^([cmr])([0-9]+)([agi]?)([a-z]*)\.([0-9]*x?large)$`)

// widenInstanceTypes adds types of the same class, size, architecture and
// features, from the same generation on.
func (c *conversion) widenInstanceTypes() {
	if !c.env.Improve.WidenInstanceTypes || len(c.override.InstanceTypes) > 0 || len(c.class.CapacityReservationSelectorTerms) > 0 {
		return
	}
	var added []string
	for _, name := range c.instanceTypes {
		own := commonType.FindStringSubmatch(name)
		if own == nil {
			continue
		}
		for candidate := range instancetype.Limits {
			if candidate[0] == name[0] && !slices.Contains(c.instanceTypes, candidate) && standsIn(commonType.FindStringSubmatch(candidate), own) {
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

func standsIn(candidate, own []string) bool {
	if candidate == nil {
		return false
	}
	generation, _ := strconv.Atoi(candidate[2])
	ownGeneration, _ := strconv.Atoi(own[2])
	const firstNitro = 5
	return generation >= max(ownGeneration, firstNitro) && (candidate[3] == "g") == (own[3] == "g") &&
		candidate[4] == own[4] && candidate[5] == own[5]
}
