package nodepool

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/nodepool/internal/rules"
)

func subnetTerms(ids []string) []awsv1.SubnetSelectorTerm {
	var terms []awsv1.SubnetSelectorTerm
	for _, id := range sortedSet(ids) {
		terms = append(terms, awsv1.SubnetSelectorTerm{ID: id})
	}
	return terms
}

func (c *conversion) convertSubnets() {
	g, setting := c.group, c.groupField("Subnets", "VPCZoneIdentifier")
	if len(g.Subnets) == 0 {
		c.fail(nodegroup.Entry{Setting: setting, Fate: nodegroup.Unknown, Code: "subnets-unknown",
			Note: "The input shows no subnets for the group, so it has no manifests."})
		return
	}
	c.class.SubnetSelectorTerms = subnetTerms(g.Subnets)
	c.converted(setting, list(g.Subnets), "spec.subnetSelectorTerms", "")
	// Where the zones are unknown, the subnets still confine the pool to them.
	if len(g.Zones) > 0 {
		c.require(corev1.LabelTopologyZone, corev1.NodeSelectorOpIn, g.Zones...)
		c.converted("zones", list(g.Zones), requirementsField, "")
	}
}

// primaryInterface is never nil.
func primaryInterface(data *ec2types.ResponseLaunchTemplateData) *ec2types.LaunchTemplateInstanceNetworkInterfaceSpecification {
	for i, nic := range data.NetworkInterfaces {
		if aws.ToInt32(nic.DeviceIndex) == 0 && aws.ToInt32(nic.NetworkCardIndex) == 0 {
			return &data.NetworkInterfaces[i]
		}
	}
	return &ec2types.LaunchTemplateInstanceNetworkInterfaceSpecification{}
}

func (c *conversion) convertInterfaces() {
	primary, field := primaryInterface(c.group.Launch.Data), c.templateField("NetworkInterfaces.")
	if public := primary.AssociatePublicIpAddress; public != nil {
		c.class.AssociatePublicIPAddress = public
		c.converted(field+"AssociatePublicIpAddress", fmt.Sprint(*public), "spec.associatePublicIPAddress", "")
	}
	if subnet := aws.ToString(primary.SubnetId); subnet != "" && !slices.Equal(c.group.Subnets, []string{subnet}) {
		c.dropped(field+"SubnetId", subnet, "", "The group's own subnets replace it, as they do today.")
	}
	c.convertPrefixCount(field+"Ipv4PrefixCount", primary.Ipv4PrefixCount, !c.env.isIPv6())
	c.convertPrefixCount(field+"Ipv6PrefixCount", primary.Ipv6PrefixCount, c.env.isIPv6())
	tracking, setting := primary.ConnectionTrackingSpecification, field+"ConnectionTrackingSpecification"
	if value := rules.Describe(tracking); value != "" && c.supports(sinceConnectionTracking, setting, value, "setting-lost") {
		c.class.ConnectionTracking = &awsv1.ConnectionTracking{
			TCPEstablishedTimeout: tracking.TcpEstablishedTimeout, UDPStreamTimeout: tracking.UdpStreamTimeout, UDPTimeout: tracking.UdpTimeout,
		}
		c.converted(setting, value, "spec.connectionTracking", "")
	}
	if c.env.isIPv6() {
		c.record(nodegroup.Entry{Setting: "cluster.ipFamily", Value: "ipv6", Fate: nodegroup.Converted,
			Note: "Karpenter detects IPv6, and gives each node an address."})
	}
	c.convertInterfaceLayout()
}

func (c *conversion) convertPrefixCount(setting string, count *int32, clustersFamily bool) {
	switch value := fmt.Sprint(aws.ToInt32(count)); {
	case aws.ToInt32(count) == 0:
	case !clustersFamily:
		c.dropped(setting, value, "setting-lost", "Karpenter assigns prefixes only of the cluster's IP family, so new nodes lack %s.", setting)
	case c.supports(sincePrefixCount, setting, value, "setting-lost"):
		c.class.IPPrefixCount = count
		c.converted(setting, value, "spec.ipPrefixCount", "")
	}
}

func (c *conversion) convertInterfaceLayout() {
	data := c.group.Launch.Data
	var layout []*awsv1.NetworkInterface
	var described []string
	efa, alike := false, true
	for _, nic := range data.NetworkInterfaces {
		kind := cmp.Or(aws.ToString(nic.InterfaceType), "interface")
		card, device := aws.ToInt32(nic.NetworkCardIndex), aws.ToInt32(nic.DeviceIndex)
		layout = append(layout, &awsv1.NetworkInterface{NetworkCardIndex: card, DeviceIndex: device, InterfaceType: awsv1.InterfaceType(kind)})
		described = append(described, fmt.Sprintf("card %d device %d %s", card, device, kind))
		primary := primaryInterface(data)
		efa = efa || kind == "efa"
		alike = alike && slices.Equal(sortedSet(nic.Groups), sortedSet(primary.Groups)) &&
			aws.ToString(nic.SubnetId) == aws.ToString(primary.SubnetId)
	}
	switch setting, value := c.templateField("NetworkInterfaces"), list(described); {
	case efa:
		c.record(nodegroup.Entry{Setting: setting, Value: value, Fate: nodegroup.Approximated, Code: "efa-on-request",
			Note: "Every node has EFA interfaces today. " +
				"Karpenter adds them only to nodes launched for a pod that requests vpc.amazonaws.com/efa."})
	case len(layout) == 0 || len(layout) == 1 && layout[0].DeviceIndex+layout[0].NetworkCardIndex == 0:
	case !alike:
		c.dropped(setting, value, "setting-essential",
			"The template's interfaces have different subnets or security groups, and Karpenter gives all of a node's the same. "+
				"New nodes would have only the first.")
	case c.supports(sinceInterfaces, setting, value, "karpenter-too-old-for-group"):
		c.class.NetworkInterfaces = layout
		c.converted(setting, value, "spec.networkInterfaces", "")
	}
}

func (env *environment) isIPv6() bool {
	cluster := env.Inventory.Cluster
	return cluster != nil && cluster.KubernetesNetworkConfig != nil && cluster.KubernetesNetworkConfig.IpFamily == ekstypes.IpFamilyIpv6
}
