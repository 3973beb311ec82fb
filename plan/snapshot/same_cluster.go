package snapshot

import (
	"bytes"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
)

// checkSameCluster refuses a kubeconfig for another cluster. The server's address
// proves nothing, as people use proxies. in holds all the region's Auto Scaling groups.
func checkSameCluster(name string, in *nodegroup.Inventory, rootCA []byte, nodes []*corev1.Node) error {
	var authority []byte
	if in.Cluster != nil && in.Cluster.CertificateAuthority != nil {
		authority, _ = base64.StdEncoding.DecodeString(aws.ToString(in.Cluster.CertificateAuthority.Data)) // Unusable data is no evidence.
	}
	ours, theirs := certificates(authority), certificates(rootCA)
	if slices.ContainsFunc(ours, func(a []byte) bool {
		return slices.ContainsFunc(theirs, func(b []byte) bool { return bytes.Equal(a, b) })
	}) {
		return nil
	}
	instances := instancesOf(name, in)
	if slices.ContainsFunc(nodes, func(node *corev1.Node) bool { return instances[nodegroup.InstanceID(node)] }) {
		return nil
	}
	var evidence string
	switch {
	case len(ours) > 0 && len(theirs) > 0:
		evidence = "their certificate authorities differ"
	case len(instances) > 0 && len(nodes) > 0:
		evidence = "none of its nodes is an instance of that cluster's groups"
	default:
		return nil
	}
	return &InputError{Cause: fmt.Sprintf("the kubeconfig points at another cluster than %q: %s", name, evidence),
		Fix: "Choose the right one with --context, or run aws eks update-kubeconfig for it"}
}

// nodesAreStrangers spots saved files whose AWS side is of one cluster and whose
// Kubernetes side is of another: both have instances, and they share none.
func nodesAreStrangers(cluster string, s *Snapshot) bool {
	nodes := map[string]bool{}
	for _, node := range s.Kubernetes.Nodes {
		if id := nodegroup.InstanceID(node); id != "" && node.Labels[karpv1.NodePoolLabelKey] == "" {
			nodes[id] = true
		}
	}
	for _, group := range s.AWS.AutoScalingGroups {
		if slices.ContainsFunc(group.Instances, func(instance asgtypes.Instance) bool { return nodes[aws.ToString(instance.InstanceId)] }) {
			return false
		}
	}
	return len(nodes) > 0 && len(instancesOf(cluster, &s.AWS)) > 0
}

func certificates(bundle []byte) (all [][]byte) {
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		all = append(all, block.Bytes)
	}
	return all
}

// instancesOf goes by what AWS alone says about a group, never by its nodes.
func instancesOf(cluster string, in *nodegroup.Inventory) map[string]bool {
	managed := map[string]bool{}
	for _, group := range in.Nodegroups {
		if group.Resources != nil {
			for _, asg := range group.Resources.AutoScalingGroups {
				managed[aws.ToString(asg.Name)] = true
			}
		}
	}
	namesCluster := func(tag asgtypes.TagDescription) bool {
		key := aws.ToString(tag.Key)
		return key == "kubernetes.io/cluster/"+cluster || key == "k8s.io/cluster-autoscaler/"+cluster
	}
	instances := map[string]bool{}
	for _, group := range in.AutoScalingGroups {
		if managed[aws.ToString(group.AutoScalingGroupName)] || slices.ContainsFunc(group.Tags, namesCluster) {
			for _, instance := range group.Instances {
				instances[aws.ToString(instance.InstanceId)] = true
			}
		}
	}
	return instances
}
