package nodepool

import (
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
)

const securityGroupsField = "spec.securityGroupSelectorTerms"

func securityGroupsOf(data *ec2types.ResponseLaunchTemplateData) (field string, groups []string) {
	if onInterface := primaryInterface(data).Groups; len(onInterface) > 0 {
		return "NetworkInterfaces.Groups", sortedSet(slices.Concat(onInterface, data.SecurityGroupIds, data.SecurityGroups))
	}
	return "SecurityGroupIds", sortedSet(slices.Concat(data.SecurityGroupIds, data.SecurityGroups))
}

func (c *conversion) convertSecurityGroups() {
	field, groups := securityGroupsOf(c.group.Launch.Data)
	setting := c.templateField(field)
	defaulted := len(groups) == 0
	if defaulted {
		setting, groups = "cluster security group", c.defaultSecurityGroups()
	}
	if len(groups) == 0 {
		c.selectClusterSecurityGroupByTag()
		return
	}
	for _, group := range groups {
		term := awsv1.SecurityGroupSelectorTerm{ID: group}
		if !strings.HasPrefix(group, "sg-") {
			term = awsv1.SecurityGroupSelectorTerm{Name: group}
		}
		c.class.SecurityGroupSelectorTerms = append(c.class.SecurityGroupSelectorTerms, term)
	}
	entry := nodegroup.Entry{Setting: setting, Value: list(groups), Fate: nodegroup.Converted, Target: securityGroupsField}
	if !c.group.Managed && defaulted {
		entry.Fate, entry.Code = nodegroup.Approximated, "security-groups-assumed"
		entry.Note = "The input shows no security groups for the group, so new nodes get the cluster's."
	} else if tagged, known := c.countClusterTagged(groups); known && len(groups) > 1 && tagged != 1 {
		entry.Code = "security-groups-cluster-tag"
		entry.Note = fmt.Sprintf("Of the security groups %s, %d are tagged kubernetes.io/cluster/%s. "+
			"The load balancer controller needs exactly one.",
			list(groups), tagged, c.group.ClusterName)
	}
	c.record(entry)
}

// defaultSecurityGroups are those that EKS attaches when the template names none.
func (c *conversion) defaultSecurityGroups() []string {
	_, groups := securityGroupsOf(c.group.Launch.Generated)
	if ng := c.group.Nodegroup; ng != nil && ng.Resources != nil {
		// EKS deletes this one with the group, and cannot while it is attached.
		groups = slices.DeleteFunc(groups, func(id string) bool { return id == aws.ToString(ng.Resources.RemoteAccessSecurityGroup) })
	}
	if cluster := c.env.Inventory.Cluster; len(groups) == 0 && cluster != nil && cluster.ResourcesVpcConfig != nil {
		return sortedSet([]string{aws.ToString(cluster.ResourcesVpcConfig.ClusterSecurityGroupId)})
	}
	return groups
}

func (c *conversion) selectClusterSecurityGroupByTag() {
	const tag = "aws:eks:cluster-name"
	entry := nodegroup.Entry{Setting: "security groups", Fate: nodegroup.Unknown}
	if c.group.ClusterName == "" {
		entry.Code = "security-groups-unknown"
		entry.Note = "The input shows neither the group's security groups nor its cluster, so it has no manifests."
		c.fail(entry)
		return
	}
	c.class.SecurityGroupSelectorTerms = []awsv1.SecurityGroupSelectorTerm{{Tags: map[string]string{tag: c.group.ClusterName}}}
	entry.Code, entry.Target, entry.Result = "security-groups-assumed", securityGroupsField, tag+"="+c.group.ClusterName
	entry.Note = fmt.Sprintf("The input does not show the group's security groups, so the class selects the cluster's by the tag %s.",
		entry.Result)
	c.record(entry)
}

func (c *conversion) countClusterTagged(ids []string) (tagged int, known bool) {
	seen := 0
	for _, group := range c.env.Inventory.SecurityGroups {
		if !slices.Contains(ids, aws.ToString(group.GroupId)) {
			continue
		}
		seen++
		if slices.ContainsFunc(group.Tags, func(tag ec2types.Tag) bool {
			return aws.ToString(tag.Key) == "kubernetes.io/cluster/"+c.group.ClusterName
		}) {
			tagged++
		}
	}
	return tagged, seen == len(ids) && c.group.ClusterName != ""
}
