package nodegroup

import (
	"cmp"
	"maps"

	"github.com/aws/aws-sdk-go-v2/aws"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	corev1 "k8s.io/api/core/v1"
)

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
