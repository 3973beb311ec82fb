package nodepool

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"github.com/aws/karpenter-provider-aws/pkg/providers/instancetype"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/nodepool/internal/rules"
)

// instanceAttributes returns the group's attribute-based selection, if it has one, and where it is set.
func (c *conversion) instanceAttributes() (*ec2types.InstanceRequirements, string) {
	const setting = "asg.MixedInstancesPolicy.LaunchTemplate.Overrides.InstanceRequirements"
	var found *ec2types.InstanceRequirements
	for _, override := range c.overrides() {
		switch {
		case override.InstanceRequirements == nil:
		case found != nil:
			c.dropped(setting, rules.Describe(override.InstanceRequirements), "setting-lost",
				"The group has several sets of instance attributes, and a NodePool can hold one: only the first is converted.")
		default:
			// The two services declare the same fields under the same names.
			text, err := json.Marshal(override.InstanceRequirements)
			if found = new(ec2types.InstanceRequirements); err != nil || json.Unmarshal(text, found) != nil {
				c.fail(nodegroup.Entry{Setting: setting, Fate: nodegroup.Unknown, Code: "group-invalid",
					Note: "The instance attributes cannot be read."})
			}
		}
	}
	if found == nil && len(c.group.InstanceTypes) == 0 {
		return c.group.Launch.Data.InstanceRequirements, "launchTemplate.InstanceRequirements"
	}
	return found, setting
}

func (c *conversion) convertAttributes(want *ec2types.InstanceRequirements, setting string) {
	c.attributes = want
	c.requireRanges(want)
	switch want.LocalStorage {
	case ec2types.LocalStorageRequired:
		c.require(awsv1.LabelInstanceLocalNVME, corev1.NodeSelectorOpExists)
	case ec2types.LocalStorageExcluded:
		c.require(awsv1.LabelInstanceLocalNVME, corev1.NodeSelectorOpDoesNotExist)
	}
	if makers := manufacturers(want.CpuManufacturers); len(makers) > 0 {
		c.require(awsv1.LabelInstanceCPUManufacturer, corev1.NodeSelectorOpIn, makers...)
	}
	if aws.ToBool(want.RequireEncryptionInTransit) {
		c.require(awsv1.LabelInstanceEncryptionInTransitSupported, corev1.NodeSelectorOpIn, "true")
	}
	// Auto Scaling leaves out burstable and bare-metal types unless asked for them.
	if operator, restricted := inclusion(string(want.BurstablePerformance)); restricted {
		c.require(awsv1.LabelInstanceCategory, operator, "t")
	}
	if operator, restricted := inclusion(string(want.BareMetal)); restricted {
		var sizes []string
		for _, name := range typesMatching([]string{"*.metal*"}) {
			sizes = append(sizes, name[strings.Index(name, ".")+1:])
		}
		c.require(awsv1.LabelInstanceSize, operator, sizes...)
	}
	c.requireAccelerators(want)
	c.requireNames(corev1.NodeSelectorOpIn, want.AllowedInstanceTypes, setting)
	c.requireNames(corev1.NodeSelectorOpNotIn, want.ExcludedInstanceTypes, setting)
	c.converted(setting, rules.Describe(want), requirementsField, "")
	c.record(rules.InstanceRequirements.Unconverted(setting, want)...)
}

func (c *conversion) requireRanges(want *ec2types.InstanceRequirements) {
	if r := want.VCpuCount; r != nil {
		c.requireRange(awsv1.LabelInstanceCPU, r.Min, r.Max)
	}
	if r := want.MemoryMiB; r != nil {
		c.requireRange(awsv1.LabelInstanceMemory, r.Min, r.Max)
	}
	if r := want.BaselineEbsBandwidthMbps; r != nil {
		c.requireRange(awsv1.LabelInstanceEBSBandwidth, r.Min, r.Max)
	}
	if r := want.NetworkBandwidthGbps; r != nil {
		c.requireRange(awsv1.LabelInstanceNetworkBandwidth, scaled(r.Min, 1000), scaled(r.Max, 1000))
	}
	if r := want.TotalLocalStorageGB; r != nil {
		c.requireRange(awsv1.LabelInstanceLocalNVME, scaled(r.Min, 1), scaled(r.Max, 1))
	}
}

// manufacturers spells EC2's names as Karpenter's labels do.
func manufacturers[Name ~string](names []Name) []string {
	var spelled []string
	for _, name := range names {
		spelled = append(spelled, strings.Replace(string(name), "amazon-web-services", "aws", 1))
	}
	return spelled
}

func inclusion(choice string) (operator corev1.NodeSelectorOperator, restricted bool) {
	if choice == "required" {
		return corev1.NodeSelectorOpIn, true
	}
	return corev1.NodeSelectorOpNotIn, choice != "included"
}

func scaled(value *float64, by float64) *int32 {
	if value == nil {
		return nil
	}
	return aws.Int32(int32(*value * by))
}

// requireRange uses Gt and Lt, which every Karpenter 1.x has.
func (c *conversion) requireRange(key string, least, most *int32) {
	if aws.ToInt32(least) > 0 {
		c.require(key, corev1.NodeSelectorOpGt, fmt.Sprint(*least-1))
	}
	if most != nil {
		c.require(key, corev1.NodeSelectorOpLt, fmt.Sprint(int64(*most)+1))
	}
}

// Karpenter labels GPUs and other accelerators apart, where EC2 counts them together.
func (c *conversion) requireAccelerators(want *ec2types.InstanceRequirements) {
	count := cmp.Or(want.AcceleratorCount, &ec2types.AcceleratorCount{})
	if count.Max != nil && *count.Max == 0 {
		c.require(awsv1.LabelInstanceGPUCount, corev1.NodeSelectorOpDoesNotExist)
		c.require(awsv1.LabelInstanceAcceleratorCount, corev1.NodeSelectorOpDoesNotExist)
		return
	}
	if aws.ToInt32(count.Min) == 0 && len(want.AcceleratorTypes)+len(want.AcceleratorManufacturers)+len(want.AcceleratorNames) == 0 {
		return
	}
	label := "karpenter.k8s.aws/instance-gpu-"
	if slices.Equal(want.AcceleratorTypes, []ec2types.AcceleratorType{"inference"}) ||
		slices.Equal(want.AcceleratorManufacturers, []ec2types.AcceleratorManufacturer{"amazon-web-services"}) {
		label = "karpenter.k8s.aws/instance-accelerator-"
	}
	c.requireRange(label+"count", aws.Int32(max(aws.ToInt32(count.Min), 1)), count.Max)
	var names []string
	for _, name := range want.AcceleratorNames {
		names = append(names, string(name))
	}
	if makers := manufacturers(want.AcceleratorManufacturers); len(makers) > 0 {
		c.require(label+"manufacturer", corev1.NodeSelectorOpIn, makers...)
	}
	if len(names) > 0 {
		c.require(label+"name", corev1.NodeSelectorOpIn, names...)
	}
}

// requireNames spells out wildcards, which requirements lack: as families
// where the patterns cover whole families, else as types.
func (c *conversion) requireNames(operator corev1.NodeSelectorOperator, patterns []string, setting string) {
	types := typesMatching(patterns)
	if len(types) == 0 {
		if len(patterns) > 0 && operator == corev1.NodeSelectorOpIn {
			c.fail(nodegroup.Entry{Setting: setting + ".AllowedInstanceTypes", Value: list(patterns), Fate: nodegroup.Unknown,
				Code: "instance-types-unknown", Note: fmt.Sprintf("No instance type that Karpenter knows matches %s.", list(patterns))})
		}
		return
	}
	var families, wholeFamilies []string
	for _, name := range types {
		family, _, _ := strings.Cut(name, ".")
		families, wholeFamilies = append(families, family), append(wholeFamilies, family+".*")
	}
	if slices.Equal(typesMatching(sortedSet(wholeFamilies)), types) {
		c.require(awsv1.LabelInstanceFamily, operator, families...)
	} else {
		c.require(corev1.LabelInstanceTypeStable, operator, types...)
	}
}

func typesMatching(patterns []string) []string {
	var types []string
	for _, pattern := range patterns {
		if !strings.Contains(pattern, "*") {
			types = append(types, pattern)
			continue
		}
		for name := range instancetype.Limits {
			if matched, _ := path.Match(pattern, name); matched {
				types = append(types, name)
			}
		}
	}
	return sortedSet(types)
}
