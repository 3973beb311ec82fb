package nodepool

import (
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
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
		c.dropped(setting, preference, "capacity-reservation",
			"The group's instances use matching open capacity reservations. Karpenter 1.6 and later uses only those that a class selects.")
	case len(ids) == 0:
	case !c.supports(since, setting, list(ids), code):
		c.failed = c.failed || block
	default:
		for _, id := range ids {
			c.class.CapacityReservationSelectorTerms = append(c.class.CapacityReservationSelectorTerms,
				awsv1.CapacityReservationSelectorTerm{ID: id})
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
		const asgSetting = "asg.CapacityReservationSpecification"
		spec := asg.CapacityReservationSpecification
		own := string(spec.CapacityReservationPreference)
		if target := spec.CapacityReservationTarget; target != nil {
			return asgSetting, own, sortedSet(target.CapacityReservationIds)
		}
		if own != "" && own != "default" {
			setting, preference = asgSetting, own
		}
	}
	return setting, preference, sortedSet(ids)
}
