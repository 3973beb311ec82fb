package plan_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/config"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
)

// These field cases are about the nodes: how the new ones differ, and what removing the old ones breaks.

const fieldGroup = "NodeGroup/apps"

func setCNI(c *fixtures.Cluster, name string) {
	for _, set := range c.Kubernetes.DaemonSets {
		if set.Name == "aws-node" {
			set.Spec.Template.Spec.Containers[0].Env = []corev1.EnvVar{{Name: name, Value: "true"}}
		}
	}
}

func (p fieldPlan) class() awsv1.EC2NodeClassSpec { return p.objects(plan.Finalize).NodeClass.Spec }

func (p fieldPlan) pool() karpv1.NodePoolSpec { return p.objects(plan.Finalize).NodePool.Spec }

func (p fieldPlan) wantMaxPods(pods int32) {
	p.t.Helper()
	kubelet := p.class().Kubelet
	p.want(kubelet != nil && aws.ToInt32(kubelet.MaxPods) == pods, "want maxPods %d, got %+v", pods, kubelet)
}

func TestFieldDeletingAGroupCutsOffNodesThatShareItsRole(t *testing.T) {
	c := fieldCluster(fixtures.Group{Role: "apps"})
	c.AWS.Cluster.AccessConfig.AuthenticationMode, c.AWS.AccessEntries = ekstypes.AuthenticationModeConfigMap, nil
	planField(t, c, config.Config{}).raises("role-leaves-aws-auth", finding.ClusterSubject)
}

func TestFieldTerraformCannotRestoreAGroupsSize(t *testing.T) {
	c := fieldCluster(fixtures.Group{})
	for i := range c.AWS.Nodegroups {
		c.AWS.Nodegroups[i].Tags = map[string]string{"terraform-aws-modules": "eks"}
	}
	planField(t, c, config.Config{}).raises("group-owned-by-code", finding.ClusterSubject)
}

func TestFieldPodsLoseTheirAWSCredentials(t *testing.T) {
	c := fieldCluster(fixtures.Group{Template: &ec2types.ResponseLaunchTemplateData{
		MetadataOptions: &ec2types.LaunchTemplateInstanceMetadataOptions{HttpPutResponseHopLimit: aws.Int32(2)},
	}})
	p := planField(t, c, config.Config{})
	options := p.class().MetadataOptions
	p.want(options != nil && aws.ToInt64(options.HTTPPutResponseHopLimit) == 2, "pods could not reach instance metadata: %+v", options)
}

func TestFieldMaxPodsFallsWithPrefixDelegation(t *testing.T) {
	c := fieldCluster(fixtures.Group{MaxPods: 110})
	setCNI(c, "ENABLE_PREFIX_DELEGATION")
	planField(t, c, config.Config{}).wantMaxPods(110)
}

func TestFieldPodsGetNoAddressWithCustomNetworking(t *testing.T) {
	c := fieldCluster(fixtures.Group{MaxPods: 20})
	setCNI(c, "AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG")
	planField(t, c, config.Config{}).wantMaxPods(20)
}

func TestFieldDisksShrink(t *testing.T) {
	p := planField(t, fieldCluster(fixtures.Group{AMIType: ekstypes.AMITypesBottlerocketX8664, DiskGiB: 200}), config.Config{})
	sizes := map[string]string{}
	for _, disk := range p.class().BlockDeviceMappings {
		sizes[aws.ToString(disk.DeviceName)] = disk.EBS.VolumeSize.String()
	}
	p.want(sizes["/dev/xvdb"] == "200Gi" && sizes["/dev/xvda"] != "", "want both of Bottlerocket's volumes, got %v", sizes)
}

func TestFieldInstancesDieOnAKeyThatKarpenterCannotUse(t *testing.T) {
	const key = "arn:aws:kms:us-east-1:111122223333:key/disks"
	inTemplate := fieldCluster(fixtures.Group{Template: &ec2types.ResponseLaunchTemplateData{
		BlockDeviceMappings: []ec2types.LaunchTemplateBlockDeviceMapping{{
			DeviceName: aws.String("/dev/xvda"),
			Ebs:        &ec2types.LaunchTemplateEbsBlockDevice{VolumeSize: aws.Int32(50), Encrypted: aws.Bool(true), KmsKeyId: aws.String(key)},
		}},
	}})
	accountDefault := fieldCluster(fixtures.Group{})
	accountDefault.AWS.DefaultEBSKey = key
	for _, c := range []*fixtures.Cluster{inTemplate, accountDefault} {
		planField(t, c, config.Config{}).raises("kms-key-access", fieldGroup)
	}
}

func TestFieldInstancesBootButNeverJoin(t *testing.T) {
	c := fieldCluster(fixtures.Group{Role: "apps-node"})
	c.AddDeployment(fixtures.Workload{Name: "web", Replicas: 3})
	p := planField(t, c, config.Config{})
	p.want(p.class().Role == "apps-node", "the new nodes get the role %q", p.class().Role)
	probes, phase := p.steps(plan.ProbePools)
	p.want(phase == plan.Coexist && slices.Contains(probes[0].Pools, "apps"), "no node is tried before pods move")
}

func TestFieldCopiedBootstrapFlagsBreakRegistration(t *testing.T) {
	p := planField(t, fieldCluster(fixtures.Group{
		SelfManaged: true, AMIType: ekstypes.AMITypesAl2X8664, Version: "1.32",
		UserData: "#!/bin/bash\n/etc/eks/bootstrap.sh field --kubelet-extra-args '--register-with-taints=team=a:NoSchedule'\n",
	}), config.Config{})
	taints, userData := p.pool().Template.Spec.Taints, aws.ToString(p.class().UserData)
	p.want(slices.Contains(taints, corev1.Taint{Key: "team", Value: "a", Effect: corev1.TaintEffectNoSchedule}), "the pool's taints are %v", taints)
	p.want(!strings.Contains(userData, "register-with-taints"), "the flag would replace Karpenter's own:\n%s", userData)
}

func TestFieldSecurityGroupDiscoveryBreaksLoadBalancers(t *testing.T) {
	c := fixtures.NewCluster("field")
	tags := map[string]string{"karpenter.sh/discovery": "field", "kubernetes.io/cluster/field": "owned"}
	attached := c.AddSecurityGroup("nodes", tags)
	c.AddSecurityGroup("tagged-alike", tags)
	c.AddGroup(fixtures.Group{Name: "apps", Nodes: 1, Template: &ec2types.ResponseLaunchTemplateData{SecurityGroupIds: []string{attached}}})
	p := planField(t, c, config.Config{})
	terms := p.class().SecurityGroupSelectorTerms
	p.want(len(terms) == 1 && terms[0].ID == attached && len(terms[0].Tags) == 0, "want only %s, by id, got %+v", attached, terms)
}

func TestFieldNewNodesGetNoTraffic(t *testing.T) {
	c := fieldCluster(fixtures.Group{SelfManaged: true})
	c.ASG("apps").TargetGroupARNs = []string{"arn:aws:elasticloadbalancing:us-east-1:111122223333:targetgroup/web/1"}
	planField(t, c, config.Config{}).blocks("asg-load-balancer", fieldGroup)
}

func TestFieldAnAgentsTaintCausesDuplicateNodes(t *testing.T) {
	cilium := corev1.Taint{Key: "node.cilium.io/agent-not-ready", Value: "true", Effect: corev1.TaintEffectNoExecute}
	c := fieldCluster(fixtures.Group{Taints: []corev1.Taint{cilium}})
	c.AddDaemonSet(fixtures.Workload{
		Namespace: "kube-system", Name: "cilium", Image: "images.example.com/cilium/cilium:v1.18",
		Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
	})
	p := planField(t, c, config.Config{})
	node := p.pool().Template.Spec
	p.want(slices.Contains(node.StartupTaints, cilium) && len(node.Taints) == 0, "startup taints %v, lasting taints %v", node.StartupTaints, node.Taints)
}

func TestFieldAWarmMinimumVanishesAndNodesGetSmall(t *testing.T) {
	p := planField(t, fieldCluster(fixtures.Group{Nodes: 9, Min: 9, Max: 10, InstanceTypes: []string{"m6i.large"}}), config.Config{})
	p.raises("minimum-size", fieldGroup)
	cpus := p.pool().Limits[corev1.ResourceCPU]
	p.want(cpus.Value() == 20, "ten 2-CPU nodes became a limit of %s", &cpus)
	p.want(slices.ContainsFunc(p.pool().Template.Spec.Requirements, func(r karpv1.NodeSelectorRequirementWithMinValues) bool {
		return r.Key == corev1.LabelInstanceTypeStable && slices.Equal(r.Values, []string{"m6i.large"})
	}), "the instance type is not kept")
}

func TestFieldANewAMIReplacesTheFleet(t *testing.T) {
	p := planField(t, fieldCluster(fixtures.Group{}), config.Config{})
	terms := p.class().AMISelectorTerms
	p.want(len(terms) == 1 && (terms[0].ID != "" || terms[0].Alias == "al2023@v20251120"), "the AMI is not pinned: %+v", terms)
	p.want(len(p.pool().Disruption.Budgets) > 0, "the disruption budget is left implicit")
}

func TestFieldNodesExpireTogether(t *testing.T) {
	p := planField(t, fieldCluster(fixtures.Group{}), config.Config{})
	for _, phase := range []string{plan.Coexist, plan.Cutover, plan.Finalize} {
		manifest, err := plan.Object{NodePool: p.objects(phase).NodePool}.MarshalJSON()
		p.want(err == nil && strings.Contains(string(manifest), `"expireAfter":"Never"`), "after %s: %s %v", phase, manifest, err)
	}
}

func TestFieldEveryZoneNeedsAGroupOfItsOwn(t *testing.T) {
	c := fieldCluster(fixtures.Group{Name: "apps-a", Zones: []string{"us-east-1a"}})
	c.AddGroup(fixtures.Group{Name: "apps-b", Nodes: 3, Zones: []string{"us-east-1b"}})
	p := planField(t, c, config.Config{Improve: config.Improve{MergeGroups: true}})
	a, b := p.group("apps-a").Pools, p.group("apps-b").Pools
	p.want(len(a) == 1 && slices.Equal(a, b), "the groups become %v and %v", a, b)
}
