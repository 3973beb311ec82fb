package snapshot

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot/internal/account"
)

// AWSOptions tell ScanAWS what only Kubernetes or a plan can know.
type AWSOptions struct {
	// Nodes and ASGs find the self-managed groups that no tag ties to the cluster.
	Nodes []*corev1.Node
	ASGs  []string
	// GroupsOnly reads just what nodegroup.Resolve needs: no security groups, instance
	// types, prices, hooks, scheduled actions, access entries, routes or account defaults.
	GroupsOnly bool
}

// ScanAWS reads the AWS part of a snapshot. Reads that fail become gaps, unless no group can be read.
func ScanAWS(ctx context.Context, cluster string, config aws.Config, options AWSOptions) (*Snapshot, error) {
	members := account.Members{Nodes: options.Nodes, Claims: func(group *asgtypes.AutoScalingGroup) bool {
		return slices.Contains(options.ASGs, aws.ToString(group.AutoScalingGroupName))
	}}
	return scanAWS(ctx, config, account.Request{
		Cluster: cluster, GroupsOnly: options.GroupsOnly,
		Members: func(context.Context) (account.Members, error) { return members, nil },
	})
}

// ScanTypes reads only the instance types that the nodes and the pools may use, and the zones that offer them. Reads that fail become gaps.
func ScanTypes(ctx context.Context, config aws.Config, nodes []*corev1.Node, pools []*karpv1.NodePool) (*Snapshot, error) {
	result, err := account.ReadTypes(ctx, config, account.Members{Nodes: nodes, Pools: pools})
	if err != nil {
		return nil, err
	}
	return snapshotOf(result), nil
}

func scanAWS(ctx context.Context, config aws.Config, request account.Request) (*Snapshot, error) {
	result, err := account.Read(ctx, config, request)
	if errors.Is(err, account.ErrNoCluster) {
		return nil, &InputError{Cause: fmt.Sprintf("this AWS account and region have no EKS cluster named %q", request.Cluster),
			Fix: "Check the name with aws eks list-clusters, and check --region and --profile"}
	} else if err != nil {
		return nil, err
	}
	return snapshotOf(result), nil
}

func snapshotOf(result *account.Result) *Snapshot {
	s := &Snapshot{AWS: result.Inventory}
	sortInventory(&s.AWS)
	for _, failure := range result.Failures {
		s.Gaps = append(s.Gaps, Gap(failure))
	}
	s.Gaps = sortGaps(s.Gaps)
	priced := slices.AppendSeq(slices.Collect(maps.Keys(result.OnDemand)), maps.Keys(result.Spot))
	slices.Sort(priced)
	for _, name := range slices.Compact(priced) {
		s.Prices = append(s.Prices, Price{InstanceType: name, OnDemand: result.OnDemand[name], Spot: result.Spot[name]})
	}
	return s
}
