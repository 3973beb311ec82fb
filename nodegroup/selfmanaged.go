package nodegroup

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	corev1 "k8s.io/api/core/v1"
)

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
	g.readTemplateTags()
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

// readTemplateTags takes the labels and taints that the group's tags declare to Cluster Autoscaler.
func (g *Group) readTemplateTags() {
	for key, value := range g.Tags {
		if label, ok := strings.CutPrefix(key, autoscalerTags+"node-template/label/"); ok {
			g.Labels[label] = value
		}
		// Cluster Autoscaler ignores a taint tag that is not value:Effect.
		if taint, ok := strings.CutPrefix(key, autoscalerTags+"node-template/taint/"); ok {
			value, effect, _ := strings.Cut(value, ":")
			if slices.Contains(slices.Collect(maps.Values(taintEffects)), corev1.TaintEffect(effect)) {
				g.Taints = append(g.Taints, corev1.Taint{Key: taint, Value: value, Effect: corev1.TaintEffect(effect)})
			}
		}
	}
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
