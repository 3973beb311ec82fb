package preflight

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/groups"
	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/nodepool"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/report"
)

// nodeRole is a role that the plan's classes give their nodes.
type nodeRole struct {
	arn     string
	windows bool
}

// nodeAccess checks that the new nodes' roles may join the cluster, and still may once the groups are deleted.
func (c *checker) nodeAccess(ctx context.Context) ([]Check, error) {
	// Before retire a probe node settles any doubt. Nothing comes after retire.
	doubt := lo.Ternary(c.phase.Name == plan.Retire, Fail, Unknown)
	roles, faults, err := c.nodeRoles(ctx)
	if err != nil {
		return []Check{found(doubt, "grant that read", "could not tell the nodes' role: %v", err)}, nil
	}
	for _, role := range roles {
		entryType, err := c.accessEntryType(ctx, role.arn)
		var mapped []string
		if err == nil && entryType == "" {
			mapped, err = c.groupsInAWSAuth(ctx, role.arn)
		}
		if err != nil {
			faults = append(faults, found(doubt, "grant that read", "could not tell whether role %s may join the cluster: %v", path.Base(role.arn), err))
		} else {
			faults = append(faults, c.judgeAccess(role, entryType, mapped)...)
		}
	}
	return orPassed(faults, "the nodes' roles may join the cluster"), nil
}

// judgeAccess goes by the role's access entry if it has one, as EKS does, and otherwise by its groups in aws-auth.
func (c *checker) judgeAccess(role nodeRole, entryType string, mapped []string) []Check {
	const noDNS = "pods on its Windows nodes would reach no Service and no DNS"
	name, wanted := path.Base(role.arn), lo.Ternary(role.windows, nodegroup.WindowsEntryType, "EC2_LINUX")
	createEntry := report.Command("aws", "eks", "create-access-entry", "--cluster-name", c.Plan.Cluster.Name, "--principal-arn", role.arn, "--type", wanted)
	if c.authenticationMode() == ekstypes.AuthenticationModeConfigMap {
		createEntry = "enable access entries, and run: " + createEntry
	}
	const ownRole = "; or give the pools a role of their own with groups.NAME.role"
	var fault Check
	switch last := c.lastGroupWith(role.arn); {
	case entryType == wanted, entryType == nodegroup.WindowsEntryType:
		return nil
	case entryType != "":
		fault = found(c.from(plan.Coexist), "delete that entry, which cuts off whatever has the role meanwhile, and create it anew: "+createEntry+ownRole,
			"role %s has no access entry for nodes like the pool's, but one of type %s, which overrides aws-auth, so %s",
			name, entryType, lo.Ternary(entryType == "EC2_LINUX", noDNS, "its nodes could not join"))
	case !slices.Contains(mapped, "system:nodes"):
		fault = found(c.from(plan.Coexist), "give it access: "+createEntry,
			"role %s has no access entry for nodes and is not in aws-auth, so its nodes could not join", name)
	case role.windows && !slices.Contains(mapped, nodegroup.WindowsAuthGroup):
		fault = found(c.from(plan.Coexist), "add that group to its mapping, or give it an entry: "+createEntry,
			"role %s is in aws-auth without the group %s, so %s", name, nodegroup.WindowsAuthGroup, noDNS)
	case last != "":
		fault = found(c.from(plan.Retire), "give it an entry: "+createEntry+ownRole,
			"deleting group %s in retire would make EKS take role %s out of aws-auth, and cut off Karpenter's nodes", last, name)
	default:
		return nil
	}
	return []Check{fault}
}

// nodeRoles returns the roles, sorted, and a fault for each instance profile that is missing or holds none.
func (c *checker) nodeRoles(ctx context.Context) (roles []nodeRole, faults []Check, err error) {
	objects, windows := c.Plan.ObjectsAfter(plan.Finalize), map[string]bool{}
	for _, object := range objects {
		class := object.NodeClass
		if class == nil {
			continue
		}
		role := c.roleARN(class.Spec.Role)
		if profile := class.Spec.InstanceProfile; profile != nil {
			if role, err = c.roleInProfile(ctx, *profile); err != nil {
				return nil, nil, err
			}
		}
		if role == "" {
			faults = append(faults, found(c.from(plan.Coexist), "create it with aws iam create-instance-profile and add-role-to-instance-profile",
				"instance profile %s does not exist or holds no role, so no node could launch with it", *class.Spec.InstanceProfile))
			continue
		}
		windows[role] = windows[role] || slices.ContainsFunc(objects, func(o plan.Object) bool {
			return o.NodePool != nil && o.NodePool.Name == class.Name && nodepool.Pool{NodePool: o.NodePool}.Windows()
		})
	}
	for _, role := range slices.Sorted(maps.Keys(windows)) {
		roles = append(roles, nodeRole{role, windows[role]})
	}
	return roles, lo.Uniq(faults), nil
}

func (c *checker) roleInProfile(ctx context.Context, profile string) (string, error) {
	out, err := iam.NewFromConfig(c.AWS).GetInstanceProfile(ctx, &iam.GetInstanceProfileInput{InstanceProfileName: &profile})
	if _, absent := errors.AsType[*iamtypes.NoSuchEntityException](err); absent {
		return "", nil
	}
	if err != nil {
		return "", groups.Explain(err, "iam:GetInstanceProfile", profile)
	}
	return aws.ToString(lo.FirstOrEmpty(out.InstanceProfile.Roles).Arn), nil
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

// accessEntryType is empty for a role with no entry.
func (c *checker) accessEntryType(ctx context.Context, role string) (string, error) {
	if c.authenticationMode() == ekstypes.AuthenticationModeConfigMap {
		return "", nil
	}
	out, err := eks.NewFromConfig(c.AWS).DescribeAccessEntry(ctx, &eks.DescribeAccessEntryInput{ClusterName: &c.Plan.Cluster.Name, PrincipalArn: &role})
	if _, absent := errors.AsType[*ekstypes.ResourceNotFoundException](err); absent {
		return "", nil
	}
	if err != nil {
		return "", groups.Explain(err, "eks:DescribeAccessEntry", role)
	}
	return cmp.Or(aws.ToString(out.AccessEntry.Type), "STANDARD"), nil
}

func (c *checker) groupsInAWSAuth(ctx context.Context, role string) ([]string, error) {
	if c.authenticationMode() == ekstypes.AuthenticationModeApi {
		return nil, nil
	}
	awsAuth, err := cluster.Fetch(ctx, func(ctx context.Context) (*corev1.ConfigMap, error) {
		return c.Cluster.Kube.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, "aws-auth", metav1.GetOptions{})
	})
	if err != nil {
		return nil, cluster.Gone(err)
	}
	return nodegroup.MappedGroups(awsAuth, role)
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
