package preflight

import (
	"context"
	"errors"
	"path"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/groups"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/report"
)

// nodeAccess checks that the new nodes' roles may join the cluster, and still may once the groups are deleted.
func (c *checker) nodeAccess(ctx context.Context) ([]Check, error) {
	// Before retire a probe node settles any doubt. Nothing comes after retire.
	doubt := lo.Ternary(c.phase.Name == plan.Retire, Fail, Unknown)
	roles, err := c.nodeRoles(ctx)
	if err != nil {
		return []Check{found(doubt, "grant that read", "could not tell the nodes' role: %v", err)}, nil
	}
	var faults []Check
	for _, role := range roles {
		entry, err := c.hasAccessEntry(ctx, role)
		mapped := false
		if err == nil && !entry {
			mapped, err = c.inAWSAuth(ctx, role)
		}
		createEntry := report.Command("aws", "eks", "create-access-entry",
			"--cluster-name", c.Plan.Cluster.Name, "--principal-arn", role, "--type", "EC2_LINUX")
		switch last := c.lastGroupWith(role); {
		case err != nil:
			faults = append(faults, found(doubt, "grant that read", "could not tell whether role %s may join the cluster: %v", path.Base(role), err))
		case entry:
		case !mapped:
			faults = append(faults, found(c.from(plan.Coexist), "give it access: "+createEntry,
				"role %s has no access entry for nodes and is not in aws-auth, so its nodes could not join", path.Base(role)))
		case last != "":
			faults = append(faults, found(c.from(plan.Retire),
				"enable access entries and run: "+createEntry+"; or give the pools a role of their own with groups.NAME.role",
				"deleting group %s in retire would make EKS take role %s out of aws-auth, and cut off Karpenter's nodes", last, path.Base(role)))
		}
	}
	return orPassed(faults, "the nodes' roles may join the cluster"), nil
}

// nodeRoles returns the ARNs of the roles that the plan's classes give their nodes.
func (c *checker) nodeRoles(ctx context.Context) ([]string, error) {
	var roles []string
	for _, object := range c.Plan.ObjectsAfter(plan.Finalize) {
		if object.NodeClass == nil {
			continue
		}
		profile := object.NodeClass.Spec.InstanceProfile
		if profile == nil {
			roles = append(roles, c.roleARN(object.NodeClass.Spec.Role))
			continue
		}
		out, err := iam.NewFromConfig(c.aws).GetInstanceProfile(ctx, &iam.GetInstanceProfileInput{InstanceProfileName: profile})
		if err != nil {
			return nil, groups.Explain(err, "iam:GetInstanceProfile", *profile)
		}
		for _, role := range out.InstanceProfile.Roles {
			roles = append(roles, aws.ToString(role.Arn))
		}
	}
	slices.Sort(roles)
	return slices.Compact(roles), nil
}

// roleARN prefers the ARN that a group shows, which has the role's path.
func (c *checker) roleARN(name string) string {
	for _, group := range c.scan.AWS.Nodegroups {
		if path.Base(aws.ToString(group.NodeRole)) == name {
			return aws.ToString(group.NodeRole)
		}
	}
	for _, profile := range c.scan.AWS.InstanceProfiles {
		for _, role := range profile.Roles {
			if aws.ToString(role.RoleName) == name {
				return aws.ToString(role.Arn)
			}
		}
	}
	home, _ := arn.Parse(aws.ToString(c.scan.AWS.Cluster.Arn))
	return arn.ARN{Partition: home.Partition, Service: "iam", AccountID: home.AccountID, Resource: "role/" + name}.String()
}

func (c *checker) authenticationMode() ekstypes.AuthenticationMode {
	if access := c.scan.AWS.Cluster.AccessConfig; access != nil && access.AuthenticationMode != "" {
		return access.AuthenticationMode
	}
	return ekstypes.AuthenticationModeConfigMap
}

func (c *checker) hasAccessEntry(ctx context.Context, role string) (bool, error) {
	if c.authenticationMode() == ekstypes.AuthenticationModeConfigMap {
		return false, nil
	}
	out, err := eks.NewFromConfig(c.aws).DescribeAccessEntry(ctx, &eks.DescribeAccessEntryInput{ClusterName: &c.Plan.Cluster.Name, PrincipalArn: &role})
	if _, absent := errors.AsType[*ekstypes.ResourceNotFoundException](err); absent {
		return false, nil
	}
	if err != nil {
		return false, groups.Explain(err, "eks:DescribeAccessEntry", role)
	}
	return slices.Contains([]string{"EC2_LINUX", "EC2_WINDOWS"}, aws.ToString(out.AccessEntry.Type)), nil
}

func (c *checker) inAWSAuth(ctx context.Context, role string) (bool, error) {
	if c.authenticationMode() == ekstypes.AuthenticationModeApi {
		return false, nil
	}
	awsAuth, err := cluster.Fetch(ctx, func(ctx context.Context) (*corev1.ConfigMap, error) {
		return c.Cluster.Kube.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, "aws-auth", metav1.GetOptions{})
	})
	if err != nil {
		return false, cluster.Gone(err)
	}
	type mapping struct {
		RoleARN string   `json:"rolearn"`
		Groups  []string `json:"groups"`
	}
	var mappings []mapping
	if err := yaml.Unmarshal([]byte(awsAuth.Data["mapRoles"]), &mappings); err != nil {
		return false, err
	}
	// aws-auth takes a role's ARN without its path.
	return slices.ContainsFunc(mappings, func(m mapping) bool {
		return path.Base(m.RoleARN) == path.Base(role) && slices.Contains(m.Groups, "system:nodes")
	}), nil
}

// lastGroupWith returns a managed group with the role that retire deletes, if no such group outlives it.
// A group that infrastructure code owns counts as deleted: its owner is about to do it.
func (c *checker) lastGroupWith(role string) string {
	last := ""
	for _, managed := range c.scan.AWS.Nodegroups {
		if path.Base(aws.ToString(managed.NodeRole)) != path.Base(role) {
			continue
		}
		group, err := c.Group(aws.ToString(managed.NodegroupName))
		if err != nil || group.Role != plan.Migrated {
			return ""
		}
		last = group.Name
	}
	return last
}
