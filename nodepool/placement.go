package nodepool

import (
	"cmp"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	corev1 "k8s.io/api/core/v1"
)

func (c *conversion) convertPlacement() {
	data := c.group.Launch.Data
	placement := cmp.Or(data.Placement, &ec2types.LaunchTemplatePlacement{})
	switch setting, tenancy := c.templateField("Placement.Tenancy"), string(placement.Tenancy); {
	case tenancy == "":
	case tenancy == "default":
		c.converted(setting, tenancy, requirementsField, "unset")
	case tenancy != "dedicated":
		c.dropped(setting, tenancy, "setting-essential", "The group runs on Dedicated Hosts, which Karpenter cannot launch on. New nodes would share hardware.")
	case c.supports(sinceTenancy, setting, tenancy, "karpenter-too-old-for-group"):
		c.require(awsv1.LabelInstanceTenancy, corev1.NodeSelectorOpIn, tenancy)
		c.converted(setting, tenancy, requirementsField, "")
	}

	asg := cmp.Or(c.group.ASG, &asgtypes.AutoScalingGroup{})
	setting, value, selector := "asg.PlacementGroup", aws.ToString(asg.PlacementGroup), awsv1.PlacementGroupSelector{Name: asg.PlacementGroup}
	if value == "" {
		setting, value, selector = "launchTemplate.Placement.GroupName", aws.ToString(placement.GroupName), awsv1.PlacementGroupSelector{Name: placement.GroupName}
	}
	if value == "" {
		setting, value, selector = "launchTemplate.Placement.GroupId", aws.ToString(placement.GroupId), awsv1.PlacementGroupSelector{ID: placement.GroupId}
	}
	if value != "" && c.supports(sincePlacementGroups, setting, value, "setting-lost") {
		c.class.PlacementGroupSelector = &selector
		c.converted(setting, value, "spec.placementGroupSelector", "")
	}

	if cpu := data.CpuOptions; cpu != nil && cpu.NestedVirtualization != "" {
		setting, value := "launchTemplate.CpuOptions.NestedVirtualization", string(cpu.NestedVirtualization)
		if value == "disabled" {
			c.converted(setting, value, "spec.cpuOptions", "unset")
		} else if c.supports(sinceCPUOptions, setting, value, "karpenter-too-old-for-group") {
			c.class.CPUOptions = &awsv1.CPUOptions{NestedVirtualization: &value}
			c.converted(setting, value, "spec.cpuOptions", "")
		}
	}
	if value := aws.ToString(asg.Context); value != "" {
		c.class.Context = &value
		c.converted("asg.Context", value, "spec.context", "")
	}
	if data.Monitoring != nil && data.Monitoring.Enabled != nil {
		c.class.DetailedMonitoring = data.Monitoring.Enabled
		c.converted(c.templateField("Monitoring.Enabled"), fmt.Sprint(*data.Monitoring.Enabled), "spec.detailedMonitoring", "")
	}
}
