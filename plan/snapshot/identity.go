package snapshot

import (
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot/internal/dump"
)

// identity holds the facts of which one cluster has only one, to catch files from two.
type identity map[string]sighting

type sighting struct{ value, place string }

func (id identity) note(fact, value string, o dump.Object) error {
	first, seen := id[fact]
	switch {
	case value == "":
	case !seen:
		id[fact] = sighting{value, o.Place()}
	case first.value != value:
		return o.Fault(fmt.Sprintf("the input mixes two clusters: the %s is %.100q here, but %.100q at %s", fact, value, first.value, first.place),
			"Plan one cluster at a time, each from its own folder")
	}
	return nil
}

func (id identity) noteResource(value any, o dump.Object) error {
	var name, address *string
	switch v := value.(type) {
	case *ekstypes.Cluster:
		name, address = v.Name, v.Arn
	case *ekstypes.Nodegroup:
		name, address = v.ClusterName, v.NodegroupArn
	case *ekstypes.AccessEntry:
		name = v.ClusterName
	}
	parsed, _ := arn.Parse(aws.ToString(address)) // Without an ARN there is less to compare.
	for _, fact := range [][2]string{{"cluster name", aws.ToString(name)}, {"region", parsed.Region}, {"account", parsed.AccountID}} {
		if err := id.note(fact[0], fact[1], o); err != nil {
			return err
		}
	}
	return nil
}

func (id identity) noteObject(k *kind, decoded object, o dump.Object) error {
	switch name := nameOf(decoded); {
	case k.Kind == "Node" && decoded.GetLabels()["eks.amazonaws.com/compute-type"] != "hybrid":
		return id.note("region", decoded.GetLabels()[corev1.LabelTopologyRegion], o)
	// These last as long as their cluster does.
	case k.Kind == "Namespace" && name.name == "kube-system",
		k.Kind == "Service" && name == objectName{"default", "kubernetes"},
		k.Kind == "DaemonSet" && name == objectName{"kube-system", "kube-proxy"}:
		return id.note("UID of "+k.Kind+" "+name.name, string(decoded.GetUID()), o)
	}
	return nil
}
