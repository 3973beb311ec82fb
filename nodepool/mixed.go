package nodepool

import (
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/nodepool/internal/rules"
)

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
	divideLimits(spot, onDemand, min(share, size), size)
	c.record(nodegroup.Entry{
		Setting: "asg.MixedInstancesPolicy.InstancesDistribution",
		Value:   rules.Describe(c.group.ASG.MixedInstancesPolicy.InstancesDistribution),
		Fate:    nodegroup.Approximated, Code: "capacity-split", Target: limitsField, Result: onDemand.NodePool.Name + ", " + spot.NodePool.Name,
		Note: fmt.Sprintf("Karpenter keeps no ratio of on-demand to spot. NodePool %s is tried first and holds %d of at most %d; "+
			"growth beyond it goes to spot, in %s. The group's on-demand share is %d today, and %d at its maximum size. "+
			"Until finalize the limits are raised, so more than that share can run on-demand.",
			onDemand.NodePool.Name, share, size, spot.NodePool.Name, c.group.OnDemandAt(c.group.Desired), c.group.OnDemandAt(size)),
	})
	return []Pool{onDemand, spot}
}

// divideLimits moves share/size of one pool's limits to another, rounded up to whole nodes.
func divideLimits(from, to Pool, share, size int32) {
	for name, limit := range from.NodePool.Spec.Limits {
		node := from.LargestNode[name]
		allNodes := limit.Value() / max(node.Value(), 1)
		nodes := divideUp(allNodes*int64(share), int64(size))
		part := min(max(nodes, 1)*node.Value(), limit.Value())
		to.NodePool.Spec.Limits[name] = *resource.NewQuantity(part, limit.Format)
		from.NodePool.Spec.Limits[name] = *resource.NewQuantity(limit.Value()-part, limit.Format)
	}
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
