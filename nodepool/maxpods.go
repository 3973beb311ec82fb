package nodepool

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"github.com/aws/karpenter-provider-aws/pkg/providers/instancetype"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
)

const (
	maxPodsField = "spec.kubelet.maxPods"

	// kubeletMaxPods is the kubelet's default. EKS caps max pods at that, or at largeMaxPods above largeVCPUs.
	kubeletMaxPods = 110
	largeMaxPods   = 250
	largeVCPUs     = 30

	addressesPerPrefix = 16
)

// cniSetting reports whether a switch of the VPC CNI is on.
func (env *environment) cniSetting(name string) bool {
	for _, ds := range env.DaemonSets {
		for _, container := range ds.Spec.Template.Spec.Containers {
			for _, variable := range container.Env {
				if container.Name == "aws-node" && variable.Name == name {
					on, _ := strconv.ParseBool(variable.Value)
					return on
				}
			}
		}
	}
	return false
}

func (env *environment) customNetworking() bool {
	return env.cniSetting("AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG")
}

// hasTrunk reports whether the CNI keeps one of a node's interfaces for security groups for pods.
// It does so even on a type that cannot have a trunk.
func (c *conversion) hasTrunk() bool {
	return !c.isWindows() && (c.env.cniSetting("ENABLE_POD_ENI") || c.nodesOffer(awsv1.ResourceAWSPodENI))
}

// unusableInterfaces counts those that give pods no address before any trunk: under custom networking, the primary.
func (env *environment) unusableInterfaces() int { return lo.Ternary(env.customNetworking(), 1, 0) }

// leaveRoomForTrunk lowers each type's max pods to the pods that can get an address beside a trunk.
func (c *conversion) leaveRoomForTrunk(byType map[string]int32) {
	if !c.hasTrunk() {
		return
	}
	var lowered []string
	for name, pods := range byType {
		if most := AddressablePods(name, c.env.prefixDelegation(), c.env.unusableInterfaces()+1); most > 0 && most < pods {
			byType[name], lowered = most, append(lowered, fmt.Sprintf("%s from %d to %d", name, pods, most))
		}
	}
	if lowered = sortedSet(lowered); len(lowered) > 0 {
		c.record(nodegroup.Entry{Setting: "security groups for pods", Fate: nodegroup.Approximated, Code: "max-pods-under-trunk",
			Target: maxPodsField, Detail: list(lowered),
			Note: fmt.Sprintf("A trunk takes one of each node's interfaces, so max pods is lowered to the pods that can get an address: %s.", list(lowered))})
	}
}

func (env *environment) prefixDelegation() bool {
	return env.cniSetting("ENABLE_PREFIX_DELEGATION") || env.isIPv6()
}

// AddressablePods is how many pods the VPC CNI has addresses for, or 0 for an unknown type.
func AddressablePods(instanceType string, prefixes bool, unusableInterfaces int) int32 {
	limits := instancetype.Limits[instanceType]
	if limits == nil {
		return 0
	}
	interfaces, addresses := limits.Interface, limits.IPv4PerInterface-1
	if limits.DefaultNetworkCardIndex < len(limits.NetworkCards) {
		interfaces = int(limits.NetworkCards[limits.DefaultNetworkCardIndex].MaximumNetworkInterfaces)
	}
	interfaces = max(interfaces-unusableInterfaces, 0)
	if prefixes && (limits.Hypervisor == "nitro" || limits.IsBareMetal) {
		addresses *= addressesPerPrefix
	}
	const hostNetworkPods = 2
	return int32(interfaces*addresses + hostNetworkPods)
}

// karpenterMaxPods is what Karpenter gives a node when the class does not say.
func (c *conversion) karpenterMaxPods(instanceType string) int32 {
	if c.isWindows() {
		return kubeletMaxPods
	}
	return AddressablePods(instanceType, false, c.env.Karpenter.ReservedENIs)
}

// expectedMaxPods is what a node of the group gets today when nothing sets it.
func (c *conversion) expectedMaxPods(instanceType string) int32 {
	switch {
	case c.isWindows():
		return kubeletMaxPods
	case c.eksFamily() == "":
		// The AMI's own table knows nothing of prefixes.
		return AddressablePods(instanceType, false, c.env.unusableInterfaces())
	}
	ceiling := int32(kubeletMaxPods)
	if cpus, _ := c.vCPUs(instanceType); cpus > largeVCPUs {
		ceiling = largeMaxPods
	}
	pods := AddressablePods(instanceType, c.env.prefixDelegation(), c.env.unusableInterfaces())
	if pods == 0 && c.env.prefixDelegation() {
		return ceiling
	}
	return min(pods, ceiling)
}

// maxPodsToday returns max pods by instance type, for the types where it is known.
func (c *conversion) maxPodsToday() (byType map[string]int32, source string) {
	byType, source = map[string]int32{}, "max pods by the CNI's settings"
	for _, node := range c.group.Nodes {
		name, pods := node.Labels[corev1.LabelInstanceTypeStable], int32(node.Status.Capacity.Pods().Value())
		if earlier, seen := byType[name]; pods > 0 && (!seen || pods < earlier) {
			byType[name], source = pods, "max pods of live nodes"
		}
	}
	// One value that the formula does not explain was set for the whole group.
	var groupWide int32
	if values := slices.Compact(slices.Sorted(maps.Values(byType))); len(values) == 1 {
		for name, pods := range byType {
			if pods != c.expectedMaxPods(name) && pods != AddressablePods(name, false, 0) {
				groupWide = pods
			}
		}
	}
	types := required(&c.pool, corev1.LabelInstanceTypeStable)
	for _, name := range types {
		if pods := cmp.Or(byType[name], groupWide, c.expectedMaxPods(name)); pods > 0 {
			byType[name] = pods
		}
	}
	if len(c.override.InstanceTypes) > 0 {
		maps.DeleteFunc(byType, func(name string, _ int32) bool { return !slices.Contains(types, name) })
	}
	return byType, source
}

// isDrained reports whether the group's pool has taken over, and the group has no node.
func (c *conversion) isDrained() bool {
	return len(c.group.Nodes) == 0 && lo.HasKey(c.env.ServingLabels, c.group.Name)
}

func (c *conversion) convertMaxPods() {
	kubelet := c.class.Kubelet
	if c.override.MaxPods > 0 {
		kubelet.MaxPods = aws.Int32(c.override.MaxPods)
		c.overridden("max pods", "", maxPodsField, fmt.Sprint(c.override.MaxPods), "maxPods")
		return
	}
	if kubelet.MaxPods != nil {
		set := lo.Associate(required(&c.pool, corev1.LabelInstanceTypeStable), func(name string) (string, int32) { return name, *kubelet.MaxPods })
		c.leaveRoomForTrunk(set)
		kubelet.MaxPods = new(slices.Min(append(lo.Values(set), *kubelet.MaxPods)))
		return
	}
	if applied := lo.FromPtr(lo.FromPtr(c.env.AppliedClasses[c.group.Name]).Spec.Kubelet).MaxPods; applied != nil && c.isDrained() && len(c.override.InstanceTypes) == 0 {
		kubelet.MaxPods = new(*applied)
		c.record(nodegroup.Entry{Setting: "the class that is applied", Value: fmt.Sprint(*applied), Fate: nodegroup.Converted, Target: maxPodsField,
			Note: "The group has no node left to show its max pods."})
		return
	}
	today, source := c.maxPodsToday()
	c.leaveRoomForTrunk(today)
	if len(today) == 0 {
		if c.env.prefixDelegation() || c.env.customNetworking() {
			c.record(nodegroup.Entry{Setting: "max pods", Fate: nodegroup.Unknown, Code: "max-pods-differs",
				Note: "The CNI uses prefixes or custom networking, which Karpenter's max pods ignores, and no node shows today's value."})
		}
		return
	}
	var described []string
	same, atLeast := true, true
	for name, pods := range today {
		described = append(described, fmt.Sprintf("%s %d", name, pods))
		same, atLeast = same && pods == c.karpenterMaxPods(name), atLeast && pods <= c.karpenterMaxPods(name)
	}
	values := slices.Compact(slices.Sorted(maps.Values(today)))
	entry := nodegroup.Entry{Setting: source, Value: list(sortedSet(described)), Fate: nodegroup.Converted, Target: maxPodsField}
	differs := func(outcome string) {
		entry.Fate, entry.Code = nodegroup.Approximated, "max-pods-differs"
		entry.Note = fmt.Sprintf("Max pods differs by instance type (%s), and a class has one value. %s", entry.Value, outcome)
	}
	// Karpenter's formula holds for reserved interfaces only while its RESERVED_ENIS says so.
	reserves := !c.isWindows() && (c.env.customNetworking() || c.hasTrunk())
	switch {
	case same && (!reserves || len(values) > 1):
		entry.Note = "Karpenter works out the same."
	case len(values) == 1:
		kubelet.MaxPods = &values[0]
	case atLeast && !reserves:
		differs("It is left to Karpenter, which allows more pods on some types.")
	default:
		kubelet.MaxPods = &values[0]
		differs("It has the lowest, so that every pod gets an address.")
	}
	if entry.Result = "unset"; kubelet.MaxPods != nil {
		entry.Result = fmt.Sprint(*kubelet.MaxPods)
	}
	c.record(entry)
}
