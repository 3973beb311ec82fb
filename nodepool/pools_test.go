package nodepool_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	awsapis "github.com/aws/karpenter-provider-aws/pkg/apis"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/karpentermigrate/karpenter-migrate/nodepool"
)

func TestWhichGroupsMerge(t *testing.T) {
	for name, test := range map[string]struct {
		alter  func(twin *ekstypes.Nodegroup)
		merges bool
	}{
		"zone":          {func(g *ekstypes.Nodegroup) { g.Subnets = []string{"subnet-b"} }, true},
		"instance type": {func(g *ekstypes.Nodegroup) { g.InstanceTypes = []string{"m5.xlarge"} }, true},
		"subnet":        {func(g *ekstypes.Nodegroup) { g.Subnets = []string{"subnet-a2"} }, false},
		"capacity type": {func(g *ekstypes.Nodegroup) { g.CapacityType = "SPOT" }, false},
		"architecture": {func(g *ekstypes.Nodegroup) {
			g.AmiType, g.InstanceTypes = "AL2023_ARM_64_STANDARD", []string{"m6g.large"}
		}, false},
		"accelerator": {func(g *ekstypes.Nodegroup) {
			g.AmiType, g.InstanceTypes = "AL2023_x86_64_NVIDIA", []string{"g5.xlarge"}
		}, false},
		"disk size": {func(g *ekstypes.Nodegroup) { g.DiskSize = aws.Int32(200) }, false},
		"label":     {func(g *ekstypes.Nodegroup) { g.Labels = map[string]string{"a": "b"} }, false},
		"tag":       {func(g *ekstypes.Nodegroup) { g.Tags = map[string]string{"a": "b"} }, false},
	} {
		for _, asked := range []bool{false, true} {
			s := managed()
			s.ng.LaunchTemplate, s.ng.Subnets, s.Improve.MergeGroups = nil, []string{"subnet-a"}, asked
			test.alter(s.addTwin("web2"))
			out := s.convert()
			merged := asked && test.merges
			if len(out.Pools) != map[bool]int{true: 1, false: 2}[merged] || slices.Contains(raised(out), "groups-merged") != merged {
				t.Fatalf("differing by %s, merge asked %t: %d pools, %v", name, asked, len(out.Pools), raised(out))
			}
			if merged {
				continue
			}
			a, b := out.Pools[0], out.Pools[1]
			b.NodePool.Spec.Template.Spec.NodeClassRef = a.NodePool.Spec.Template.Spec.NodeClassRef
			if equality.Semantic.DeepEqual(a.NodePool.Spec, b.NodePool.Spec) && equality.Semantic.DeepEqual(a.NodeClass.Spec, b.NodeClass.Spec) {
				t.Errorf("groups that differ by %s give the same manifests", name)
			}
		}
	}
}

func TestMergedPoolHasBothGroups(t *testing.T) {
	s := managed()
	s.ng.Subnets, s.Improve.MergeGroups = []string{"subnet-a"}, true
	twin := s.addTwin("web2")
	twin.Subnets, twin.InstanceTypes = []string{"subnet-b"}, []string{"m5.xlarge"}
	pool := s.convert().Pools[0]
	for place, value := range (want{"requires.zone": "In eu-west-1a,eu-west-1b", "requires.instance-type": "In m5.large,m5.xlarge",
		"pool.limits": "{cpu:60,memory:240Gi}", "class.subnetSelectorTerms": "[{id:subnet-a},{id:subnet-b}]"}) {
		if got := valueAt(t, pool, place); got != value {
			t.Errorf("%s = %q, want %q", place, got, value)
		}
	}
	if !slices.Equal(pool.Groups, []string{"web", "web2"}) || pool.LargestNode.Cpu().Value() != 4 {
		t.Errorf("groups %v, largest node %v", pool.Groups, pool.LargestNode)
	}
	s.SelectedLabels = []string{"eks.amazonaws.com/nodegroup"}
	if pools := s.convert().Pools; len(pools) != 2 {
		t.Errorf("groups that workloads tell apart gave %d pools", len(pools))
	}
}

func TestWidenedTypesAreAlike(t *testing.T) {
	s := managed()
	s.Improve.WidenInstanceTypes = true
	types := strings.Split(strings.TrimPrefix(valueAt(t, s.convert().Pools[0], "requires.instance-type"), "In "), ",")
	for name, wanted := range map[string]bool{"m5.large": true, "m6i.large": true, "m7a.large": true,
		"m4.large": false, "m6g.large": false, "m5d.large": false, "m6i.xlarge": false, "c6i.large": false} {
		if slices.Contains(types, name) != wanted {
			t.Errorf("%s allowed: %t; the pool has %v", name, !wanted, types)
		}
	}
}

func TestNames(t *testing.T) {
	s, long := managed(), strings.Repeat("a", 70)
	s.TakenNames = []string{"default"}
	patterns := map[string]string{"web": "web", "a.b": `a\.b`, "my-apps": "my-apps", "My_Apps": "my-apps-[0-9a-f]{6}", "GPU_Nodes": "gpu-nodes",
		"default": "default-[0-9a-f]{6}", long + "1": "a{56}-[0-9a-f]{6}", long + "2": "a{56}-[0-9a-f]{6}", "___": "pool"}
	for name := range patterns {
		if name != "web" {
			s.addTwin(name)
		}
	}
	seen := map[string]bool{}
	for _, pool := range s.convert().Pools {
		name := pool.NodePool.Name
		if !regexp.MustCompile("^"+patterns[pool.Groups[0]]+"$").MatchString(name) || pool.NodeClass.Name != name {
			t.Errorf("group %s gave pool %s and class %s", pool.Groups[0], name, pool.NodeClass.Name)
		}
		seen[name] = true
	}
	if len(seen) != len(patterns) {
		t.Errorf("%d names for %d groups", len(seen), len(patterns))
	}
}

func TestEveryAMITypeConverts(t *testing.T) {
	for _, amiType := range ekstypes.AMITypes("").Values() {
		s := managed()
		if s.ng.AmiType = amiType; amiType == ekstypes.AMITypesCustom {
			continue
		}
		if strings.HasPrefix(string(amiType), "BOTTLEROCKET") {
			s.ng.ReleaseVersion = aws.String("1.34.0-18d04e52")
		}
		if out := s.convert(); len(out.Pools) != 1 || slices.Contains(raised(out), "ami-not-pinned") != strings.HasPrefix(string(amiType), "WINDOWS") {
			t.Errorf("%s alone: %d pools, %v", amiType, len(out.Pools), raised(out))
		}
		s.generate(ec2types.ResponseLaunchTemplateData{ImageId: aws.String("ami-today")})
		if out := s.convert(); len(out.Pools) != 1 || slices.Contains(raised(out), "ami-not-pinned") {
			t.Errorf("%s with its AMI known: %d pools, %v", amiType, len(out.Pools), raised(out))
		}
	}
}

func TestValidatorRejects(t *testing.T) {
	validator := nodepool.NewValidator(nil)
	for message, spoil := range map[string]func(nodepool.Pool) any{
		"WhenUnderutilized": func(p nodepool.Pool) any {
			p.NodePool.Spec.Disruption.ConsolidationPolicy = "WhenUnderutilized"
			return p.NodePool
		},
		"metadata.name": func(p nodepool.Pool) any { p.NodePool.Name = "Web"; return p.NodePool },
		"duplicate taint": func(p nodepool.Pool) any {
			p.NodePool.Spec.Template.Spec.Taints = slices.Repeat([]corev1.Taint{{Key: "a", Effect: "NoSchedule"}}, 2)
			return p.NodePool
		},
		"exactly one of": func(p nodepool.Pool) any {
			p.NodeClass.Spec.InstanceProfile, p.NodeClass.Spec.UserData = aws.String("both"), aws.String("hunter2")
			return p.NodeClass
		},
	} {
		err := validator.Validate(spoil(managed().convert().Pools[0]))
		if err == nil || !strings.Contains(err.Error(), message) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("want an error with %q and no user data, got %v", message, err)
		}
	}
}

func TestClustersOwnCRDDecides(t *testing.T) {
	s := managed()
	s.template.Monitoring = &ec2types.LaunchTemplatesMonitoring{Enabled: aws.Bool(true)}
	crd := awsapis.CRDs[0].DeepCopy()
	delete(crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"].Properties, "detailedMonitoring")
	s.CRDs = []*apiextensionsv1.CustomResourceDefinition{crd}
	out := s.convert()
	if len(out.Pools) != 0 || !strings.Contains(fmt.Sprint(out.Ledgers), "unknown field spec.detailedMonitoring") {
		t.Errorf("got %d pools and %v", len(out.Pools), out.Ledgers)
	}
	if s.template.Monitoring = nil; len(s.convert().Pools) != 1 {
		t.Error("a group without the field did not convert")
	}
}

func BenchmarkConvert300Groups(b *testing.B) {
	s := managed()
	for i := range 299 {
		s.addTwin(fmt.Sprint("group-", i))
	}
	for b.Loop() {
		if pools := s.convert().Pools; len(pools) != 300 {
			b.Fatalf("got %d pools", len(pools))
		}
	}
}
