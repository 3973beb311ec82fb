package groups

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/aws/smithy-go"
)

// A private network may have no route to the load balancers' API.
const targetsTimeout = 20 * time.Second

// Target is an instance in a target group.
type Target struct {
	Instance string
	Port     int32
	State    elbtypes.TargetHealthStateEnum
}

// TargetGroups returns the ARNs of the region's target groups through which a load balancer reaches instances.
func (a *API) TargetGroups(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, targetsTimeout)
	defer cancel()
	var arns []string
	for pages := elb.NewDescribeTargetGroupsPaginator(a.elb, &elb.DescribeTargetGroupsInput{}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, Explain(err, "elasticloadbalancing:DescribeTargetGroups", "the region")
		}
		for _, group := range page.TargetGroups {
			if group.TargetType == elbtypes.TargetTypeEnumInstance && len(group.LoadBalancerArns) > 0 {
				arns = append(arns, aws.ToString(group.TargetGroupArn))
			}
		}
	}
	return arns, nil
}

// Targets returns those of a target group that get traffic, or may. One that has been deleted has none.
func (a *API) Targets(ctx context.Context, arn string) ([]Target, error) {
	ctx, cancel := context.WithTimeout(ctx, targetsTimeout)
	defer cancel()
	out, err := a.elb.DescribeTargetHealth(ctx, &elb.DescribeTargetHealthInput{TargetGroupArn: &arn})
	if code(err) == "TargetGroupNotFound" {
		return nil, nil
	}
	if err != nil {
		return nil, Explain(err, "elasticloadbalancing:DescribeTargetHealth", arn)
	}
	var targets []Target
	for _, d := range out.TargetHealthDescriptions {
		if d.Target != nil && d.TargetHealth != nil && d.TargetHealth.State != elbtypes.TargetHealthStateEnumUnused {
			targets = append(targets, Target{aws.ToString(d.Target.Id), aws.ToInt32(d.Target.Port), d.TargetHealth.State})
		}
	}
	return targets, nil
}

// IsDenied reports whether IAM refused the call.
func IsDenied(err error) bool {
	failure, found := errors.AsType[smithy.APIError](err)
	return found && strings.HasPrefix(failure.ErrorCode(), "AccessDenied")
}
