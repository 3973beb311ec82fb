package nodepool

import (
	"cmp"

	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	corev1 "k8s.io/api/core/v1"
)

func (c *conversion) convertPlacement() {
	placement := cmp.Or(c.group.Launch.Data.Placement, &ec2types.LaunchTemplatePlacement{})
	c.convertTenancy(placement)
	c.convertPlacementGroup(placement)
}

func (c *conversion) convertTenancy(placement *ec2types.LaunchTemplatePlacement) {
	switch setting, tenancy := c.templateField("Placement.Tenancy"), string(placement.Tenancy); {
	case tenancy == "":
	case tenancy == "default":
		c.converted(setting, tenancy, requirementsField, "unset")
	case tenancy != "dedicated":
		c.dropped(setting, tenancy, "setting-essential",
			"The group runs on Dedicated Hosts, which Karpenter cannot launch on. New nodes would share hardware.")
	case c.supports(sinceTenancy, setting, tenancy, "karpenter-too-old-for-group"):
		c.require(awsv1.LabelInstanceTenancy, corev1.NodeSelectorOpIn, tenancy)
		c.converted(setting, tenancy, requirementsField, "")
	}
}

// convertPlacementGroup prefers the Auto Scaling group's choice to the template's.
func (c *conversion) convertPlacementGroup(placement *ec2types.LaunchTemplatePlacement) {
	var setting string
	var selector awsv1.PlacementGroupSelector
	switch asg := c.group.ASG; {
	case asg != nil && aws.ToString(asg.PlacementGroup) != "":
		setting, selector.Name = "asg.PlacementGroup", asg.PlacementGroup
	case aws.ToString(placement.GroupName) != "":
		setting, selector.Name = "launchTemplate.Placement.GroupName", placement.GroupName
	default:
		setting, selector.ID = "launchTemplate.Placement.GroupId", placement.GroupId
	}
	value := aws.ToString(cmp.Or(selector.Name, selector.ID))
	if value != "" && c.supports(sincePlacementGroups, setting, value, "setting-lost") {
		c.class.PlacementGroupSelector = &selector
		c.converted(setting, value, "spec.placementGroupSelector", "")
	}
}
