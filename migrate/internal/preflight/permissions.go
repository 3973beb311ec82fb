package preflight

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/samber/lo"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

const seePermissions = "grant them; docs/permissions.md has the least that is needed"

// access is verbs on one resource: in the namespace, or everywhere if it is empty.
type access struct {
	group, resource, namespace string
	verbs                      []string
}

// drainWrites are those of any plan.
var drainWrites = []access{
	{"", "nodes", "", []string{"patch"}},
	{"", "pods/eviction", "", []string{"create"}},
	{"apps", "deployments", "", []string{"patch"}},
	{"karpenter.sh", "nodepools", "", []string{"create", "patch", "delete"}},
	{"karpenter.sh", "nodeclaims", "", []string{"list", "delete"}},
	{"", "pods", plan.Namespace, []string{"create", "delete"}},
	{"", "configmaps", plan.Namespace, []string{"create", "update"}},
	{"coordination.k8s.io", "leases", plan.Namespace, []string{"create", "update"}},
}

// writes are those of every phase of a migration and of its rollback: nobody should set out without the way back.
var writes = slices.Concat(drainWrites, []access{
	{"apps", "replicasets", "", []string{"patch"}},
	{"apps", "statefulsets", "", []string{"patch"}},
	{"apps", "daemonsets", "", []string{"patch"}},
	{"batch", "cronjobs", "", []string{"patch"}},
	{"policy", "poddisruptionbudgets", "", []string{"create", "patch", "delete"}},
	{"karpenter.k8s.aws", "ec2nodeclasses", "", []string{"create", "patch", "delete"}},
})

func (c *checker) kubernetesPermissions(ctx context.Context) ([]Check, error) {
	needed := slices.Concat(lo.Ternary(c.Plan.Tuning == nil, writes, tuningWrites), c.classAccess(ctx))
	if ca := c.Plan.Autoscaler; c.phase.Name == plan.Retire && ca != nil && len(ca.NarrowTo) == 0 {
		needed = append(slices.Clip(needed), access{"apps", "deployments", ca.Deployment.Namespace, []string{"delete"}})
	}
	var denied []string
	for _, a := range needed {
		for _, verb := range a.verbs {
			resource, subresource, _ := strings.Cut(a.resource, "/")
			asked := &authorizationv1.ResourceAttributes{Namespace: a.namespace, Verb: verb, Group: a.group, Resource: resource, Subresource: subresource}
			if verb == "delete" && resource == "deployments" {
				asked.Name = c.Plan.Autoscaler.Deployment.Name
			}
			review, err := cluster.Fetch(ctx, func(ctx context.Context) (*authorizationv1.SelfSubjectAccessReview, error) {
				return c.Cluster.Kube.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
					Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: asked},
				}, metav1.CreateOptions{})
			})
			if err != nil {
				return []Check{found(Unknown, "", "the API server would not say what you may do: %v", err)}, nil
			}
			if !review.Status.Allowed {
				denied = append(denied, verb+" "+a.resource+lo.Ternary(a.namespace == "", "", " in "+a.namespace))
			}
		}
	}
	if len(denied) > 0 {
		return []Check{found(Fail, seePermissions, "you may not %s", strings.Join(denied, ", "))}, nil
	}
	return passed("you may make every write of the %s and its rollback", c.Plan.Noun()), nil
}

// awsWrites returns the actions of a drain and its rollback, or of retire, with the ARNs that they act on.
func (c *checker) awsWrites() map[string][]string {
	needed := map[string][]string{}
	add := func(resource *string, actions ...string) {
		for _, action := range actions {
			needed[action] = append(needed[action], aws.ToString(resource))
		}
	}
	retiring := c.phase.Name == plan.Retire
	groupOfASG := map[string]string{}
	for _, managed := range c.scan.AWS.Nodegroups {
		if group, err := c.Group(aws.ToString(managed.NodegroupName)); err == nil && len(group.Pools) > 0 && managed.Resources != nil {
			if !retiring || group.Role == plan.Migrated && group.Owner == "" {
				add(managed.NodegroupArn, lo.Ternary(retiring, "eks:DeleteNodegroup", "eks:UpdateNodegroupConfig"))
			}
			for _, asg := range managed.Resources.AutoScalingGroups {
				groupOfASG[aws.ToString(asg.Name)] = group.Name
			}
		}
	}
	for _, asg := range c.scan.AWS.AutoScalingGroups {
		name := aws.ToString(asg.AutoScalingGroupName)
		switch group, err := c.Group(lo.ValueOr(groupOfASG, name, name)); {
		case err != nil || len(group.Pools) == 0:
		case !retiring:
			add(asg.AutoScalingGroupARN, "autoscaling:SuspendProcesses", "autoscaling:ResumeProcesses",
				"autoscaling:UpdateAutoScalingGroup", "autoscaling:TerminateInstanceInAutoScalingGroup")
		case !group.Managed && group.Role == plan.Migrated && group.Owner == "":
			add(asg.AutoScalingGroupARN, "autoscaling:DeleteAutoScalingGroup")
		}
	}
	return needed
}

func (c *checker) awsPermissions(ctx context.Context) ([]Check, error) {
	if c.Plan.Tuning != nil {
		return c.readsTypes(ctx)
	}
	unknown := func(err error) ([]Check, error) {
		return []Check{found(Unknown, "allow iam:SimulatePrincipalPolicy to have them checked", "IAM would not say what you may do: %v", err)}, nil
	}
	caller, err := sts.NewFromConfig(c.AWS).GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	if err != nil {
		return unknown(err)
	}
	needed := c.awsWrites()
	var denied, doubts []string
	for _, action := range slices.Sorted(maps.Keys(needed)) {
		pages := iam.NewSimulatePrincipalPolicyPaginator(iam.NewFromConfig(c.AWS), &iam.SimulatePrincipalPolicyInput{
			PolicySourceArn: aws.String(principalOf(aws.ToString(caller.Arn))), ActionNames: []string{action}, ResourceArns: needed[action],
			ContextEntries: []iamtypes.ContextEntry{{
				ContextKeyName: aws.String("aws:RequestedRegion"), ContextKeyType: iamtypes.ContextKeyTypeEnumString, ContextKeyValues: []string{c.AWS.Region},
			}},
		})
		for pages.HasMorePages() {
			page, err := pages.NextPage(ctx)
			if err != nil {
				return unknown(err)
			}
			for _, result := range page.EvaluationResults {
				if certain, doubt := denial(result); certain {
					denied = append(denied, action)
				} else if doubt != "" {
					doubts = append(doubts, action+" ("+doubt+")")
				}
			}
		}
	}
	switch {
	case len(denied) > 0:
		return []Check{found(c.from(plan.Cutover), seePermissions, "IAM denies you %s on the groups", strings.Join(lo.Uniq(denied), ", "))}, nil
	case len(doubts) > 0:
		return []Check{found(Unknown, "read those policies yourself before cutover",
			"IAM cannot simulate what decides %s", strings.Join(lo.Uniq(doubts), ", "))}, nil
	}
	return passed("IAM allows the writes to the groups"), nil
}

// denial tells a certain denial from one that a real request may not meet, and then names what is in doubt.
// The simulator denies under a service control policy whose condition it cannot evaluate, and says nothing of that condition.
func denial(result iamtypes.EvaluationResult) (certain bool, doubt string) {
	if detail := result.OrganizationsDecisionDetail; detail != nil && !detail.AllowedByOrganizations && result.EvalDecision != iamtypes.PolicyEvaluationDecisionTypeAllowed {
		return false, "a service control policy"
	}
	resources := result.ResourceSpecificResults
	if len(resources) == 0 {
		resources = []iamtypes.ResourceSpecificResult{{EvalResourceDecision: result.EvalDecision}}
	}
	var keys []string
	for _, resource := range resources {
		if resource.EvalResourceDecision == iamtypes.PolicyEvaluationDecisionTypeAllowed {
			continue
		}
		missing := slices.Concat(resource.MissingContextValues, result.MissingContextValues)
		if len(missing) == 0 {
			return true, ""
		}
		keys = append(keys, missing...)
	}
	if len(keys) == 0 {
		return false, ""
	}
	return false, "a condition on " + strings.Join(lo.Uniq(keys), " and ")
}

// principalOf turns the ARN of an assumed role into that of the role.
func principalOf(caller string) string {
	parsed, err := arn.Parse(caller)
	if err != nil || !strings.HasPrefix(parsed.Resource, "assumed-role/") {
		return caller
	}
	parsed.Service, parsed.Resource = "iam", "role/"+path.Base(path.Dir(parsed.Resource))
	return parsed.String()
}
