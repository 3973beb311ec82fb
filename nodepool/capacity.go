package nodepool

import (
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/nodepool/internal/rules"
)

func (c *conversion) convertCapacityType() {
	types, setting := slices.Clone(c.group.CapacityTypes), c.templateField("InstanceMarketOptions.MarketType")
	if c.group.Managed || c.group.ASG != nil && c.group.ASG.MixedInstancesPolicy != nil {
		setting = c.groupField("CapacityType", "MixedInstancesPolicy.InstancesDistribution")
	}
	switch {
	case len(types) == 0:
		// Left open, Karpenter would choose spot.
		types = []string{nodegroup.OnDemand}
		c.record(nodegroup.Entry{Setting: setting, Fate: nodegroup.Unknown, Target: requirementsField, Result: nodegroup.OnDemand})
	case !c.splits():
		c.converted(setting, list(types), requirementsField, "")
	}
	if c.env.Improve.OnDemandFallback && slices.Equal(types, []string{nodegroup.Spot}) {
		types = append(types, nodegroup.OnDemand)
		c.record(nodegroup.Entry{Setting: "improve.onDemandFallback", Value: nodegroup.Spot, Fate: nodegroup.Approximated,
			Target: requirementsField, Result: list(types), Note: "Karpenter launches on-demand instances when there is no spot capacity."})
	}
	c.require(karpv1.CapacityTypeLabelKey, corev1.NodeSelectorOpIn, c.convertReservations(types)...)
}

// convertReservations returns the capacity types to allow once reservations are counted in.
func (c *conversion) convertReservations(types []string) []string {
	setting, preference, ids := c.reservations()
	block := slices.Contains(types, nodegroup.Reserved)
	since, code := sinceReservations, "setting-lost"
	if block {
		since, code = sinceCapacityBlocks, "karpenter-too-old-for-group"
	}
	switch {
	case len(ids) == 0 && block:
		c.fail(nodegroup.Entry{Setting: setting, Fate: nodegroup.Unknown, Code: "capacity-block-unknown",
			Note: "The group runs on a Capacity Block, and the input does not show which."})
	case len(ids) == 0 && preference == "none":
		c.converted(setting, preference, "spec.capacityReservationSelectorTerms", "unset")
	case len(ids) == 0 && preference != "" && preference != "default":
		c.dropped(setting, preference, "capacity-reservation", "The group's instances use matching open capacity reservations. Karpenter 1.6 and later uses only those that a class selects.")
	case len(ids) == 0:
	case !c.supports(since, setting, list(ids), code):
		c.failed = c.failed || block
	default:
		for _, id := range ids {
			c.class.CapacityReservationSelectorTerms = append(c.class.CapacityReservationSelectorTerms, awsv1.CapacityReservationSelectorTerm{ID: id})
		}
		note := "New nodes use the reservation, which has no room for them until the old nodes leave it."
		if block || preference == "capacity-reservations-only" {
			types = nil
		} else {
			note += " Meanwhile they launch outside it."
		}
		if c.env.minor < sinceReservationsOn {
			note += fmt.Sprintf(" Karpenter 1.%d uses no reservation unless its ReservedCapacity feature gate is on.", c.env.minor)
		}
		c.record(nodegroup.Entry{Setting: setting, Value: list(ids), Fate: nodegroup.Converted, Code: "capacity-reservation",
			Target: "spec.capacityReservationSelectorTerms", Note: note})
		return append(types, nodegroup.Reserved)
	}
	return types
}

// reservations reads the Auto Scaling group's choice, which overrules the template's.
func (c *conversion) reservations() (setting, preference string, ids []string) {
	setting = "launchTemplate.CapacityReservationSpecification"
	if spec := c.group.Launch.Data.CapacityReservationSpecification; spec != nil {
		preference = string(spec.CapacityReservationPreference)
		if spec.CapacityReservationTarget != nil {
			ids = []string{aws.ToString(spec.CapacityReservationTarget.CapacityReservationId)}
		}
	}
	if asg := c.group.ASG; asg != nil && asg.CapacityReservationSpecification != nil {
		if spec := asg.CapacityReservationSpecification; spec.CapacityReservationTarget != nil {
			return "asg.CapacityReservationSpecification", string(spec.CapacityReservationPreference), sortedSet(spec.CapacityReservationTarget.CapacityReservationIds)
		} else if own := string(spec.CapacityReservationPreference); own != "" && own != "default" {
			setting, preference = "asg.CapacityReservationSpecification", own
		}
	}
	return setting, preference, sortedSet(ids)
}

// splits reports whether the group runs both on-demand and spot instances.
func (c *conversion) splits() bool { return len(c.group.CapacityTypes) > 1 }

// splitByCapacityType gives a mixed group's on-demand share a pool of its own.
// One pool that allowed both would launch only spot.
func (c *conversion) splitByCapacityType(spot Pool, names *namer) []Pool {
	if !c.splits() {
		return []Pool{spot}
	}
	onDemand := spot.named(names.derive(spot.NodePool.Name, "-on-demand"))
	c.relabelOnDemand(onDemand)
	both := required(&spot.NodePool.Spec, karpv1.CapacityTypeLabelKey)
	require(&onDemand.NodePool.Spec, karpv1.CapacityTypeLabelKey, corev1.NodeSelectorOpIn,
		slices.DeleteFunc(slices.Clone(both), func(t string) bool { return t == nodegroup.Spot })...)
	if !c.env.Improve.OnDemandFallback {
		require(&spot.NodePool.Spec, karpv1.CapacityTypeLabelKey, corev1.NodeSelectorOpIn, nodegroup.Spot)
	}
	const heaviest = 100
	weight := min(c.scaling.Weight+1, heaviest)
	onDemand.NodePool.Spec.Weight = &weight
	if weight > 1 {
		spot.NodePool.Spec.Weight = aws.Int32(weight - 1)
	}

	size := max(c.scaling.Max, 1)
	share := c.onDemandShare(size)
	for name, limit := range spot.NodePool.Spec.Limits {
		node := spot.LargestNode[name]
		nodes := (limit.Value()/max(node.Value(), 1)*int64(min(share, size)) + int64(size) - 1) / int64(size)
		part := min(max(nodes, 1)*node.Value(), limit.Value())
		onDemand.NodePool.Spec.Limits[name] = *resource.NewQuantity(part, limit.Format)
		spot.NodePool.Spec.Limits[name] = *resource.NewQuantity(limit.Value()-part, limit.Format)
	}
	c.record(nodegroup.Entry{
		Setting: "asg.MixedInstancesPolicy.InstancesDistribution", Value: rules.Describe(c.group.ASG.MixedInstancesPolicy.InstancesDistribution),
		Fate: nodegroup.Approximated, Code: "capacity-split", Target: "spec.limits", Result: onDemand.NodePool.Name + ", " + spot.NodePool.Name,
		Note: fmt.Sprintf("Karpenter keeps no ratio of on-demand to spot. NodePool %s is tried first and holds %d of at most %d; growth beyond it goes to spot, in %s. "+
			"The group's on-demand share is %d today, and %d at its maximum size.",
			onDemand.NodePool.Name, share, size, spot.NodePool.Name, c.group.OnDemandAt(c.group.Desired), c.group.OnDemandAt(size)),
	})
	return []Pool{onDemand, spot}
}

// onDemandShare is how much of a mixed group's maximum size stays on-demand.
// A group that grows mostly on-demand gets the share of its maximum: with
// today's, all its growth would be spot.
func (c *conversion) onDemandShare(size int32) int32 {
	d := c.group.ASG.MixedInstancesPolicy.InstancesDistribution
	if aws.ToInt32(d.OnDemandPercentageAboveBaseCapacity) > 50 {
		return c.group.OnDemandAt(size)
	}
	return max(c.group.OnDemandAt(c.group.Desired), aws.ToInt32(d.OnDemandBaseCapacity), 1)
}
