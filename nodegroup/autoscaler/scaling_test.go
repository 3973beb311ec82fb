package autoscaler_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/nodegroup/autoscaler"
)

const (
	discover = "--node-group-auto-discovery=asg:tag="
	options  = "k8s.io/cluster-autoscaler/node-template/autoscaling-options/"
)

// asg takes its tags as keys and values in turn.
func asg(name string, tags ...string) *asgtypes.AutoScalingGroup {
	group := &asgtypes.AutoScalingGroup{AutoScalingGroupName: &name, MinSize: aws.Int32(2), MaxSize: aws.Int32(20)}
	for i := 0; i < len(tags); i += 2 {
		group.Tags = append(group.Tags, asgtypes.TagDescription{Key: &tags[i], Value: &tags[i+1]})
	}
	return group
}

func priorities(text string) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "cluster-autoscaler-priority-expander"},
		Data:       map[string]string{"priorities": text},
	}
}

func TestDiscovery(t *testing.T) {
	ca := find(t, withArgs("--nodes=0:5:named", discover+"on,team=a", discover+"other,cluster/$(UNKNOWN)", discover+"k8s.io/cluster-autoscaler/prod"))
	managed := func(cluster string) *asgtypes.AutoScalingGroup {
		return autoscaler.ImpliedASG(&ekstypes.Nodegroup{NodegroupName: aws.String(cluster), ClusterName: &cluster})
	}
	for group, want := range map[*asgtypes.AutoScalingGroup]bool{
		asg("named"):                              true,
		asg("named-2"):                            false,
		asg("both-tags", "on", "x", "team", "a"):  true,
		asg("wrong-value", "on", "", "team", "b"): false,
		asg("one-tag", "team", "a"):               false,
		asg("second-flag", "other", ""):           true,
		managed("prod"):                           true,
		managed("staging"):                        false,
	} {
		scaling, ledger := ca.Scaling(group)
		if ca.Manages(group) != want || scaling.Autoscaled != want || (codes(ledger) == "group-not-autoscaled") == want {
			t.Errorf("%s: autoscaled %t, codes %q", *group.AutoScalingGroupName, scaling.Autoscaled, codes(ledger))
		}
	}
}

func TestScaling(t *testing.T) {
	prefixes := []string{"ignore-taint.cluster-autoscaler.kubernetes.io/", "startup-taint.cluster-autoscaler.kubernetes.io/"}
	defaults := nodegroup.Scaling{
		Min: 2, Max: 20, ScaleDown: true, UnneededTime: 10 * time.Minute, DelayAfterAdd: 10 * time.Minute,
		DrainParallelism: 1, EmptyParallelism: 10, StartupTaintPrefixes: prefixes,
	}
	var absent *autoscaler.Autoscaler
	if got, ledger := absent.Scaling(asg("a")); !cmp.Equal(defaults, got) || len(ledger) > 0 {
		t.Errorf("with no autoscaler: %+v, %v", got, ledger)
	}
	defaults.Autoscaled = true
	if got, _ := find(t, withArgs(discover+"on", "--cores-total=0:320000", "--max-drain-parallelism=x")).Scaling(asg("a", "on", "")); !cmp.Equal(defaults, got) {
		t.Errorf("with default and unreadable flags: %+v", got)
	}

	got, _ := find(t, withArgs("--nodes=1:7:a", "--scale-down-enabled=false", "--scale-down-unneeded-time=1h", "--scale-down-delay-after-add=0",
		"--max-drain-parallelism=3", "--max-scale-down-parallelism=6", "--max-empty-bulk-delete=2", "--max-nodes-total=40", "--cores-total=8:400",
		"--memory-total=0:1600", "--startup-taint=b", "--ignore-taint=a", "--startup-taint-prefix=z/")).Scaling(asg("a"))
	want := nodegroup.Scaling{
		Autoscaled: true, Min: 1, Max: 7, UnneededTime: time.Hour, DrainParallelism: 3, EmptyParallelism: 6,
		NodesTotal: 40, CoresTotal: 400, MemoryTotalGiB: 1600, StartupTaintKeys: []string{"a", "b"}, StartupTaintPrefixes: append(prefixes, "z/"),
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestTagsOverrideFlagsForOneGroup(t *testing.T) {
	ca := find(t, withArgs("--nodes=1:7:a", "--scale-down-unneeded-time=5m"))
	for _, c := range []struct {
		option, value string
		unneeded      time.Duration
		code          string
	}{
		{"scaledownunneededtime", "45m", 45 * time.Minute, ""},
		{"scaledownunneededtime", "45", 5 * time.Minute, "autoscaler-setting-unreadable"},
		{"scaledownutilizationthreshold", "0.2", 5 * time.Minute, "autoscaler-setting-no-equivalent"},
	} {
		if got, ledger := ca.Scaling(asg("a", options+c.option, c.value)); got.UnneededTime != c.unneeded || codes(ledger) != c.code {
			t.Errorf("%s=%s: %s, %q", c.option, c.value, got.UnneededTime, codes(ledger))
		}
	}
}

func TestPrioritiesBecomeWeights(t *testing.T) {
	config := priorities("-5: [fallback]\n9000: [spot]\n40: [general, spot]\n")
	ca := find(t, withArgs(discover+"on", "--expander=priority,least-waste"), config)
	for name, want := range map[string]int32{"eks-spot-1": 30, "eks-general-1": 20, "fallback": 10, "unlisted": 0} {
		if got, _ := ca.Scaling(asg(name, "on", "")); got.Weight != want {
			t.Errorf("%s: weight %d, want %d", name, got.Weight, want)
		}
	}
	if codes(ca.Ledger) != "" {
		t.Errorf("codes: %s", codes(ca.Ledger))
	}
	if got, _ := find(t, withArgs(discover+"on"), config).Scaling(asg("spot", "on", "")); got.Weight != 0 {
		t.Errorf("weight %d without the priority expander", got.Weight)
	}
}

func TestWeightsKeepTheirOrderAndRange(t *testing.T) {
	for _, levels := range []int{1, 10, 11, 100, 250} {
		var text string
		for level := range levels {
			text += fmt.Sprintf("%d: ['^g%d$']\n", level*7, level)
		}
		ca := find(t, withArgs(discover+"on", "--expander=priority"), priorities(text))
		var previous int32
		for level := range levels {
			got, _ := ca.Scaling(asg(fmt.Sprint("g", level), "on", ""))
			if got.Weight < max(1, previous) || got.Weight > 100 || levels <= 100 && got.Weight == previous {
				t.Fatalf("%d levels: weight %d follows %d", levels, got.Weight, previous)
			}
			previous = got.Weight
		}
	}
}

func TestUnusablePrioritiesAreReported(t *testing.T) {
	elsewhere := priorities("1: [a]")
	elsewhere.Namespace = "other"
	for _, config := range []*corev1.ConfigMap{elsewhere, priorities(""), priorities("high: [a]"), priorities("1: ['(']")} {
		if got := codes(find(t, withArgs("--expander=priority"), config).Ledger); got != "autoscaler-priorities-unknown" {
			t.Errorf("%q: codes %q", config.Data, got)
		}
	}
	if got := codes(find(t, withArgs("--expander=priority", "--namespace=other"), elsewhere).Ledger); got != "" {
		t.Errorf("in the namespace of --namespace: codes %q", got)
	}
}
