package nodepool

import (
	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
)

func (c *conversion) convertUserData() {
	switch {
	case c.override.UserData != nil && *c.override.UserData != "":
		c.class.UserData = c.override.UserData
	case c.override.UserData == nil && aws.ToString(c.group.Launch.Data.UserData) != "":
		c.record(nodegroup.Entry{
			Setting: "launchTemplate.UserData", Fate: nodegroup.Unknown, Code: "user-data-unconverted",
			Note: "The group's own template has user data, which was not converted.",
		})
	}
}
