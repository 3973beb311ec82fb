package autoscaler

import (
	"errors"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
)

const (
	tagPrefix       = "k8s.io/cluster-autoscaler/"
	discoveryFlag   = "--node-group-auto-discovery="
	discoveryPrefix = "asg:tag="
)

type bounds struct{ min, max int32 }

// tagFilter holds the tags that a group must all have. An empty value matches any.
type tagFilter map[string]string

func (a *Autoscaler) readNodes(value string) error {
	if parts := strings.SplitN(value, ":", 3); len(parts) == 3 && parts[2] != "" {
		least, errMin := parseCount[int32](parts[0])
		most, errMax := parseCount[int32](parts[1])
		if errMin == nil && errMax == nil && least <= most {
			a.bounds[parts[2]] = bounds{least, most}
			return nil
		}
	}
	return errors.New("want min:max:name")
}

func (a *Autoscaler) readDiscovery(value string) error {
	tags, ok := strings.CutPrefix(value, discoveryPrefix)
	if !ok || tags == "" {
		return errors.New("want asg:tag=key,key=value")
	}
	filter := tagFilter{}
	for tag := range strings.SplitSeq(tags, ",") {
		// A tag with an unknown variable nearly always names this cluster, so it is taken to match.
		if key, value, _ := strings.Cut(tag, "="); !unresolved(tag) {
			filter[key] = value
		}
	}
	a.discovery = append(a.discovery, filter)
	return nil
}

// Manages reports whether the autoscaler scales the group. A nil Autoscaler manages none.
func (a *Autoscaler) Manages(asg *asgtypes.AutoScalingGroup) bool {
	if a == nil || asg == nil {
		return false
	}
	if _, named := a.bounds[aws.ToString(asg.AutoScalingGroupName)]; named {
		return true
	}
	return slices.ContainsFunc(a.discovery, func(filter tagFilter) bool { return filter.matches(asg.Tags) })
}

func (f tagFilter) matches(tags []asgtypes.TagDescription) bool {
	for key, value := range f {
		if !slices.ContainsFunc(tags, func(tag asgtypes.TagDescription) bool {
			return aws.ToString(tag.Key) == key && (value == "" || aws.ToString(tag.Value) == value)
		}) {
			return false
		}
	}
	return true
}

// ImpliedASG stands in for a managed group's Auto Scaling group when the input
// lacks it: it has the name, the bounds and the tags that EKS always sets.
func ImpliedASG(group *ekstypes.Nodegroup) *asgtypes.AutoScalingGroup {
	name, cluster := aws.ToString(group.NodegroupName), aws.ToString(group.ClusterName)
	asg := &asgtypes.AutoScalingGroup{AutoScalingGroupName: aws.String("eks-" + name)}
	if group.Resources != nil && len(group.Resources.AutoScalingGroups) > 0 {
		asg.AutoScalingGroupName = group.Resources.AutoScalingGroups[0].Name
	}
	if size := group.ScalingConfig; size != nil {
		asg.MinSize, asg.MaxSize, asg.DesiredCapacity = size.MinSize, size.MaxSize, size.DesiredSize
	}
	for _, tag := range [][2]string{
		{"eks:cluster-name", cluster}, {"eks:nodegroup-name", name},
		{tagPrefix + "enabled", "true"}, {tagPrefix + cluster, "owned"}, {"kubernetes.io/cluster/" + cluster, "owned"},
	} {
		asg.Tags = append(asg.Tags, asgtypes.TagDescription{Key: aws.String(tag[0]), Value: aws.String(tag[1])})
	}
	return asg
}
