package rules

import (
	"slices"
)

const (
	disks               = "`blockDeviceMappings`"
	securityGroups      = "`securityGroupSelectorTerms`"
	metadata            = "`metadataOptions`"
	userData            = "`userData`, `kubelet`, and NodePool labels and taints"
	reservations        = "`capacityReservationSelectorTerms` (Karpenter 1.3)"
	noReservationGroups = "Karpenter selects reservations by id or tag, not by resource group."
	noField             = "An EC2NodeClass has no such field."
	noKernel            = "Only paravirtual AMIs use it."
	noEBSOptimized      = "Current instance types are always EBS-optimized."
	noVirtualName       = "NVMe instance store is attached without a mapping. Older types' is not attached."
)

// LaunchTemplate has the rules for a launch template's data.
var LaunchTemplate = Table{Title: "Launch templates", Rules: slices.Concat(
	describes("Operator MetadataOptions.State"),
	becomes("ImageId", "`amiSelectorTerms`"),
	becomes("InstanceType InstanceMarketOptions.MarketType", requirements),
	becomes("InstanceRequirements", "See instance attributes"),
	becomes("IamInstanceProfile.Arn IamInstanceProfile.Name", "`role`, or `instanceProfile` when its role is unknown"),
	becomes("SecurityGroupIds SecurityGroups", securityGroups),
	becomes("TagSpecifications.ResourceType TagSpecifications.Tags.Key TagSpecifications.Tags.Value", "`tags`"),
	becomes("UserData", userData),
	becomes("Monitoring.Enabled", "`detailedMonitoring`"),
	under("BlockDeviceMappings",
		becomes("DeviceName", disks),
		under("Ebs", becomes("DeleteOnTermination Encrypted Iops KmsKeyId SnapshotId Throughput VolumeInitializationRate VolumeSize "+
			"VolumeType", disks)),
		raises("setting-lost", "Ebs.EbsCardIndex", noField),
		becomes("NoDevice", "Finding `setting-lost`: a class cannot suppress a device"),
		moot("VirtualName", noVirtualName),
	),
	under("CapacityReservationSpecification",
		becomes("CapacityReservationPreference CapacityReservationTarget.CapacityReservationId", reservations),
		raises("setting-lost", "CapacityReservationTarget.CapacityReservationResourceGroupArn", noReservationGroups),
	),
	under("CpuOptions",
		becomes("NestedVirtualization", "`cpuOptions` (Karpenter 1.13)"),
		raises("setting-lost", "CoreCount ThreadsPerCore", "New nodes have all their type's cores and threads."),
		raises("setting-essential", "AmdSevSnp", "New nodes would run without memory attestation.", "disabled"),
	),
	under("MetadataOptions",
		becomes("HttpEndpoint HttpProtocolIpv6 HttpPutResponseHopLimit HttpTokens", metadata),
		raises("setting-lost", "InstanceMetadataTags", "New nodes cannot read their tags from instance metadata.", "disabled"),
	),
	under("InstanceMarketOptions.SpotOptions",
		raises("setting-lost", "MaxPrice", noSpotPrice),
		moot("BlockDurationMinutes InstanceInterruptionBehavior SpotInstanceType ValidUntil",
			"Karpenter's spot instances are one-time, and end when interrupted."),
	),
	under("NetworkInterfaces",
		becomes("AssociatePublicIpAddress", "`associatePublicIPAddress`"),
		becomes("Groups", securityGroups),
		becomes("SubnetId", "`subnetSelectorTerms`, when the group names no subnets"),
		becomes("DeviceIndex InterfaceType NetworkCardIndex", "`networkInterfaces` (Karpenter 1.11); EFA follows pods' requests"),
		becomes("Ipv4PrefixCount Ipv6PrefixCount", "`ipPrefixCount` (Karpenter 1.8)"),
		under("ConnectionTrackingSpecification",
			becomes("TcpEstablishedTimeout UdpStreamTimeout UdpTimeout", "`connectionTracking` (Karpenter 1.13)")),
		moot("DeleteOnTermination Description", "Karpenter's interfaces have no description, and go with their instance."),
		moot("Ipv6AddressCount PrimaryIpv6", "Karpenter assigns one IPv6 address in an IPv6 cluster. Otherwise the subnet decides."),
		raises("setting-lost", "AssociateCarrierIpAddress EnaQueueCount EnaSrdSpecification SecondaryPrivateIpAddressCount", noField),
		raises("setting-essential", "Ipv4Prefixes Ipv6Addresses Ipv6Prefixes NetworkInterfaceId PrivateIpAddress PrivateIpAddresses",
			"Karpenter cannot give a node a fixed address or interface."),
	),
	under("Placement",
		becomes("GroupId GroupName", "`placementGroupSelector` (Karpenter 1.11)"),
		becomes("Tenancy", "A tenancy requirement (Karpenter 1.9); `host` is a blocker"),
		moot("AvailabilityZone AvailabilityZoneId SpreadDomain", "The group's subnets decide, as they do today."),
		raises("setting-lost", "PartitionNumber", "Karpenter chooses the partition."),
		raises("setting-essential", "Affinity HostId HostResourceGroupArn", "Karpenter cannot launch on Dedicated Hosts.", "default"),
	),
	under("PrivateDnsNameOptions",
		raises("setting-lost", "HostnameType", "New nodes are named as their subnet says.", "ip-name"),
		raises("setting-lost", "EnableResourceNameDnsAAAARecord EnableResourceNameDnsARecord",
			"New nodes get the DNS records that their subnet says."),
	),
	raises("ssh-access-ends", "KeyName", noSSH),
	raises("setting-lost", "CreditSpecification.CpuCredits", "Burstable nodes get the account's default credit mode."),
	raises("setting-lost", "DisableApiStop DisableApiTermination", "Karpenter's instances have no stop or termination protection."),
	raises("setting-lost", "ElasticGpuSpecifications ElasticInferenceAccelerators HibernationOptions.Configured LicenseSpecifications", noField),
	raises("setting-lost", "NetworkPerformanceOptions.BandwidthWeighting", noField, "default"),
	raises("setting-essential", "EnclaveOptions.Enabled", "Karpenter cannot enable Nitro Enclaves."),
	raises("setting-essential", "SecondaryInterfaces", "Karpenter cannot attach secondary networks."),
	moot("EbsOptimized", noEBSOptimized),
	moot("InstanceInitiatedShutdownBehavior MaintenanceOptions.AutoRecovery", "EC2's default applies."),
	moot("KernelId RamDiskId", noKernel),
)}

// LaunchConfiguration has the rules for a launch configuration.
var LaunchConfiguration = Table{Title: "Launch configurations", Rules: slices.Concat(
	describes("CreatedTime LaunchConfigurationARN LaunchConfigurationName"),
	becomes("ImageId", "`amiSelectorTerms`"),
	becomes("InstanceType", requirements),
	becomes("PlacementTenancy", "A tenancy requirement (Karpenter 1.9)"),
	becomes("AssociatePublicIpAddress", "`associatePublicIPAddress`"),
	becomes("IamInstanceProfile", "`role`, or `instanceProfile` when its role is unknown"),
	becomes("InstanceMonitoring.Enabled", "`detailedMonitoring`"),
	becomes("SecurityGroups", securityGroups),
	becomes("UserData", userData),
	under("MetadataOptions", becomes("HttpEndpoint HttpPutResponseHopLimit HttpTokens", metadata)),
	under("BlockDeviceMappings",
		becomes("DeviceName", disks),
		under("Ebs", becomes("DeleteOnTermination Encrypted Iops SnapshotId Throughput VolumeSize VolumeType", disks)),
		becomes("NoDevice", "Finding `setting-lost`: a class cannot suppress a device"),
		moot("VirtualName", noVirtualName),
	),
	raises("setting-lost", "SpotPrice", "The pool is spot. "+noSpotPrice),
	raises("ssh-access-ends", "KeyName", noSSH),
	moot("ClassicLinkVPCId ClassicLinkVPCSecurityGroups", "EC2-Classic is retired."),
	moot("EbsOptimized", noEBSOptimized),
	moot("KernelId RamdiskId", noKernel),
)}
