package nodepool_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/nodepool"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
)

func samples(t *testing.T, folder string, test func(t *testing.T, name string, inv *nodegroup.Inventory)) {
	dir := os.Getenv("SAMPLES_DIR")
	if dir == "" {
		t.Skip("SAMPLES_DIR is not set")
	}
	files, err := filepath.Glob(filepath.Join(dir, folder, "*.json"))
	if err != nil || len(files) == 0 {
		t.Fatalf("no samples in %s: %v", folder, err)
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			loaded, err := snapshot.Load([]string{file}, nil, nil)
			if err != nil {
				t.Fatal(err)
			}
			test(t, filepath.Base(file), &loaded.AWS)
		})
	}
}

func TestNodegroupSamplesConvertAlone(t *testing.T) {
	samples(t, "nodegroup", func(t *testing.T, _ string, inv *nodegroup.Inventory) {
		s, ng := &site{inv: *inv}, inv.Nodegroups[0]
		out := s.convert()
		checkOutput(t, nodegroup.Resolve(inv, nil), out)
		if len(out.Pools) != 1 {
			t.Fatalf("got %d pools and %v", len(out.Pools), raised(out))
		}
		pool, class := out.Pools[0].NodePool.Spec, out.Pools[0].NodeClass.Spec
		_, date, _ := strings.Cut(*ng.ReleaseVersion, "-")
		if class.AMISelectorTerms[0].Alias != "al2@v"+date || class.BlockDeviceMappings[0].EBS.VolumeSize.Value() != int64(*ng.DiskSize)<<30 ||
			*class.MetadataOptions.HTTPPutResponseHopLimit != 2 || !maps.Equal(class.Tags, ng.Tags) {
			t.Errorf("the class differs from the group: %+v", class)
		}
		if cpu := pool.Limits[corev1.ResourceCPU]; cpu.Value() != 2*int64(*ng.ScalingConfig.MaxSize) ||
			!maps.Equal(pool.Template.Labels, ng.Labels) || len(pool.Template.Spec.Taints) != len(ng.Taints) {
			t.Errorf("the pool differs from the group: %+v", pool)
		}
	})
}

func TestASGSamplesAskForTheirTemplateThenConvert(t *testing.T) {
	samples(t, "asg", func(t *testing.T, _ string, inv *nodegroup.Inventory) {
		s, g := &site{inv: *inv}, nodegroup.Resolve(inv, nil)[0]
		out := s.convert()
		if len(out.Pools) != 0 || !slices.Contains(raised(out), "launch-template-missing") || !strings.Contains(fmt.Sprint(out.Ledgers), g.Launch.ID) {
			t.Errorf("alone: %d pools, %+v", len(out.Pools), out.Ledgers)
		}
		number, err := strconv.ParseInt(g.Launch.Version, 10, 64)
		if err != nil {
			t.Fatal(err)
		}
		s.inv.LaunchTemplateVersions = []ec2types.LaunchTemplateVersion{{LaunchTemplateId: &g.Launch.ID, VersionNumber: &number, LaunchTemplateData: selfManaged().template}}
		out = s.convert()
		checkOutput(t, []*nodegroup.Group{g}, out)
		if len(out.Pools) != max(len(g.CapacityTypes), 1) || valueAt(t, out.Pools[0], "requires.zone") != "In "+strings.Join(g.Zones, ",") {
			t.Errorf("with a template: %d pools, %+v", len(out.Pools), out.Ledgers)
		}
	})
}

func TestEveryVersionOfTheTemplateSamples(t *testing.T) {
	samples(t, "launch-template", func(t *testing.T, name string, inv *nodegroup.Inventory) {
		for _, v := range inv.LaunchTemplateVersions {
			s, data := managed(), v.LaunchTemplateData
			s.inv.LaunchTemplateVersions, s.ng.InstanceTypes = inv.LaunchTemplateVersions, nil
			s.ng.LaunchTemplate = &ekstypes.LaunchTemplateSpecification{Id: v.LaunchTemplateId, Version: aws.String(fmt.Sprint(*v.VersionNumber))}
			s.ami("CUSTOM", *data.ImageId)
			if codes := raised(s.convert()); !slices.Contains(codes, "ami-family-unknown") {
				t.Errorf("version %d has no user data, and raised %v", *v.VersionNumber, codes)
			}
			s.override(nodepool.Override{AMIFamily: "AL2"})
			out := s.convert()
			checkOutput(t, nodegroup.Resolve(&s.inv, nil), out)
			if name == "custodian-block-devices.json" {
				if !slices.Contains(raised(out), "volume-invalid") {
					t.Errorf("a negative volume size raised %v", raised(out))
				}
				continue
			}
			if len(out.Pools) != 1 || valueAt(t, out.Pools[0], "requires.instance-type") != "In "+string(data.InstanceType) ||
				valueAt(t, out.Pools[0], "class.amiSelectorTerms") != "[{id:"+*data.ImageId+"}]" {
				t.Errorf("version %d: %+v", *v.VersionNumber, out.Ledgers)
			}
		}
	})
}
