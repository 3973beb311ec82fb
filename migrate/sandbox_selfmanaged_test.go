package migrate_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/google/go-cmp/cmp"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/fixtures/watcher"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
)

var mixedTypes = []string{"m5.large", "m6i.large"}

func selfManaged() (*snapshot.Snapshot, error) {
	c := fixtures.NewCluster("mixed")
	c.AddSystemGroup()
	labels := map[string]string{"team": "data"}
	c.AddGroup(fixtures.Group{
		Name: "workers", SelfManaged: true, Nodes: 4, Min: 2, InstanceTypes: mixedTypes, Zones: []string{"us-east-1a", "us-east-1b"}, DiskGiB: 80,
		Distribution: &asgtypes.InstancesDistribution{OnDemandBaseCapacity: aws.Int32(2), OnDemandPercentageAboveBaseCapacity: aws.Int32(0)},
		Labels:       labels, Taints: []corev1.Taint{{Key: "dedicated", Value: "data", Effect: corev1.TaintEffectNoSchedule}},
		Template: &ec2types.ResponseLaunchTemplateData{
			SecurityGroupIds: []string{*c.AWS.Cluster.ResourcesVpcConfig.ClusterSecurityGroupId, c.AddSecurityGroup("warehouse", nil)},
			MetadataOptions: &ec2types.LaunchTemplateInstanceMetadataOptions{
				HttpEndpoint: "enabled", HttpTokens: "optional", HttpPutResponseHopLimit: aws.Int32(3),
			},
		},
	})
	worker := fixtures.Workload{Name: "etl", Replicas: 4, CPU: "1", NodeSelector: labels, Tolerations: tolerating("dedicated")}
	c.AddStatefulSet(worker, "")
	return c.Snapshot()
}

// machine is what must be the same on the old nodes and the new.
type machine struct {
	Team, Tokens   string
	Taints         []corev1.Taint
	SecurityGroups []string
	DisksGiB       map[string]int32
	Hops           int32
	MaxPods        int64
}

// machineOf reads a node, and the launch template that its instance came from.
func (r *rig) machineOf(node *corev1.Node) machine {
	r.t.Helper()
	if kind := node.Labels[corev1.LabelInstanceTypeStable]; !slices.Contains(mixedTypes, kind) {
		r.t.Errorf("node %s is a %s", node.Name, kind)
	}
	api := ec2.NewFromConfig(r.AWS)
	id := node.Spec.ProviderID[strings.LastIndex(node.Spec.ProviderID, "/")+1:]
	instance := must(api.DescribeInstances(r.t.Context(), &ec2.DescribeInstancesInput{InstanceIds: []string{id}})).Reservations[0].Instances[0]
	tags := lo.SliceToMap(instance.Tags, func(tag ec2types.Tag) (string, string) { return *tag.Key, *tag.Value })
	input := &ec2.DescribeLaunchTemplateVersionsInput{LaunchTemplateId: aws.String(tags["aws:ec2launchtemplate:id"]), Versions: []string{"$Latest"}}
	if node.Labels["karpenter.sh/nodepool"] == "" {
		input.LaunchTemplateId = r.asgs()["workers"].MixedInstancesPolicy.LaunchTemplate.LaunchTemplateSpecification.LaunchTemplateId
	}
	launch := must(api.DescribeLaunchTemplateVersions(r.t.Context(), input)).LaunchTemplateVersions[0].LaunchTemplateData
	groups := launch.SecurityGroupIds
	for _, card := range launch.NetworkInterfaces {
		groups = append(groups, card.Groups...)
	}
	slices.Sort(groups)
	return machine{
		Team: node.Labels["team"], Taints: node.Spec.Taints, SecurityGroups: groups, MaxPods: node.Status.Capacity.Pods().Value(),
		Tokens: string(launch.MetadataOptions.HttpTokens), Hops: *launch.MetadataOptions.HttpPutResponseHopLimit,
		DisksGiB: lo.SliceToMap(launch.BlockDeviceMappings, func(m ec2types.LaunchTemplateBlockDeviceMapping) (string, int32) {
			return *m.DeviceName, *m.Ebs.VolumeSize
		}),
	}
}

func TestASelfManagedMixedGroupMigratesAndRollsBack(t *testing.T) {
	r := newRig(t, selfManaged, "")
	before, zones := r.state(), r.zonesOf("etl")
	old := r.machineOf(r.nodeOf(r.pods("etl")[0]))
	if old.Team != "data" || len(old.Taints) != 1 || len(old.SecurityGroups) != 2 || old.Hops != 3 || old.DisksGiB["/dev/xvda"] != 80 {
		t.Fatalf("the old node is not as the cluster was described: %+v", old)
	}
	r.watched(r.asPlanned(), func() { r.apply(0, "--through", "finalize") })
	r.assertMigrated()
	for _, pod := range r.pods("etl") {
		if diff := cmp.Diff(old, r.machineOf(r.nodeOf(pod))); diff != "" {
			t.Errorf("the node of %s differs from the old ones (-old +new):\n%s", pod.Name, diff)
		}
	}
	if diff := cmp.Diff(zones, r.zonesOf("etl")); diff != "" {
		t.Errorf("the pods changed zones (-old +new):\n%s", diff)
	}
	r.watched(watcher.Options{}, func() { r.rollback() })
	r.assertRestored(before)
}
