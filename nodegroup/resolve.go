package nodegroup

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	corev1 "k8s.io/api/core/v1"
)

const (
	nodegroupTag      = "eks:nodegroup-name"
	clusterTagPrefix  = "kubernetes.io/cluster/"
	templateLabelTags = "k8s.io/cluster-autoscaler/node-template/label/"
	templateTaintTags = "k8s.io/cluster-autoscaler/node-template/taint/"
)

// Resolve joins what AWS and Kubernetes say into the cluster's groups, sorted
// by name. Any part of the input may be missing.
//
// An Auto Scaling group is left out when its tags name only other clusters, or
// when they name none and the nodes show that it is no part of this one. Those
// in alsoASGs, such as the ones that Cluster Autoscaler lists, always count.
func Resolve(inv *Inventory, nodes []*corev1.Node, alsoASGs ...string) []*Group {
	inv = cmp.Or(inv, &Inventory{})
	cluster := inv.clusterName()
	nodeOf := nodesByInstance(nodes)

	var groups []*Group
	byName, byASG := map[string]*Group{}, map[string]*Group{}
	for i := range inv.Nodegroups {
		g := inv.managedGroup(&inv.Nodegroups[i])
		if byName[g.Name] != nil {
			continue
		}
		groups, byName[g.Name] = append(groups, g), g
		for _, name := range g.ASGNames {
			byASG[name] = g
		}
	}
	for i := range inv.AutoScalingGroups {
		asg := &inv.AutoScalingGroups[i]
		name, tags := aws.ToString(asg.AutoScalingGroupName), asgTags(asg)
		g := byASG[name]
		if g == nil && !slices.Contains(alsoASGs, name) && !belongs(asg, tags, cluster, nodeOf, len(nodes) > 0) {
			continue
		}
		if owner := tags[nodegroupTag]; g == nil && owner != "" {
			if g = byName[owner]; g == nil {
				g = &Group{Name: owner, Managed: true, ClusterName: tags["eks:cluster-name"], Launch: noLaunch()}
				g.Min, g.Max, g.Desired = sizes(asg)
				groups, byName[owner] = append(groups, g), g
			}
		}
		if g == nil {
			g = inv.selfManagedGroup(asg, tags)
			groups = append(groups, g)
		} else if g.Managed && g.ASG == nil {
			g.ASG, g.Launch.Generated = asg, inv.asgLaunch(asg).Data
		}
		g.ASGNames = sortedSet(append(g.ASGNames, name))
		for _, instance := range asg.Instances {
			if node := nodeOf[aws.ToString(instance.InstanceId)]; node != nil {
				g.Nodes = append(g.Nodes, node)
			}
		}
	}
	adoptByLabel(groups, nodes)
	for _, g := range groups {
		g.ClusterName = cmp.Or(g.ClusterName, cluster)
		inv.complete(g)
	}
	slices.SortStableFunc(groups, func(a, b *Group) int { return cmp.Compare(a.Name, b.Name) })
	return groups
}

func (inv *Inventory) clusterName() string {
	if inv.Cluster != nil && inv.Cluster.Name != nil {
		return *inv.Cluster.Name
	}
	if len(inv.Nodegroups) > 0 {
		return aws.ToString(inv.Nodegroups[0].ClusterName)
	}
	return ""
}

func belongs(asg *asgtypes.AutoScalingGroup, tags map[string]string, cluster string, nodeOf map[string]*corev1.Node, nodesKnown bool) bool {
	if slices.ContainsFunc(asg.Instances, func(i asgtypes.Instance) bool { return nodeOf[aws.ToString(i.InstanceId)] != nil }) {
		return true
	}
	if named := taggedClusters(tags); len(named) > 0 {
		return cluster == "" || slices.Contains(named, cluster)
	}
	_, discovered := tags["k8s.io/cluster-autoscaler/enabled"]
	return !nodesKnown || discovered && len(asg.Instances) == 0
}

func taggedClusters(tags map[string]string) []string {
	names := []string{tags["eks:cluster-name"], tags["alpha.eksctl.io/cluster-name"]}
	for key := range tags {
		if name, ok := strings.CutPrefix(key, clusterTagPrefix); ok {
			names = append(names, name)
		}
		if name, ok := strings.CutPrefix(key, "k8s.io/cluster-autoscaler/"); ok && name != "enabled" && !strings.Contains(name, "/") {
			names = append(names, name)
		}
	}
	return sortedSet(names)
}

var taintEffects = map[ekstypes.TaintEffect]corev1.TaintEffect{
	ekstypes.TaintEffectNoSchedule:       corev1.TaintEffectNoSchedule,
	ekstypes.TaintEffectPreferNoSchedule: corev1.TaintEffectPreferNoSchedule,
	ekstypes.TaintEffectNoExecute:        corev1.TaintEffectNoExecute,
}

func (inv *Inventory) managedGroup(ng *ekstypes.Nodegroup) *Group {
	g := &Group{
		Name: aws.ToString(ng.NodegroupName), Managed: true, ClusterName: aws.ToString(ng.ClusterName),
		Labels: maps.Clone(ng.Labels), Tags: maps.Clone(ng.Tags), RoleARN: aws.ToString(ng.NodeRole),
		InstanceTypes: sortedSet(ng.InstanceTypes), Subnets: sortedSet(ng.Subnets),
		CapacityTypes: []string{OnDemand}, Launch: noLaunch(), Nodegroup: ng,
	}
	if size := ng.ScalingConfig; size != nil {
		g.Min, g.Max, g.Desired = aws.ToInt32(size.MinSize), aws.ToInt32(size.MaxSize), aws.ToInt32(size.DesiredSize)
	}
	if ng.Resources != nil {
		for _, asg := range ng.Resources.AutoScalingGroups {
			g.ASGNames = sortedSet(append(g.ASGNames, aws.ToString(asg.Name)))
		}
	}
	for _, taint := range ng.Taints {
		effect := cmp.Or(taintEffects[taint.Effect], corev1.TaintEffect(taint.Effect))
		g.Taints = append(g.Taints, corev1.Taint{Key: aws.ToString(taint.Key), Value: aws.ToString(taint.Value), Effect: effect})
	}
	switch ng.CapacityType {
	case ekstypes.CapacityTypesSpot:
		g.CapacityTypes = []string{Spot}
	case ekstypes.CapacityTypesCapacityBlock:
		g.CapacityTypes = []string{Reserved}
	}
	if spec := ng.LaunchTemplate; spec != nil {
		g.Launch = inv.templateLaunch(spec.Id, spec.Name, spec.Version)
	}
	if len(g.InstanceTypes) == 0 && !g.Launch.Missing {
		// EKS falls back on t3.medium when neither the group nor its template names a type.
		g.InstanceTypes = []string{cmp.Or(string(g.Launch.Data.InstanceType), "t3.medium")}
	}
	return g
}

func (inv *Inventory) selfManagedGroup(asg *asgtypes.AutoScalingGroup, tags map[string]string) *Group {
	g := &Group{
		Name: aws.ToString(asg.AutoScalingGroupName), ASG: asg, Tags: tags, Labels: map[string]string{},
		Subnets: sortedSet(strings.Split(strings.ReplaceAll(aws.ToString(asg.VPCZoneIdentifier), " ", ""), ",")),
		Launch:  inv.asgLaunch(asg),
	}
	g.Min, g.Max, g.Desired = sizes(asg)
	if named := taggedClusters(tags); len(named) == 1 && inv.clusterName() == "" {
		g.ClusterName = named[0]
	}
	for key, value := range tags {
		if label, ok := strings.CutPrefix(key, templateLabelTags); ok {
			g.Labels[label] = value
		}
		// Cluster Autoscaler ignores a taint tag that is not value:Effect.
		if taint, ok := strings.CutPrefix(key, templateTaintTags); ok {
			value, effect, _ := strings.Cut(value, ":")
			if slices.Contains(slices.Collect(maps.Values(taintEffects)), corev1.TaintEffect(effect)) {
				g.Taints = append(g.Taints, corev1.Taint{Key: taint, Value: value, Effect: corev1.TaintEffect(effect)})
			}
		}
	}
	data := g.Launch.Data
	if len(g.Subnets) == 0 && len(data.NetworkInterfaces) > 0 {
		g.Subnets = sortedSet([]string{aws.ToString(data.NetworkInterfaces[0].SubnetId)})
	}
	g.InstanceTypes, g.CapacityTypes = asgInstanceTypes(asg, data), asgCapacityTypes(g)
	if profile := data.IamInstanceProfile; profile != nil {
		name := cmp.Or(aws.ToString(profile.Name), aws.ToString(profile.Arn))
		g.InstanceProfile = name[strings.LastIndex(name, "/")+1:]
	}
	for _, profile := range inv.InstanceProfiles {
		if aws.ToString(profile.InstanceProfileName) == g.InstanceProfile && len(profile.Roles) > 0 {
			g.RoleARN = aws.ToString(profile.Roles[0].Arn)
		}
	}
	return g
}

func asgInstanceTypes(asg *asgtypes.AutoScalingGroup, data *ec2types.ResponseLaunchTemplateData) []string {
	policy := asg.MixedInstancesPolicy
	if policy == nil || policy.LaunchTemplate == nil || len(policy.LaunchTemplate.Overrides) == 0 {
		return sortedSet([]string{string(data.InstanceType)})
	}
	var types []string
	for _, override := range policy.LaunchTemplate.Overrides {
		types = append(types, aws.ToString(override.InstanceType))
	}
	return sortedSet(types)
}

func asgCapacityTypes(g *Group) []string {
	if policy := g.ASG.MixedInstancesPolicy; policy != nil {
		switch base, percent := onDemandShare(policy); {
		case percent == 100 || base > 0 && base >= g.Max:
			return []string{OnDemand}
		case percent == 0 && base == 0:
			return []string{Spot}
		default:
			return []string{OnDemand, Spot}
		}
	}
	switch market := g.Launch.Data.InstanceMarketOptions; {
	case g.Launch.Missing:
		return nil
	case market != nil && market.MarketType == ec2types.MarketTypeSpot:
		return []string{Spot}
	case market != nil && market.MarketType == ec2types.MarketTypeCapacityBlock:
		return []string{Reserved}
	default:
		return []string{OnDemand}
	}
}

// complete fills in what takes every source together.
func (inv *Inventory) complete(g *Group) {
	slices.SortFunc(g.Nodes, func(a, b *corev1.Node) int { return cmp.Compare(a.Name, b.Name) })
	g.Nodes = slices.Compact(g.Nodes)
	g.Taints = slices.DeleteFunc(g.Taints, func(t corev1.Taint) bool { return t.Key == StandbyTaintKey })
	slices.SortFunc(g.Taints, func(a, b corev1.Taint) int { return cmp.Compare(a.ToString(), b.ToString()) })
	g.Zones = inv.zones(g)
	g.Architecture, g.OS = inv.platform(g)
	g.NodeLabels = nodeLabels(g)
	g.Owner = owner(g)
}

// zones are all the zones that the group can launch in, or none if some are unknown.
func (inv *Inventory) zones(g *Group) []string {
	var zones []string
	for _, subnet := range inv.Subnets {
		if slices.Contains(g.Subnets, aws.ToString(subnet.SubnetId)) {
			zones = append(zones, aws.ToString(subnet.AvailabilityZone))
		}
	}
	switch {
	case len(zones) > 0 && len(zones) >= len(g.Subnets):
		return sortedSet(zones)
	case g.ASG != nil:
		return sortedSet(g.ASG.AvailabilityZones)
	default:
		return nil
	}
}

func owner(g *Group) string {
	tags := map[string]string{}
	if g.ASG != nil {
		tags = asgTags(g.ASG)
	}
	maps.Copy(tags, g.Tags)
	mentions := func(word string) bool {
		for key, value := range tags {
			if strings.Contains(strings.ToLower(key), word) || strings.EqualFold(value, word) {
				return true
			}
		}
		return false
	}
	switch {
	case mentions("eksctl"):
		return "eksctl"
	case mentions("terraform"):
		return "Terraform"
	case mentions("aws:cloudformation:"):
		return "CloudFormation"
	default:
		return ""
	}
}

func sizes(asg *asgtypes.AutoScalingGroup) (minSize, maxSize, desired int32) {
	return aws.ToInt32(asg.MinSize), aws.ToInt32(asg.MaxSize), aws.ToInt32(asg.DesiredCapacity)
}

func asgTags(asg *asgtypes.AutoScalingGroup) map[string]string {
	tags := map[string]string{}
	for _, tag := range asg.Tags {
		tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	return tags
}

// sortedSet returns a sorted copy without repeats or empty strings.
func sortedSet(values []string) []string {
	set := slices.Compact(slices.Sorted(slices.Values(values)))
	if len(set) > 0 && set[0] == "" {
		set = set[1:]
	}
	if len(set) == 0 {
		return nil
	}
	return set
}
