package account

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/pricing"
)

// Clients are the AWS calls that a read makes. None of them writes.
type Clients struct {
	EKS interface {
		eks.DescribeClusterAPIClient
		eks.ListNodegroupsAPIClient
		eks.DescribeNodegroupAPIClient
		DescribeAccessEntry(context.Context, *eks.DescribeAccessEntryInput, ...func(*eks.Options)) (*eks.DescribeAccessEntryOutput, error)
	}
	AutoScaling interface {
		autoscaling.DescribeAutoScalingGroupsAPIClient
		autoscaling.DescribeLaunchConfigurationsAPIClient
		autoscaling.DescribeScheduledActionsAPIClient
		DescribeLifecycleHooks(context.Context, *autoscaling.DescribeLifecycleHooksInput, ...func(*autoscaling.Options)) (*autoscaling.DescribeLifecycleHooksOutput, error)
	}
	EC2 interface {
		ec2.DescribeLaunchTemplateVersionsAPIClient
		ec2.DescribeSubnetsAPIClient
		ec2.DescribeSecurityGroupsAPIClient
		ec2.DescribeImagesAPIClient
		ec2.DescribeInstanceTypesAPIClient
		GetEbsEncryptionByDefault(context.Context, *ec2.GetEbsEncryptionByDefaultInput, ...func(*ec2.Options)) (*ec2.GetEbsEncryptionByDefaultOutput, error)
		GetEbsDefaultKmsKeyId(context.Context, *ec2.GetEbsDefaultKmsKeyIdInput, ...func(*ec2.Options)) (*ec2.GetEbsDefaultKmsKeyIdOutput, error)
	}
	IAM iam.GetInstanceProfileAPIClient

	// Without OnDemandPrices or SpotPrices, those prices are not read.
	OnDemandPrices pricing.GetProductsAPIClient
	SpotPrices     ec2.DescribeSpotPriceHistoryAPIClient
}

// NewClients returns SDK clients that slow down when AWS throttles them.
func NewClients(config aws.Config) Clients {
	compute := ec2.NewFromConfig(config, func(o *ec2.Options) { o.Retryer = newPacer() })
	return Clients{
		EKS:         eks.NewFromConfig(config, func(o *eks.Options) { o.Retryer = newPacer() }),
		AutoScaling: autoscaling.NewFromConfig(config, func(o *autoscaling.Options) { o.Retryer = newPacer() }),
		EC2:         compute,
		IAM:         iam.NewFromConfig(config, func(o *iam.Options) { o.Retryer = newPacer() }),
		OnDemandPrices: pricing.NewFromConfig(config, func(o *pricing.Options) {
			// The price list is served from a few regions, and covers all of them.
			o.Region, o.Retryer = "us-east-1", impatient()
		}),
		SpotPrices: ec2.NewFromConfig(config, func(o *ec2.Options) { o.Retryer = impatient() }),
	}
}

// impatient waits out throttling, but no other failure: a plan can do without prices.
func impatient() aws.Retryer {
	p := newPacer()
	p.faultAttempts = 1
	return p
}
