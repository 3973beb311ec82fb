package nodepool

import (
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
)

var lastAL2Kubernetes = version.MajorMinor(1, 32)

func minorVersion(text string) *version.Version {
	parsed, err := version.ParseGeneric(text)
	if err != nil {
		return nil
	}
	return version.MajorMinor(parsed.Major(), parsed.Minor())
}

func (c *conversion) clusterVersion() *version.Version {
	if cluster := c.env.Inventory.Cluster; cluster != nil {
		return minorVersion(aws.ToString(cluster.Version))
	}
	return nil
}

// groupVersion is the group's Kubernetes version: by EKS's word, else by its newest kubelet.
func (c *conversion) groupVersion() *version.Version {
	if c.eksFamily() != "" && c.group.Nodegroup.Version != nil {
		return minorVersion(*c.group.Nodegroup.Version)
	}
	var newest *version.Version
	for _, node := range c.group.Nodes {
		if v := minorVersion(node.Status.NodeInfo.KubeletVersion); v != nil && (newest == nil || newest.LessThan(v)) {
			newest = v
		}
	}
	return newest
}

func (c *conversion) lags() bool {
	group, cluster := c.groupVersion(), c.clusterVersion()
	return group != nil && cluster != nil && group.LessThan(cluster)
}

func (c *conversion) checkKubernetesVersion(term awsv1.AMISelectorTerm) {
	cluster := c.clusterVersion()
	if c.lags() && c.override.AMI == "" {
		consequence := "New nodes use the same AMI, and lag too."
		if term.Alias != "" {
			consequence = fmt.Sprintf("Karpenter looks %s up for the cluster's version, so new nodes run a newer kubelet, "+
				"or none start if that release does not exist.", term.Alias)
		}
		c.record(nodegroup.Entry{Setting: "Kubernetes version", Value: c.groupVersion().String(),
			Fate: nodegroup.Approximated, Code: "group-version-lags",
			Target: amiField, Note: fmt.Sprintf("The group runs Kubernetes %s and the cluster %s. %s", c.groupVersion(), cluster, consequence)})
	}
	switch {
	case c.family != awsv1.AMIFamilyAL2:
	case strings.HasPrefix(term.Alias, "al2@") && cluster != nil && cluster.GreaterThan(lastAL2Kubernetes):
		c.dropped("AMI family", c.family, "al2-unavailable",
			"There is no Amazon Linux 2 AMI for Kubernetes %s, so %s selects nothing.", cluster, term.Alias)
	default:
		c.record(nodegroup.Entry{Setting: "AMI family", Value: c.family, Fate: nodegroup.Converted, Target: amiField, Code: "al2-end-of-life",
			Note: "New nodes boot the Amazon Linux 2 way, as today. EKS publishes no more AL2 AMIs, and none exists after Kubernetes 1.32."})
	}
}
