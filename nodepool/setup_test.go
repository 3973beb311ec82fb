package nodepool_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/nodepool"
)

// site is a healthy cluster with one group, which a test alters before converting it.
type site struct {
	nodepool.Input
	inv      nodegroup.Inventory
	nodes    []*corev1.Node
	ng       *ekstypes.Nodegroup
	asg      *asgtypes.AutoScalingGroup
	template *ec2types.ResponseLaunchTemplateData
}

func newSite() *site {
	s := &site{template: &ec2types.ResponseLaunchTemplateData{MetadataOptions: &ec2types.LaunchTemplateInstanceMetadataOptions{
		HttpTokens: "required", HttpPutResponseHopLimit: aws.Int32(2),
	}}}
	s.inv = nodegroup.Inventory{
		Cluster: &ekstypes.Cluster{Name: aws.String("prod"), Version: aws.String("1.32"),
			ResourcesVpcConfig: &ekstypes.VpcConfigResponse{ClusterSecurityGroupId: aws.String("sg-cluster")}},
		Subnets: []ec2types.Subnet{
			{SubnetId: aws.String("subnet-a"), AvailabilityZone: aws.String("eu-west-1a")},
			{SubnetId: aws.String("subnet-b"), AvailabilityZone: aws.String("eu-west-1b")},
			{SubnetId: aws.String("subnet-a2"), AvailabilityZone: aws.String("eu-west-1a")},
		},
		InstanceTypes: []ec2types.InstanceTypeInfo{
			typeInfo("m5.large", 2, 8), typeInfo("m5.xlarge", 4, 16), typeInfo("m5.4xlarge", 16, 64), typeInfo("m6g.large", 2, 8), typeInfo("g5.xlarge", 4, 16),
		},
		LaunchTemplateVersions: []ec2types.LaunchTemplateVersion{
			{LaunchTemplateId: aws.String("lt-1"), VersionNumber: aws.Int64(1), LaunchTemplateData: s.template},
		},
		Images: []ec2types.Image{{ImageId: aws.String("ami-custom"), Architecture: "x86_64", RootDeviceName: aws.String("/dev/xvda"),
			BlockDeviceMappings: []ec2types.BlockDeviceMapping{{DeviceName: aws.String("/dev/xvda"), Ebs: &ec2types.EbsBlockDevice{VolumeSize: aws.Int32(30)}}}}},
	}
	return s
}

func managed() *site {
	s := newSite()
	s.inv.Nodegroups = []ekstypes.Nodegroup{{
		NodegroupName: aws.String("web"), ClusterName: aws.String("prod"), Version: aws.String("1.32"),
		AmiType: "AL2023_x86_64_STANDARD", ReleaseVersion: aws.String("1.32.3-20250501"), CapacityType: "ON_DEMAND",
		InstanceTypes: []string{"m5.large"}, Subnets: []string{"subnet-b", "subnet-a"},
		NodeRole:       aws.String("arn:aws:iam::111122223333:role/teams/node"),
		ScalingConfig:  &ekstypes.NodegroupScalingConfig{MinSize: aws.Int32(0), MaxSize: aws.Int32(10), DesiredSize: aws.Int32(2)},
		LaunchTemplate: &ekstypes.LaunchTemplateSpecification{Id: aws.String("lt-1"), Version: aws.String("1")},
	}}
	s.ng = &s.inv.Nodegroups[0]
	return s
}

const joinScript = `apiVersion: node.eks.aws/v1alpha1
kind: NodeConfig
spec:
  cluster: {name: prod, apiServerEndpoint: "https://prod.example", certificateAuthority: Y2E=, cidr: 172.20.0.0/16}
`

func selfManaged() *site {
	s := newSite()
	s.template.ImageId, s.template.InstanceType, s.template.SecurityGroupIds = aws.String("ami-custom"), "m5.large", []string{"sg-node"}
	s.template.IamInstanceProfile = &ec2types.LaunchTemplateIamInstanceProfileSpecification{Arn: aws.String("arn:aws:iam::111122223333:instance-profile/nodes")}
	s.template.UserData = aws.String(base64.StdEncoding.EncodeToString([]byte(joinScript)))
	s.inv.AutoScalingGroups = []asgtypes.AutoScalingGroup{{
		AutoScalingGroupName: aws.String("web"), MinSize: aws.Int32(0), MaxSize: aws.Int32(10), DesiredCapacity: aws.Int32(4),
		VPCZoneIdentifier: aws.String("subnet-a,subnet-b"),
		LaunchTemplate:    &asgtypes.LaunchTemplateSpecification{LaunchTemplateId: aws.String("lt-1"), Version: aws.String("$Latest")},
	}}
	s.asg = &s.inv.AutoScalingGroups[0]
	s.tag("kubernetes.io/cluster/prod", "owned")
	return s
}

func typeInfo(name string, cpus int32, memoryGiB int64) ec2types.InstanceTypeInfo {
	return ec2types.InstanceTypeInfo{InstanceType: ec2types.InstanceType(name),
		VCpuInfo: &ec2types.VCpuInfo{DefaultVCpus: &cpus}, MemoryInfo: &ec2types.MemoryInfo{SizeInMiB: aws.Int64(memoryGiB << 10)}}
}

func (s *site) tag(key, value string) {
	s.asg.Tags = append(s.asg.Tags, asgtypes.TagDescription{Key: &key, Value: &value, PropagateAtLaunch: aws.Bool(true)})
}

func (s *site) mix(base, percent int32, overrides ...asgtypes.LaunchTemplateOverrides) {
	s.asg.MixedInstancesPolicy = &asgtypes.MixedInstancesPolicy{
		LaunchTemplate:        &asgtypes.LaunchTemplate{LaunchTemplateSpecification: s.asg.LaunchTemplate, Overrides: overrides},
		InstancesDistribution: &asgtypes.InstancesDistribution{OnDemandBaseCapacity: &base, OnDemandPercentageAboveBaseCapacity: &percent},
	}
	s.asg.LaunchTemplate = nil
}

func (s *site) addNode(instanceType string, maxPods int64) *corev1.Node {
	id := fmt.Sprintf("i-%d", len(s.nodes))
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: id, Labels: map[string]string{corev1.LabelInstanceTypeStable: instanceType}},
		Spec:       corev1.NodeSpec{ProviderID: "aws:///eu-west-1a/" + id},
		Status:     corev1.NodeStatus{Capacity: corev1.ResourceList{corev1.ResourcePods: *resource.NewQuantity(maxPods, resource.DecimalSI)}},
	}
	if s.asg != nil {
		s.asg.Instances = append(s.asg.Instances, asgtypes.Instance{InstanceId: &id})
	} else {
		node.Labels["eks.amazonaws.com/nodegroup"] = *s.ng.NodegroupName
	}
	s.nodes = append(s.nodes, node)
	return node
}

// addDaemonSet turns on each of the given environment variables.
func (s *site) addDaemonSet(name, image string, switches ...string) {
	container := corev1.Container{Name: name, Image: image}
	for _, variable := range switches {
		container.Env = append(container.Env, corev1.EnvVar{Name: variable, Value: "true"})
	}
	ds := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Name: name}}
	ds.Spec.Template.Spec.Containers = []corev1.Container{container}
	s.DaemonSets = append(s.DaemonSets, ds)
}

func (s *site) addVolume(device string, ebs ec2types.LaunchTemplateEbsBlockDevice) {
	s.template.BlockDeviceMappings = append(s.template.BlockDeviceMappings, ec2types.LaunchTemplateBlockDeviceMapping{DeviceName: &device, Ebs: &ebs})
}

// addTwin adds a copy of the managed group under another name.
func (s *site) addTwin(name string) *ekstypes.Nodegroup {
	twin := *s.ng
	twin.NodegroupName = &name
	s.inv.Nodegroups = append(s.inv.Nodegroups, twin)
	s.ng = &s.inv.Nodegroups[0]
	return &s.inv.Nodegroups[len(s.inv.Nodegroups)-1]
}

func (s *site) override(o nodepool.Override) { s.Overrides = map[string]nodepool.Override{"web": o} }

func (s *site) convert() nodepool.Output {
	in := s.Input
	in.Inventory, in.Groups = &s.inv, nodegroup.Resolve(&s.inv, s.nodes)
	return nodepool.Convert(in)
}

func raised(out nodepool.Output) []string {
	var codes []string
	for _, ledger := range out.Ledgers {
		for _, entry := range ledger {
			if entry.Code != "" {
				codes = append(codes, entry.Code)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(codes)))
}

// valueAt returns part of a pool as compact JSON without quotes, or "" if it
// is absent. Paths start at the pool's or the class's spec, or name a requirement.
func valueAt(t testing.TB, pool nodepool.Pool, place string) string {
	t.Helper()
	root, rest, _ := strings.Cut(place, ".")
	if root == "requires" {
		var found []string
		for _, r := range pool.NodePool.Spec.Template.Spec.Requirements {
			if strings.HasSuffix(r.Key, "/"+rest) {
				found = append(found, strings.TrimSpace(fmt.Sprint(r.Operator, " ", strings.Join(r.Values, ","))))
			}
		}
		return strings.Join(found, "; ")
	}
	manifest, err := nodepool.Manifest(map[string]any{"pool": pool.NodePool, "class": pool.NodeClass}[root])
	if err != nil {
		t.Fatal(err)
	}
	value := manifest["spec"]
	for key := range strings.SplitSeq(rest, ".") {
		fields, _ := value.(map[string]any)
		if value = fields[key]; value == nil {
			return ""
		}
	}
	text, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), `"`, "")
}
