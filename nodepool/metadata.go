package nodepool

import (
	"cmp"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/nodepool/internal/rules"
)

// convertMetadataOptions always writes all four options. Karpenter's default
// hop limit of 1 would cut pods off from the node's credentials.
func (c *conversion) convertMetadataOptions() {
	none := &ec2types.LaunchTemplateInstanceMetadataOptions{}
	own, generated := cmp.Or(c.group.Launch.Data.MetadataOptions, none), cmp.Or(c.group.Launch.Generated.MetadataOptions, none)
	tokens := cmp.Or(string(own.HttpTokens), string(generated.HttpTokens))
	hops := cmp.Or(aws.ToInt32(own.HttpPutResponseHopLimit), aws.ToInt32(generated.HttpPutResponseHopLimit))
	defaultTokens, defaultHops := c.defaultMetadataOptions()
	defaultIPv6 := "disabled"
	if c.env.isIPv6() {
		defaultIPv6 = "enabled"
	}
	options := &awsv1.MetadataOptions{
		HTTPEndpoint:            aws.String(cmp.Or(string(own.HttpEndpoint), string(generated.HttpEndpoint), "enabled")),
		HTTPProtocolIPv6:        aws.String(cmp.Or(string(own.HttpProtocolIpv6), string(generated.HttpProtocolIpv6), defaultIPv6)),
		HTTPTokens:              aws.String(cmp.Or(tokens, defaultTokens)),
		HTTPPutResponseHopLimit: aws.Int64(int64(cmp.Or(hops, defaultHops))),
	}
	c.class.MetadataOptions = options

	entry := nodegroup.Entry{Setting: c.templateField("MetadataOptions"), Fate: nodegroup.Converted, Target: "spec.metadataOptions"}
	effective := fmt.Sprintf("endpoint %s, IPv6 %s, tokens %s, hop limit %d",
		*options.HTTPEndpoint, *options.HTTPProtocolIPv6, *options.HTTPTokens, *options.HTTPPutResponseHopLimit)
	if own == none {
		entry.Setting = "metadata options"
	}
	if tokens != "" && hops != 0 {
		entry.Value = effective
	} else {
		entry.Value = rules.Describe(cmp.Or(c.group.Launch.Data.MetadataOptions, generated))
		entry.Result, entry.Fate = effective, nodegroup.Approximated
		entry.Note = fmt.Sprintf("No template in the input sets every metadata option, so the class has AWS's defaults for such a group: "+
			"tokens %s, hop limit %d.", *options.HTTPTokens, *options.HTTPPutResponseHopLimit)
		if hops == 0 {
			entry.Code = "metadata-options-assumed"
		}
	}
	c.record(entry)
}

func (c *conversion) defaultMetadataOptions() (tokens string, hops int32) {
	al2023 := c.eksFamily() == awsv1.AMIFamilyAL2023 || c.eksFamily() == "" && c.image == nil && c.family == awsv1.AMIFamilyAL2023
	switch {
	case al2023 && c.group.Nodegroup != nil && c.group.Nodegroup.LaunchTemplate == nil:
		return "required", 1
	case al2023 || c.image != nil && c.image.ImdsSupport == ec2types.ImdsSupportValuesV20:
		return "required", 2
	case c.group.Managed:
		return "optional", 2
	default:
		return "optional", 1
	}
}
