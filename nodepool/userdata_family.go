package nodepool

import (
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/nodegroup/bootstrap"
)

// familySigns match a node's OS image, and the names that AWS gives its AMIs.
var familySigns = []struct {
	family string
	sign   *regexp.Regexp
}{
	{awsv1.AMIFamilyAL2023, regexp.MustCompile(`^Amazon Linux 2023|^amazon-eks-node-al2023-`)},
	{awsv1.AMIFamilyAL2, regexp.MustCompile(`^Amazon Linux 2$|^amazon-eks-(arm64-|gpu-)?node-1\.`)},
	{awsv1.AMIFamilyBottlerocket, regexp.MustCompile(`^Bottlerocket OS|^bottlerocket-aws-k8s-`)},
	{awsv1.AMIFamilyWindows2019, regexp.MustCompile(`^Windows[ _]Server[ -]2019`)},
	{awsv1.AMIFamilyWindows2022, regexp.MustCompile(`^Windows[ _]Server[ -]2022`)},
	{awsv1.AMIFamilyWindows2025, regexp.MustCompile(`^Windows[ _]Server[ -]2025`)},
}

// bootstrapFamily returns how one of Karpenter's families joins a cluster, or "" if that is not known.
func bootstrapFamily(family string) bootstrap.Family {
	switch {
	case strings.HasPrefix(family, string(bootstrap.Windows)):
		return bootstrap.Windows
	case family == awsv1.AMIFamilyCustom:
		return ""
	}
	return bootstrap.Family(family)
}

// inferFamily settles a custom AMI's family. The user data comes first, as the
// family says how a node joins, not what it runs.
func (c *conversion) inferFamily(writtenFor bootstrap.Family) {
	settle := func(family, evidence string) {
		c.family = family
		c.record(nodegroup.Entry{
			Setting: "amiFamily", Fate: nodegroup.Converted, Target: "EC2NodeClass.amiFamily", Result: family,
			Note: "inferred from " + evidence,
		})
	}
	if writtenFor != "" && writtenFor != bootstrap.Windows {
		settle(string(writtenFor), "the user data")
		return
	}
	// PowerShell does not say which release of Windows it is for.
	var clues [][2]string
	if c.image != nil {
		clues = append(clues, [2]string{aws.ToString(c.image.Name), "the AMI's name"})
	}
	for _, node := range c.group.Nodes {
		clues = append(clues, [2]string{node.Status.NodeInfo.OSImage, "the nodes' OS image"})
	}
	for _, clue := range clues {
		for _, known := range familySigns {
			if known.sign.MatchString(clue[0]) && (writtenFor == "" || writtenFor == bootstrapFamily(known.family)) {
				settle(known.family, clue[1])
				return
			}
		}
	}
}
