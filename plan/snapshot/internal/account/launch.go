package account

import (
	"cmp"
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
)

var (
	describeTemplates      = call{what: "launch templates", action: "ec2:DescribeLaunchTemplateVersions"}
	describeConfigurations = call{what: "launch configurations", action: "autoscaling:DescribeLaunchConfigurations"}
)

type templateVersion struct{ id, name, version string }

// template reads the version that a group names. EC2 resolves $Latest and $Default.
func (r *reader) template(ctx context.Context, id, name, version *string) {
	// EC2 refuses a request with both an ID and a name.
	if id != nil {
		name = nil
	}
	wanted := templateVersion{aws.ToString(id), aws.ToString(name), cmp.Or(aws.ToString(version), "$Default")}
	if wanted.id+wanted.name == "" || !r.isFirstAsk(wanted) {
		return
	}
	r.do(ctx, describeTemplates, func() error {
		input := &ec2.DescribeLaunchTemplateVersionsInput{LaunchTemplateId: id, LaunchTemplateName: name, Versions: []string{wanted.version}}
		// Planning reports a deleted template against the group that names it.
		return unlessGone(pages(ctx, ec2.NewDescribeLaunchTemplateVersionsPaginator(r.EC2, input), func(page *ec2.DescribeLaunchTemplateVersionsOutput) {
			keep(r, &r.Inventory.LaunchTemplateVersions, page.LaunchTemplateVersions...)
		}))
	})
}

func (r *reader) groupTemplates(ctx context.Context) {
	r.templatesOf(ctx, r.Inventory.AutoScalingGroups)
}

// templatesOf reads Auto Scaling groups' templates. For a managed group that is EKS's copy.
func (r *reader) templatesOf(ctx context.Context, groups []asgtypes.AutoScalingGroup) {
	var specs []*asgtypes.LaunchTemplateSpecification
	for _, group := range groups {
		specs = append(specs, group.LaunchTemplate)
		if policy := group.MixedInstancesPolicy; policy != nil && policy.LaunchTemplate != nil {
			specs = append(specs, policy.LaunchTemplate.LaunchTemplateSpecification)
		}
		for _, override := range overrides(&group) {
			specs = append(specs, override.LaunchTemplateSpecification)
		}
	}
	each(specs, func(spec *asgtypes.LaunchTemplateSpecification) {
		if spec != nil {
			r.template(ctx, spec.LaunchTemplateId, spec.LaunchTemplateName, spec.Version)
		}
	})
}

func overrides(group *asgtypes.AutoScalingGroup) []asgtypes.LaunchTemplateOverrides {
	if policy := group.MixedInstancesPolicy; policy != nil && policy.LaunchTemplate != nil {
		return policy.LaunchTemplate.Overrides
	}
	return nil
}

func (r *reader) launchConfigurations(ctx context.Context) {
	var names []string
	for _, group := range r.Inventory.AutoScalingGroups {
		names = append(names, aws.ToString(group.LaunchConfigurationName))
	}
	each(batches(names, 50), func(names []string) {
		r.do(ctx, describeConfigurations, func() error {
			input := &autoscaling.DescribeLaunchConfigurationsInput{LaunchConfigurationNames: names}
			return pages(ctx, autoscaling.NewDescribeLaunchConfigurationsPaginator(r.AutoScaling, input), func(page *autoscaling.DescribeLaunchConfigurationsOutput) {
				keep(r, &r.Inventory.LaunchConfigurations, page.LaunchConfigurations...)
			})
		})
	})
}
