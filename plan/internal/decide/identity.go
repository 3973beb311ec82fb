package decide

import (
	"cmp"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"github.com/karpentermigrate/karpenter-migrate/plan/planfile"
)

// identifyCluster falls back on the groups when the cluster was not described.
func identifyCluster(in *Input, groups []*Group) planfile.Cluster {
	var id planfile.Cluster
	if cluster := in.Snapshot.AWS.Cluster; cluster != nil {
		id.Name, id.ARN, id.Version = aws.ToString(cluster.Name), aws.ToString(cluster.Arn), aws.ToString(cluster.Version)
	}
	arns := []string{id.ARN}
	for _, g := range groups {
		id.Name = cmp.Or(id.Name, g.ClusterName)
		if g.Nodegroup != nil {
			arns = append(arns, aws.ToString(g.Nodegroup.NodegroupArn))
		} else if g.ASG != nil {
			arns = append(arns, aws.ToString(g.ASG.AutoScalingGroupARN))
		}
	}
	for _, text := range arns {
		parsed, err := arn.Parse(text)
		if err != nil {
			continue
		}
		id.Account, id.Region = parsed.AccountID, parsed.Region
		if id.ARN == "" && id.Name != "" {
			parsed.Service, parsed.Resource = "eks", "cluster/"+id.Name
			id.ARN = parsed.String()
		}
		break
	}
	return id
}
