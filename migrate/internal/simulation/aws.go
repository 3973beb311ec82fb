package simulation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/samber/lo"
)

// awsConfig answers each call once the SDK has validated its input, so no request is ever built.
func (o *Operator) awsConfig() aws.Config {
	answer := middleware.InitializeMiddlewareFunc("simulation", func(ctx context.Context, in middleware.InitializeInput, _ middleware.InitializeHandler) (
		middleware.InitializeOutput, middleware.Metadata, error,
	) {
		write, request := middleware.GetOperationName(ctx), o.cluster.writeAWS
		if slices.ContainsFunc([]string{"Describe", "List", "Get", "Simulate"}, func(verb string) bool { return strings.HasPrefix(write, verb) }) {
			write, request = "", o.readAWS
		}
		result, err := call(o, write, func() (any, error) { return request(in.Parameters) })
		return middleware.InitializeOutput{Result: result}, middleware.Metadata{}, err
	})
	return aws.Config{
		Region: o.cluster.arn().Region, Credentials: aws.AnonymousCredentials{},
		HTTPClient: smithyhttp.ClientDoFunc(func(*http.Request) (*http.Response, error) { return nil, errors.New("the simulation has no network") }),
		APIOptions: []func(*middleware.Stack) error{func(stack *middleware.Stack) error { return stack.Initialize.Add(answer, middleware.After) }},
	}
}

func (c *Cluster) arn() arn.ARN { return lo.Must(arn.Parse(*c.source.AWS.Cluster.Arn)) }

func (c *Cluster) nodegroup(name *string) *ekstypes.Nodegroup {
	return first(c.aws.Nodegroups, func(group *ekstypes.Nodegroup) bool { return *group.NodegroupName == *name })
}

func notFound(name *string) error { return &ekstypes.ResourceNotFoundException{Message: name} }

func invalid(format string, args ...any) error {
	return &smithy.GenericAPIError{Code: "ValidationError", Message: fmt.Sprintf(format, args...)}
}

func (o *Operator) readAWS(input any) (any, error) {
	c := o.cluster
	switch in := input.(type) {
	case *sts.GetCallerIdentityInput:
		account := c.arn().AccountID
		return &sts.GetCallerIdentityOutput{Account: &account, Arn: aws.String("arn:aws:iam::" + account + ":role/operator")}, nil
	case *iam.SimulatePrincipalPolicyInput:
		return &iam.SimulatePrincipalPolicyOutput{EvaluationResults: lo.Map(in.ActionNames, func(action string, _ int) iamtypes.EvaluationResult {
			return iamtypes.EvaluationResult{EvalActionName: &action, EvalDecision: lo.Ternary(slices.Contains(o.Denied, action),
				iamtypes.PolicyEvaluationDecisionTypeImplicitDeny, iamtypes.PolicyEvaluationDecisionTypeAllowed)}
		})}, nil
	case *iam.GetInstanceProfileInput:
		asked := func(p *iamtypes.InstanceProfile) bool { return *p.InstanceProfileName == *in.InstanceProfileName }
		if profile := first(c.aws.InstanceProfiles, asked); profile != nil {
			return &iam.GetInstanceProfileOutput{InstanceProfile: profile}, nil
		}
		return nil, &iamtypes.NoSuchEntityException{Message: in.InstanceProfileName}
	case *eks.DescribeClusterInput:
		if *in.Name != *c.aws.Cluster.Name {
			return nil, notFound(in.Name)
		}
		return &eks.DescribeClusterOutput{Cluster: c.aws.Cluster}, nil
	case *eks.ListNodegroupsInput:
		return &eks.ListNodegroupsOutput{Nodegroups: lo.Map(c.aws.Nodegroups, func(g ekstypes.Nodegroup, _ int) string { return *g.NodegroupName })}, nil
	case *eks.DescribeNodegroupInput:
		if group := c.nodegroup(in.NodegroupName); group != nil {
			return &eks.DescribeNodegroupOutput{Nodegroup: lo.ToPtr(*group)}, nil
		}
		return nil, notFound(in.NodegroupName)
	case *eks.DescribeAccessEntryInput:
		if entry := first(c.aws.AccessEntries, func(e *ekstypes.AccessEntry) bool { return *e.PrincipalArn == *in.PrincipalArn }); entry != nil {
			return &eks.DescribeAccessEntryOutput{AccessEntry: entry}, nil
		}
		return nil, notFound(in.PrincipalArn)
	case *autoscaling.DescribeAutoScalingGroupsInput:
		groups := lo.Filter(c.aws.AutoScalingGroups, func(asg asgtypes.AutoScalingGroup, _ int) bool {
			return len(in.AutoScalingGroupNames) == 0 || slices.Contains(in.AutoScalingGroupNames, *asg.AutoScalingGroupName)
		})
		return &autoscaling.DescribeAutoScalingGroupsOutput{AutoScalingGroups: groups}, nil
	case *ec2.DescribeLaunchTemplateVersionsInput:
		versions := lo.Filter(c.aws.LaunchTemplateVersions, func(v ec2types.LaunchTemplateVersion, _ int) bool {
			return *v.LaunchTemplateId == aws.ToString(in.LaunchTemplateId) || *v.LaunchTemplateName == aws.ToString(in.LaunchTemplateName)
		})
		return &ec2.DescribeLaunchTemplateVersionsOutput{LaunchTemplateVersions: versions}, nil
	case *ec2.DescribeSubnetsInput:
		return &ec2.DescribeSubnetsOutput{Subnets: c.aws.Subnets}, nil
	case *ec2.DescribeImagesInput:
		return &ec2.DescribeImagesOutput{Images: c.aws.Images}, nil
	}
	return nil, fmt.Errorf("the simulation does not answer %T", input)
}

func (c *Cluster) writeAWS(input any) (any, error) {
	switch in := input.(type) {
	case *eks.UpdateNodegroupConfigInput:
		return &eks.UpdateNodegroupConfigOutput{}, c.changeNodegroup(in.NodegroupName, func(group *ekstypes.Nodegroup) error {
			if sizes, asg := in.ScalingConfig, c.asgOf(group); sizes != nil {
				desired := *cmp.Or(sizes.DesiredSize, asg.DesiredCapacity)
				if desired < *cmp.Or(sizes.MinSize, asg.MinSize) || desired > *cmp.Or(sizes.MaxSize, asg.MaxSize) {
					return &ekstypes.InvalidParameterException{Message: aws.String("the desired size must be between the minimum and the maximum")}
				}
				// The caller's pointers may lead to values that it goes on changing.
				in = &update{NodegroupName: in.NodegroupName, Taints: in.Taints, ScalingConfig: &ekstypes.NodegroupScalingConfig{
					MinSize: copied(sizes.MinSize), MaxSize: copied(sizes.MaxSize), DesiredSize: copied(sizes.DesiredSize),
				}}
			}
			group.Status, c.updates[*group.NodegroupName] = ekstypes.NodegroupStatusUpdating, *in
			return nil
		})
	case *eks.DeleteNodegroupInput:
		return &eks.DeleteNodegroupOutput{}, c.changeNodegroup(in.NodegroupName, func(group *ekstypes.Nodegroup) error {
			group.Status = ekstypes.NodegroupStatusDeleting
			deleteASG(c.asgOf(group))
			return nil
		})
	case *autoscaling.UpdateAutoScalingGroupInput:
		return &autoscaling.UpdateAutoScalingGroupOutput{}, c.changeASG(in.AutoScalingGroupName, func(asg *asgtypes.AutoScalingGroup) error {
			least, most := *cmp.Or(in.MinSize, asg.MinSize), *cmp.Or(in.MaxSize, asg.MaxSize)
			if desired := *cmp.Or(in.DesiredCapacity, &least); desired < least || desired > most {
				return invalid("Desired capacity:%d must be between the specified min size:%d and max size:%d", desired, least, most)
			}
			resize(asg, in.MinSize, in.MaxSize, in.DesiredCapacity)
			return nil
		})
	case *autoscaling.SuspendProcessesInput:
		return &autoscaling.SuspendProcessesOutput{}, c.changeASG(in.AutoScalingGroupName, func(asg *asgtypes.AutoScalingGroup) error {
			resume(asg, in.ScalingProcesses)
			for _, process := range in.ScalingProcesses {
				asg.SuspendedProcesses = append(asg.SuspendedProcesses, asgtypes.SuspendedProcess{ProcessName: &process})
			}
			return nil
		})
	case *autoscaling.ResumeProcessesInput:
		return &autoscaling.ResumeProcessesOutput{}, c.changeASG(in.AutoScalingGroupName, func(asg *asgtypes.AutoScalingGroup) error {
			resume(asg, in.ScalingProcesses)
			return nil
		})
	case *autoscaling.DeleteAutoScalingGroupInput:
		return &autoscaling.DeleteAutoScalingGroupOutput{}, c.changeASG(in.AutoScalingGroupName, func(asg *asgtypes.AutoScalingGroup) error {
			if len(asg.Instances) > 0 && !aws.ToBool(in.ForceDelete) {
				return &asgtypes.ResourceInUseFault{Message: aws.String("the group still has instances")}
			}
			deleteASG(asg)
			return nil
		})
	case *autoscaling.TerminateInstanceInAutoScalingGroupInput:
		return &autoscaling.TerminateInstanceInAutoScalingGroupOutput{}, c.terminateInstance(*in.InstanceId, *in.ShouldDecrementDesiredCapacity)
	}
	return nil, fmt.Errorf("the simulation does not answer %T", input)
}

func copied(size *int32) *int32 {
	if size == nil {
		return nil
	}
	return aws.Int32(*size)
}

func (c *Cluster) changeNodegroup(name *string, change func(*ekstypes.Nodegroup) error) error {
	switch group := c.nodegroup(name); {
	case group == nil:
		return notFound(name)
	case group.Status != ekstypes.NodegroupStatusActive:
		return &ekstypes.ResourceInUseException{Message: aws.String("the node group is " + string(group.Status))}
	default:
		return change(group)
	}
}

func (c *Cluster) changeASG(name *string, change func(*asgtypes.AutoScalingGroup) error) error {
	asg := asgNamed(c.aws.AutoScalingGroups, *name)
	if asg == nil || asg.Status != nil {
		return invalid("AutoScalingGroup name not found - %s", *name)
	}
	return change(asg)
}

func resize(asg *asgtypes.AutoScalingGroup, least, most, desired *int32) {
	asg.MinSize, asg.MaxSize = copied(cmp.Or(least, asg.MinSize)), copied(cmp.Or(most, asg.MaxSize))
	asg.DesiredCapacity = aws.Int32(min(*asg.MaxSize, max(*asg.MinSize, *cmp.Or(desired, asg.DesiredCapacity))))
}

func resume(asg *asgtypes.AutoScalingGroup, processes []string) {
	asg.SuspendedProcesses = lo.Reject(asg.SuspendedProcesses, func(p asgtypes.SuspendedProcess, _ int) bool {
		return slices.Contains(processes, *p.ProcessName)
	})
}

// terminateInstance lowers the desired size each time it is asked, even for an instance that is on its way out.
func (c *Cluster) terminateInstance(id string, decrement bool) error {
	asg := first(c.aws.AutoScalingGroups, func(asg *asgtypes.AutoScalingGroup) bool {
		return slices.ContainsFunc(asg.Instances, func(i asgtypes.Instance) bool { return *i.InstanceId == id })
	})
	switch {
	case asg == nil:
		return invalid("Instance Id not found - %s", id)
	case decrement && *asg.DesiredCapacity <= *asg.MinSize:
		return invalid("Terminating instance without replacement will violate group's min size constraint")
	case decrement:
		asg.DesiredCapacity = aws.Int32(*asg.DesiredCapacity - 1)
	}
	setLifecycle(asg, id, asgtypes.LifecycleStateTerminating)
	return nil
}
