package account

import (
	"context"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
)

var (
	describeCluster   = call{what: "the cluster", action: "eks:DescribeCluster"}
	listNodegroups    = call{what: "managed node groups", action: "eks:ListNodegroups"}
	describeNodegroup = call{what: "managed node groups", action: "eks:DescribeNodegroup"}
	describeGroups    = call{what: "Auto Scaling groups", action: "autoscaling:DescribeAutoScalingGroups"}
	describeHooks     = call{what: "lifecycle hooks", action: "autoscaling:DescribeLifecycleHooks"}
	describeSchedules = call{what: "scheduled actions", action: "autoscaling:DescribeScheduledActions"}
)

func (r *reader) cluster(ctx context.Context) {
	r.do(ctx, describeCluster, func() error {
		out, err := r.EKS.DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &r.Cluster})
		switch {
		case err == nil:
			r.Inventory.Cluster = out.Cluster
		case isNotFound(err):
			r.abort(ErrNoCluster)
		case !isDenied(err) && !hasBadCredentials(err):
			r.abort(fmt.Errorf("cannot reach AWS; check the credentials, the region and the network: %w", err))
		}
		return err
	})
}

func (r *reader) nodegroups(ctx context.Context) {
	var names []string
	r.do(ctx, listNodegroups, func() error {
		input := &eks.ListNodegroupsInput{ClusterName: &r.Cluster, MaxResults: aws.Int32(100)}
		return pages(ctx, eks.NewListNodegroupsPaginator(r.EKS, input), func(page *eks.ListNodegroupsOutput) {
			names = append(names, page.Nodegroups...)
		})
	})
	each(distinct(names), func(name string) {
		var group *ekstypes.Nodegroup
		r.do(ctx, describeNodegroup, func() error {
			out, err := r.EKS.DescribeNodegroup(ctx, &eks.DescribeNodegroupInput{ClusterName: &r.Cluster, NodegroupName: &name})
			if err != nil {
				return unlessGone(err)
			}
			group = out.Nodegroup
			return nil
		})
		if group == nil {
			return
		}
		keep(r, &r.Inventory.Nodegroups, *group)
		if own := group.LaunchTemplate; own != nil {
			r.template(ctx, own.Id, own.Name, own.Version)
		}
	})
}

// unlessGone forgives the read of something that does not exist, or was deleted since it was listed.
func unlessGone(err error) error {
	if isNotFound(err) {
		return nil
	}
	return err
}

// autoScalingGroups reads the whole region, since a self-managed group need carry no tag.
func (r *reader) autoScalingGroups(ctx context.Context) {
	r.do(ctx, describeGroups, func() error {
		input := &autoscaling.DescribeAutoScalingGroupsInput{MaxRecords: aws.Int32(100)}
		return pages(ctx, autoscaling.NewDescribeAutoScalingGroupsPaginator(r.AutoScaling, input), func(page *autoscaling.DescribeAutoScalingGroupsOutput) {
			keep(r, &r.Inventory.AutoScalingGroups, page.AutoScalingGroups...)
		})
	})
	// The groups that EKS made for this cluster are surely its own, so their details need not wait.
	managed := slices.DeleteFunc(slices.Clone(r.Inventory.AutoScalingGroups), func(group asgtypes.AutoScalingGroup) bool {
		return !slices.ContainsFunc(group.Tags, func(tag asgtypes.TagDescription) bool {
			return aws.ToString(tag.Key) == "eks:cluster-name" && aws.ToString(tag.Value) == r.Cluster
		})
	})
	if r.GroupsOnly {
		r.templatesOf(ctx, managed)
		return
	}
	together(ctx,
		func(ctx context.Context) { r.templatesOf(ctx, managed) },
		func(ctx context.Context) { r.hooksOf(ctx, managed) })
}

// ownGroups picks by the rule that planning applies to saved files.
func ownGroups(in nodegroup.Inventory, cluster string, members Members) []asgtypes.AutoScalingGroup {
	var claimed []string
	for i := range in.AutoScalingGroups {
		if group := &in.AutoScalingGroups[i]; members.Claims != nil && members.Claims(group) {
			claimed = append(claimed, aws.ToString(group.AutoScalingGroupName))
		}
	}
	if in.Cluster == nil {
		in.Cluster = &ekstypes.Cluster{Name: &cluster}
	}
	// Given no node at all, Resolve trusts every untagged group: right for a file, not for a region.
	nodes := append(slices.Clip(members.Nodes), &corev1.Node{})
	own := map[string]bool{}
	for _, group := range nodegroup.Resolve(&in, nodes, claimed...) {
		for _, name := range group.ASGNames {
			own[name] = true
		}
	}
	return slices.DeleteFunc(in.AutoScalingGroups, func(group asgtypes.AutoScalingGroup) bool {
		return !own[aws.ToString(group.AutoScalingGroupName)]
	})
}

func (r *reader) groupNames() []string {
	var names []string
	for _, group := range r.Inventory.AutoScalingGroups {
		names = append(names, aws.ToString(group.AutoScalingGroupName))
	}
	return names
}

// groupHooks stands for the hooks of the group that it names.
type groupHooks string

func (r *reader) lifecycleHooks(ctx context.Context) { r.hooksOf(ctx, r.Inventory.AutoScalingGroups) }

func (r *reader) hooksOf(ctx context.Context, groups []asgtypes.AutoScalingGroup) {
	each(groups, func(group asgtypes.AutoScalingGroup) {
		name := aws.ToString(group.AutoScalingGroupName)
		if !r.isFirstAsk(groupHooks(name)) {
			return
		}
		r.do(ctx, describeHooks, func() error {
			out, err := r.AutoScaling.DescribeLifecycleHooks(ctx, &autoscaling.DescribeLifecycleHooksInput{AutoScalingGroupName: &name})
			if err == nil {
				keep(r, &r.Inventory.LifecycleHooks, out.LifecycleHooks...)
			}
			return err
		})
	})
}

// scheduledActions lists the region's, which takes one call instead of one for each group.
func (r *reader) scheduledActions(ctx context.Context) {
	names := r.groupNames()
	if len(names) == 0 {
		return
	}
	r.do(ctx, describeSchedules, func() error {
		input := &autoscaling.DescribeScheduledActionsInput{MaxRecords: aws.Int32(100)}
		return pages(ctx, autoscaling.NewDescribeScheduledActionsPaginator(r.AutoScaling, input), func(page *autoscaling.DescribeScheduledActionsOutput) {
			for _, action := range page.ScheduledUpdateGroupActions {
				if slices.Contains(names, aws.ToString(action.AutoScalingGroupName)) {
					keep(r, &r.Inventory.ScheduledActions, action)
				}
			}
		})
	})
}
