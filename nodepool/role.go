package nodepool

import (
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
)

func (c *conversion) convertRole() {
	g := c.group
	setting, value := "nodegroup.NodeRole", g.RoleARN
	if !g.Managed {
		setting, value = c.templateField("IamInstanceProfile"), g.InstanceProfile
	}
	switch {
	case c.override.InstanceProfile != "":
		c.class.InstanceProfile = aws.String(nameInARN(c.override.InstanceProfile))
		c.overridden(setting, value, "spec.instanceProfile", *c.class.InstanceProfile, "instanceProfile")
	case c.override.Role != "":
		c.class.Role = nameInARN(c.override.Role)
		c.overridden(setting, value, "spec.role", c.class.Role, "role")
	case g.RoleARN != "":
		// The role rather than its profile, which is often deleted with the group.
		c.class.Role = nameInARN(g.RoleARN)
		c.converted(setting, value, "spec.role", c.class.Role)
	case g.InstanceProfile != "":
		c.class.InstanceProfile = aws.String(g.InstanceProfile)
		c.converted(setting, value, "spec.instanceProfile", "")
	default:
		c.fail(nodegroup.Entry{Setting: setting, Fate: nodegroup.Unknown, Code: "role-unknown",
			Note: "The input shows no IAM role or instance profile for the group's nodes, so it has no manifests.",
			Fix:  fmt.Sprintf("Set %s or %s in the config.", c.configKey("role"), c.configKey("instanceProfile"))})
	}
}

// nameInARN drops an IAM ARN's account and path.
func nameInARN(arn string) string { return arn[strings.LastIndex(arn, "/")+1:] }
