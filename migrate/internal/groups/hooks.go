package groups

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
)

// defaultHookTimeout is Auto Scaling's.
const defaultHookTimeout = time.Hour

// HookLimit returns the longest that the group's hooks can hold a termination, heartbeats included.
// Where it cannot tell, it returns what a hook allows by default.
func (a *API) HookLimit(ctx context.Context, group State) time.Duration {
	out, err := a.asg.DescribeLifecycleHooks(ctx, &autoscaling.DescribeLifecycleHooksInput{AutoScalingGroupName: &group.ASG})
	if err != nil {
		return defaultHookTimeout
	}
	var seconds int32
	for _, hook := range out.LifecycleHooks {
		if aws.ToString(hook.LifecycleTransition) == "autoscaling:EC2_INSTANCE_TERMINATING" {
			seconds = max(seconds, aws.ToInt32(hook.HeartbeatTimeout), aws.ToInt32(hook.GlobalTimeout))
		}
	}
	if seconds == 0 {
		return defaultHookTimeout
	}
	return time.Duration(seconds) * time.Second
}
