package nodegroup

import (
	"cmp"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/aws"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// Launch is what a group starts its instances from.
type Launch struct {
	// ID, Name and Version identify the group's own launch template. Version is
	// a number once the template has been read. A launch configuration has only a Name.
	ID, Name, Version string
	// Missing is set when the group names a template or configuration that the input lacks.
	Missing bool
	// Data is the version in use, or the launch configuration in the same shape.
	// It is never nil. Only its user data is the user's.
	Data *ec2types.ResponseLaunchTemplateData
	// Generated is the template that EKS writes for a managed group's Auto
	// Scaling group, with EKS's defaults filled in. It is never nil.
	Generated *ec2types.ResponseLaunchTemplateData
	// Configuration is set for a group that uses a launch configuration.
	Configuration *asgtypes.LaunchConfiguration
}

// ImageID returns the AMI that instances start from, if the input shows it.
func (l Launch) ImageID() string {
	return cmp.Or(aws.ToString(l.Data.ImageId), aws.ToString(l.Generated.ImageId))
}

func noLaunch() Launch {
	return Launch{Data: &ec2types.ResponseLaunchTemplateData{}, Generated: &ec2types.ResponseLaunchTemplateData{}}
}

func (inv *Inventory) templateLaunch(id, name, version *string) Launch {
	launch := noLaunch()
	launch.ID, launch.Name = aws.ToString(id), aws.ToString(name)
	launch.Version = cmp.Or(aws.ToString(version), "$Default")
	found := inv.templateVersion(launch.ID, launch.Name, launch.Version)
	if found == nil {
		launch.Missing = true
		return launch
	}
	launch.ID = cmp.Or(launch.ID, aws.ToString(found.LaunchTemplateId))
	launch.Name = cmp.Or(launch.Name, aws.ToString(found.LaunchTemplateName))
	launch.Version = strconv.FormatInt(aws.ToInt64(found.VersionNumber), 10)
	launch.Data = cmp.Or(found.LaunchTemplateData, launch.Data)
	return launch
}

func (inv *Inventory) templateVersion(id, name, version string) *ec2types.LaunchTemplateVersion {
	var latest *ec2types.LaunchTemplateVersion
	for i := range inv.LaunchTemplateVersions {
		v := &inv.LaunchTemplateVersions[i]
		if id != "" && id != aws.ToString(v.LaunchTemplateId) || id == "" && name != aws.ToString(v.LaunchTemplateName) {
			continue
		}
		number := aws.ToInt64(v.VersionNumber)
		if version == strconv.FormatInt(number, 10) || version == "$Default" && aws.ToBool(v.DefaultVersion) {
			return v
		}
		if version == "$Latest" && (latest == nil || number > aws.ToInt64(latest.VersionNumber)) {
			latest = v
		}
	}
	return latest
}

func (inv *Inventory) asgLaunch(asg *asgtypes.AutoScalingGroup) Launch {
	spec := asg.LaunchTemplate
	if policy := asg.MixedInstancesPolicy; policy != nil && policy.LaunchTemplate != nil {
		spec = cmp.Or(policy.LaunchTemplate.LaunchTemplateSpecification, spec)
	}
	if spec != nil {
		return inv.templateLaunch(spec.LaunchTemplateId, spec.LaunchTemplateName, spec.Version)
	}
	launch := noLaunch()
	launch.Name, launch.Missing = aws.ToString(asg.LaunchConfigurationName), true
	for i := range inv.LaunchConfigurations {
		if config := &inv.LaunchConfigurations[i]; aws.ToString(config.LaunchConfigurationName) == launch.Name {
			launch.Configuration, launch.Data, launch.Missing = config, asTemplate(config), false
		}
	}
	return launch
}

func asTemplate(config *asgtypes.LaunchConfiguration) *ec2types.ResponseLaunchTemplateData {
	data := &ec2types.ResponseLaunchTemplateData{
		ImageId:          config.ImageId,
		InstanceType:     ec2types.InstanceType(aws.ToString(config.InstanceType)),
		SecurityGroupIds: config.SecurityGroups,
		UserData:         config.UserData,
		KeyName:          config.KeyName,
		EbsOptimized:     config.EbsOptimized,
		KernelId:         config.KernelId,
		RamDiskId:        config.RamdiskId,
	}
	if aws.ToString(config.IamInstanceProfile) != "" {
		data.IamInstanceProfile = &ec2types.LaunchTemplateIamInstanceProfileSpecification{Name: config.IamInstanceProfile}
	}
	if config.InstanceMonitoring != nil {
		data.Monitoring = &ec2types.LaunchTemplatesMonitoring{Enabled: config.InstanceMonitoring.Enabled}
	}
	if config.AssociatePublicIpAddress != nil {
		data.NetworkInterfaces = []ec2types.LaunchTemplateInstanceNetworkInterfaceSpecification{
			{AssociatePublicIpAddress: config.AssociatePublicIpAddress},
		}
	}
	if tenancy := aws.ToString(config.PlacementTenancy); tenancy != "" {
		data.Placement = &ec2types.LaunchTemplatePlacement{Tenancy: ec2types.Tenancy(tenancy)}
	}
	if aws.ToString(config.SpotPrice) != "" {
		data.InstanceMarketOptions = &ec2types.LaunchTemplateInstanceMarketOptions{
			MarketType:  ec2types.MarketTypeSpot,
			SpotOptions: &ec2types.LaunchTemplateSpotMarketOptions{MaxPrice: config.SpotPrice},
		}
	}
	if options := config.MetadataOptions; options != nil {
		data.MetadataOptions = &ec2types.LaunchTemplateInstanceMetadataOptions{
			HttpEndpoint:            ec2types.LaunchTemplateInstanceMetadataEndpointState(options.HttpEndpoint),
			HttpTokens:              ec2types.LaunchTemplateHttpTokensState(options.HttpTokens),
			HttpPutResponseHopLimit: options.HttpPutResponseHopLimit,
		}
	}
	for _, device := range config.BlockDeviceMappings {
		mapping := ec2types.LaunchTemplateBlockDeviceMapping{DeviceName: device.DeviceName, VirtualName: device.VirtualName}
		if aws.ToBool(device.NoDevice) {
			mapping.NoDevice = aws.String("")
		}
		if ebs := device.Ebs; ebs != nil {
			mapping.Ebs = &ec2types.LaunchTemplateEbsBlockDevice{
				DeleteOnTermination: ebs.DeleteOnTermination, Encrypted: ebs.Encrypted, Iops: ebs.Iops,
				SnapshotId: ebs.SnapshotId, Throughput: ebs.Throughput, VolumeSize: ebs.VolumeSize,
				VolumeType: ec2types.VolumeType(aws.ToString(ebs.VolumeType)),
			}
		}
		data.BlockDeviceMappings = append(data.BlockDeviceMappings, mapping)
	}
	return data
}
