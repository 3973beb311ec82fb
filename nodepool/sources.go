package nodepool

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/nodegroup/shell"
	"github.com/karpentermigrate/karpenter-migrate/nodepool/internal/rules"
)

// checkSources blocks a group whose settings the input shows only in part.
func (c *conversion) checkSources() {
	g, launch := c.group, c.group.Launch
	setting, name := c.groupField("LaunchTemplate", "LaunchTemplate"), cmp.Or(launch.ID, launch.Name)
	value := name + " version " + launch.Version
	fix := "Add to the input the output of:\n" +
		shell.Command("aws", "ec2", "describe-launch-template-versions", "--launch-template-id", launch.ID, "--versions", launch.Version)
	if launch.Version == "" {
		setting, value = "asg.LaunchConfigurationName", name
	}
	if launch.ID == "" {
		fix = ""
	}
	switch {
	case g.Managed && g.Nodegroup == nil:
		c.fail(nodegroup.Entry{Setting: "nodegroup", Value: g.Name, Fate: nodegroup.Unknown, Code: "nodegroup-missing",
			Note: fmt.Sprintf("Auto Scaling group %s belongs to a managed node group that the input does not describe.", list(g.ASGNames))})
	case launch.Missing:
		c.record(nodegroup.Entry{Setting: setting, Value: value, Fate: nodegroup.Unknown, Code: "launch-template-missing", Fix: fix,
			Note: fmt.Sprintf("The group launches from %s, which the input lacks, so its disks, security groups and user data are unknown.",
				cmp.Or(value, "a template"))})
	case name != "":
		c.converted(setting, value, "EC2NodeClass", "")
	}
}

// quietAssumptions leaves one finding for a missing template, not one for each guess that follows from it.
func (c *conversion) quietAssumptions() {
	for i, entry := range c.ledger {
		if c.group.Launch.Missing && strings.HasSuffix(entry.Code, "-assumed") {
			c.ledger[i].Code = ""
		}
	}
}

// recordTheRest accounts for every setting that no feature converts.
func (c *conversion) recordTheRest() {
	g := c.group
	c.record(rules.Nodegroup.Unconverted("nodegroup", g.Nodegroup)...)
	if config := g.Launch.Configuration; config != nil {
		c.record(rules.LaunchConfiguration.Unconverted("launchConfiguration", config)...)
	} else {
		c.record(rules.LaunchTemplate.Unconverted("launchTemplate", g.Launch.Data)...)
	}
	if g.ASG != nil {
		asg := *g.ASG
		// A migration suspends AZRebalance itself.
		asg.SuspendedProcesses = slices.DeleteFunc(slices.Clone(asg.SuspendedProcesses), func(p asgtypes.SuspendedProcess) bool {
			return aws.ToString(p.ProcessName) == "AZRebalance"
		})
		for _, entry := range rules.AutoScalingGroup.Unconverted("asg", asg) {
			// EKS chooses a managed group's other Auto Scaling settings.
			if !g.Managed || entry.Code != "" && !strings.HasPrefix(entry.Setting, "asg.MixedInstancesPolicy") {
				c.record(entry)
			}
		}
	}
	c.recordAutomation()
}

// recordAutomation names the lifecycle hooks and scheduled actions that stay behind with the group.
func (c *conversion) recordAutomation() {
	g := c.group
	for _, hook := range c.env.Inventory.LifecycleHooks {
		name := aws.ToString(hook.LifecycleHookName)
		addedByEKS := g.Managed && (name == "Launch-LC-Hook" || name == "Terminate-LC-Hook")
		if slices.Contains(g.ASGNames, aws.ToString(hook.AutoScalingGroupName)) && !addedByEKS {
			c.dropped("asg lifecycle hook", name, "asg-lifecycle-hook",
				"Lifecycle hook %s runs on %s. It will not run for Karpenter's nodes.", name, aws.ToString(hook.LifecycleTransition))
		}
	}
	for _, action := range c.env.Inventory.ScheduledActions {
		if name := aws.ToString(action.ScheduledActionName); slices.Contains(g.ASGNames, aws.ToString(action.AutoScalingGroupName)) {
			c.dropped("asg scheduled action", name, "asg-scheduled-action",
				"Scheduled action %s resizes the group. It will not resize the pool, and can refill the group once it is drained.", name)
		}
	}
}
