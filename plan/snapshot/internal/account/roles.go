package account

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
)

var (
	getInstanceProfile  = call{what: "instance profiles", action: "iam:GetInstanceProfile"}
	describeAccessEntry = call{what: "access entries", action: "eks:DescribeAccessEntry"}
)

// instanceProfiles reads those of self-managed groups. A managed group names its role itself.
func (r *reader) instanceProfiles(ctx context.Context) {
	r.mu.Lock()
	groups := nodegroup.Resolve(&r.Inventory, nil, r.groupNames()...)
	r.mu.Unlock()
	var names []string
	for _, group := range groups {
		names = append(names, group.InstanceProfile)
	}
	each(distinct(names), func(name string) {
		r.do(ctx, getInstanceProfile, func() error {
			out, err := r.IAM.GetInstanceProfile(ctx, &iam.GetInstanceProfileInput{InstanceProfileName: &name})
			if err == nil && out.InstanceProfile != nil {
				keep(r, &r.Inventory.InstanceProfiles, *out.InstanceProfile)
			}
			return unlessGone(err)
		})
	})
}

func (r *reader) accessEntries(ctx context.Context) {
	cluster := r.Inventory.Cluster
	if cluster == nil || cluster.AccessConfig == nil || cluster.AccessConfig.AuthenticationMode == ekstypes.AuthenticationModeConfigMap {
		return
	}
	var roles []string
	for _, group := range r.Inventory.Nodegroups {
		roles = append(roles, aws.ToString(group.NodeRole))
	}
	for _, profile := range r.Inventory.InstanceProfiles {
		for _, role := range profile.Roles {
			roles = append(roles, aws.ToString(role.Arn))
		}
	}
	each(distinct(roles), func(role string) {
		r.do(ctx, describeAccessEntry, func() error {
			out, err := r.EKS.DescribeAccessEntry(ctx, &eks.DescribeAccessEntryInput{ClusterName: &r.Cluster, PrincipalArn: &role})
			if err == nil && out.AccessEntry != nil {
				keep(r, &r.Inventory.AccessEntries, *out.AccessEntry)
			}
			return unlessGone(err)
		})
	})
}
