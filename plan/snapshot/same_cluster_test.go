package snapshot_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
)

func TestNodesOfAnotherClusterAreRefused(t *testing.T) {
	const files = `{"cluster": {"name": "prod", "arn": "arn:aws:eks:us-east-1:111122223333:cluster/prod", "version": "1.34"}}
{"AutoScalingGroups": [{"AutoScalingGroupName": "workers", "MinSize": 0, "MaxSize": 3, "DesiredCapacity": 1,
  "Tags": [{"Key": "kubernetes.io/cluster/%s", "Value": "owned"}], "Instances": [%s]}]}
{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a", "labels": {%s}}, "spec": {"providerID": "aws:///us-east-1a/%s"}}`
	const instance = `{"InstanceId": "i-0123"}`
	for name, test := range map[string]struct {
		cluster, instances, labels, node string
		refused                          bool
	}{
		"no instance in common":    {"prod", instance, "", "i-0456", true},
		"the node is the group's":  {"prod", instance, "", "i-0123", false},
		"the group is empty":       {"prod", "", "", "i-0456", false},
		"the group is not its own": {"other", instance, "", "i-0456", false},
		"the node is Karpenter's":  {"prod", instance, `"karpenter.sh/nodepool": "a"`, "i-0456", false},
		"the node is Fargate's":    {"prod", instance, "", "0456/fargate-ip-10-0-0-1", false},
	} {
		_, err := snapshot.Load([]string{"-"}, strings.NewReader(fmt.Sprintf(files, test.cluster, test.instances, test.labels, test.node)), nil)
		if (err != nil) != test.refused || err != nil && !strings.Contains(err.Error(), "two clusters") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
