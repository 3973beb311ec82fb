package nodegroup_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
)

func node(name, instance string, labels ...string) *corev1.Node {
	n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: pairs(labels)}}
	n.Spec.ProviderID = "aws:///eu-west-1a/" + instance
	return n
}

func pairs(list []string) map[string]string {
	all := map[string]string{}
	for _, pair := range list {
		key, value, _ := strings.Cut(pair, "=")
		all[key] = value
	}
	return all
}

func asg(name, instances string, tags ...string) asgtypes.AutoScalingGroup {
	group := asgtypes.AutoScalingGroup{AutoScalingGroupName: &name}
	for id := range strings.FieldsSeq(instances) {
		group.Instances = append(group.Instances, asgtypes.Instance{InstanceId: &id})
	}
	for key, value := range pairs(tags) {
		group.Tags = append(group.Tags, asgtypes.TagDescription{Key: &key, Value: &value})
	}
	return group
}

func managed(name string) ekstypes.Nodegroup {
	return ekstypes.Nodegroup{
		NodegroupName: &name, ClusterName: aws.String("prod"), ReleaseVersion: aws.String("1.32.0-20250101"),
		InstanceTypes: []string{"m5.large", "m6i.large"}, Subnets: []string{"subnet-a", "subnet-b"},
		ScalingConfig:  &ekstypes.NodegroupScalingConfig{MinSize: aws.Int32(1), MaxSize: aws.Int32(5), DesiredSize: aws.Int32(2)},
		LaunchTemplate: &ekstypes.LaunchTemplateSpecification{Id: aws.String("lt-1"), Version: aws.String("1")},
		Resources:      &ekstypes.NodegroupResources{AutoScalingGroups: []ekstypes.AutoScalingGroup{{Name: aws.String("eks-" + name)}}},
	}
}

func names(nodes []*corev1.Node) (all []string) {
	for _, n := range nodes {
		all = append(all, n.Name)
	}
	return all
}

func membership(groups []*nodegroup.Group) string {
	var parts []string
	for _, g := range groups {
		parts = append(parts, fmt.Sprint(g.Name, names(g.Nodes)))
	}
	return strings.Join(parts, " ")
}

func TestNodesFindTheirGroups(t *testing.T) {
	const label = "eks.amazonaws.com/nodegroup="
	inv := &nodegroup.Inventory{
		Nodegroups:        []ekstypes.Nodegroup{managed("web"), managed("unlisted")},
		AutoScalingGroups: []asgtypes.AutoScalingGroup{asg("eks-web", "i-1"), asg("own", "i-2")},
	}
	nodes := []*corev1.Node{
		node("member", "i-1"),
		node("mislabelled", "i-2", label+"unlisted"),
		node("impostor", "i-3", label+"web"),
		node("by-label", "i-4", label+"unlisted"),
		node("karpenter", "i-5", label+"unlisted", "karpenter.sh/nodepool=web"),
		node("fargate", "x/fargate-1", "eks.amazonaws.com/compute-type=fargate"),
		node("auto", "i-6", "eks.amazonaws.com/compute-type=auto"),
	}
	groups := nodegroup.Resolve(inv, nodes)
	if got, want := membership(groups), "own[mislabelled] unlisted[by-label] web[member]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if got := names(nodegroup.Ungrouped(groups, nodes)); !slices.Equal(got, []string{"impostor"}) {
		t.Errorf("ungrouped: %v", got)
	}
	if groups := nodegroup.Resolve(nil, nodes); len(groups) != 0 {
		t.Errorf("no inventory gave %s", membership(groups))
	}
}

func TestOtherAutoScalingGroupsAreLeftOut(t *testing.T) {
	inv := &nodegroup.Inventory{Cluster: &ekstypes.Cluster{Name: aws.String("prod")}, AutoScalingGroups: []asgtypes.AutoScalingGroup{
		asg("bastion", "i-8"), asg("empty", "", "kubernetes.io/cluster/prod=owned"), asg("named", ""),
		asg("staging", "i-9", "k8s.io/cluster-autoscaler/enabled=true", "k8s.io/cluster-autoscaler/staging=owned"),
		asg("staging-managed", "", "eks:cluster-name=staging", "eks:nodegroup-name=web"),
	}}
	if got, want := membership(nodegroup.Resolve(inv, []*corev1.Node{node("n", "i-1")}, "named")), "empty[] named[]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestTemplateVersionInUse(t *testing.T) {
	for version, want := range map[string]string{"1": "1", "$Default": "2", "": "2", "$Latest": "10", "4": "missing"} {
		group := asg("own", "")
		group.LaunchTemplate = &asgtypes.LaunchTemplateSpecification{LaunchTemplateName: aws.String("nodes"), Version: &version}
		inv := &nodegroup.Inventory{AutoScalingGroups: []asgtypes.AutoScalingGroup{group}}
		for number, name := range map[int64]string{1: "nodes", 2: "nodes", 10: "nodes", 4: "other", 11: "other"} {
			inv.LaunchTemplateVersions = append(inv.LaunchTemplateVersions, ec2types.LaunchTemplateVersion{
				LaunchTemplateName: &name, VersionNumber: &number, DefaultVersion: aws.Bool(number == 2),
				LaunchTemplateData: &ec2types.ResponseLaunchTemplateData{ImageId: aws.String(fmt.Sprint(number))}})
		}
		launch := nodegroup.Resolve(inv, nil)[0].Launch
		if got := cmp.Or(launch.ImageID(), "missing"); got != want || launch.Missing != (want == "missing") {
			t.Errorf("version %q gave %s, want %s", version, got, want)
		}
	}
}

func TestWhatMakesAPlanStale(t *testing.T) {
	assumed := func(alter func(*ekstypes.Nodegroup), nodes ...*corev1.Node) map[string]string {
		ng := managed("web")
		alter(&ng)
		return nodegroup.Resolve(&nodegroup.Inventory{Nodegroups: []ekstypes.Nodegroup{ng}}, nodes)[0].Assumed()
	}
	taint := func(key string) []ekstypes.Taint { return []ekstypes.Taint{{Key: &key, Effect: "NO_SCHEDULE"}} }
	before := assumed(func(*ekstypes.Nodegroup) {}, node("n", "i-1", "eks.amazonaws.com/nodegroup=web", "extra=label"))
	for want, alter := range map[string]func(*ekstypes.Nodegroup){
		"": func(g *ekstypes.Nodegroup) {
			g.ScalingConfig.DesiredSize, g.Taints = aws.Int32(4), taint(nodegroup.StandbyTaintKey)
			slices.Reverse(g.Subnets)
		},
		"launchTemplate":        func(g *ekstypes.Nodegroup) { g.LaunchTemplate.Id = aws.String("lt-2") },
		"launchTemplateVersion": func(g *ekstypes.Nodegroup) { g.LaunchTemplate.Version = aws.String("2") },
		"release":               func(g *ekstypes.Nodegroup) { g.ReleaseVersion = aws.String("1.32.1-20250202") },
		"instanceTypes":         func(g *ekstypes.Nodegroup) { g.InstanceTypes = []string{"c5.large"} },
		"capacityType":          func(g *ekstypes.Nodegroup) { g.CapacityType = "SPOT" },
		"subnets":               func(g *ekstypes.Nodegroup) { g.Subnets = g.Subnets[:1] },
		"labels":                func(g *ekstypes.Nodegroup) { g.Labels = map[string]string{"a": "b"} },
		"taints":                func(g *ekstypes.Nodegroup) { g.Taints = taint("db") },
		"minSize":               func(g *ekstypes.Nodegroup) { g.ScalingConfig.MinSize = aws.Int32(0) },
		"maxSize":               func(g *ekstypes.Nodegroup) { g.ScalingConfig.MaxSize = aws.Int32(9) },
	} {
		changed := assumed(alter)
		maps.DeleteFunc(changed, func(key, value string) bool { return before[key] == value })
		if got := strings.Join(slices.Sorted(maps.Keys(changed)), " "); got != want {
			t.Errorf("changed %q, want %q", got, want)
		}
	}
	if value, has := assumed(func(g *ekstypes.Nodegroup) { g.InstanceTypes = nil })["instanceTypes"]; has {
		t.Errorf("assumed the instance types %q of a template that was not read", value)
	}
}

func TestNodeLabelsHoldForFutureNodesToo(t *testing.T) {
	inv := &nodegroup.Inventory{Nodegroups: []ekstypes.Nodegroup{managed("web")}, AutoScalingGroups: []asgtypes.AutoScalingGroup{asg("eks-web", "i-1 i-2")}}
	shared := []string{"team=a", corev1.LabelInstanceTypeStable + "=m5.large", corev1.LabelTopologyZone + "=eu-west-1a"}
	labels := nodegroup.Resolve(inv, []*corev1.Node{node("a", "i-1", append(shared, "only=one")...), node("b", "i-2", shared...)})[0].NodeLabels
	want := pairs([]string{"team=a", "kubernetes.io/arch=amd64", "kubernetes.io/os=linux", "eks.amazonaws.com/nodegroup=web",
		"eks.amazonaws.com/capacityType=ON_DEMAND", "eks.amazonaws.com/sourceLaunchTemplateId=lt-1"})
	if !maps.Equal(labels, want) {
		t.Errorf("got %v, want %v", labels, want)
	}
}

func TestOwner(t *testing.T) {
	for tags, want := range map[string]string{
		"alpha.eksctl.io/nodegroup-name=a aws:cloudformation:stack-name=s": "eksctl",
		"aws:cloudformation:stack-name=s":                                  "CloudFormation",
		"ManagedBy=Terraform":                                              "Terraform",
		"team=terraformers":                                                "",
	} {
		inv := &nodegroup.Inventory{AutoScalingGroups: []asgtypes.AutoScalingGroup{asg("own", "", strings.Fields(tags)...)}}
		if got := nodegroup.Resolve(inv, nil)[0].Owner; got != want {
			t.Errorf("%s: got %q, want %q", tags, got, want)
		}
	}
}
