// Package agreement_test checks the plan's verdicts on fit against the real scheduler and Karpenter.
package agreement_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/karpentermigrate/karpenter-migrate/fixtures/sandbox"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/config"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
)

const (
	seed, workloads = 5, 210
	// quiet is how long nothing must be launched or bound before the pods left are taken to stay Pending.
	quiet = 20 * time.Second
	// stuck is the same, while a pod that was said to fit is among them.
	stuck = 4 * time.Minute
)

var (
	nodePools   = schema.GroupVersionResource{Group: "karpenter.sh", Version: "v1", Resource: "nodepools"}
	nodeClaims  = schema.GroupVersionResource{Group: "karpenter.sh", Version: "v1", Resource: "nodeclaims"}
	nodeClasses = schema.GroupVersionResource{Group: "karpenter.k8s.aws", Version: "v1", Resource: "ec2nodeclasses"}
)

func TestMain(m *testing.M) { sandbox.Main(m) }

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// predict plans for the cluster with the drafts in it, and returns why each that will not land does not.
func predict(t *testing.T, cluster snapshot.Snapshot, drafts []*draft) (*plan.Plan, map[string]string) {
	t.Helper()
	k := &cluster.Kubernetes
	k.Deployments = slices.Clone(k.Deployments)
	for _, d := range drafts {
		k.Deployments = append(k.Deployments, d.Deployment)
		if d.claim != nil {
			k.Claims, k.Volumes = append(k.Claims, d.claim), append(k.Volumes, d.volume)
		}
	}
	p := must(plan.Build(&cluster, config.Config{}))(t)
	refused := map[string]string{}
	for _, f := range p.Findings {
		if f.Code == "fit-unknown" {
			t.Fatalf("the plan is undecided: %s", f.Message)
		}
		if strings.HasPrefix(f.Code, "fit-") && f.Severity == finding.Blocker || f.Code == "fit-nowhere-today" {
			refused[strings.TrimPrefix(f.Subject, "Deployment/"+namespace+"/")] = f.Message
		}
	}
	return p, refused
}

func TestAThirdOfTheWorkloadsIsRefused(t *testing.T) {
	drafts := generate(seed, workloads)
	_, refused := predict(t, *must(emptyGroups())(t), drafts)
	for _, d := range drafts {
		if why := refused[d.Name]; (why != "") != strings.HasSuffix(d.trait, "true") {
			t.Errorf("%s (%s) has the verdict %q", d.Name, d.trait, why)
		}
	}
}

func TestTheRealControllerAgrees(t *testing.T) {
	cluster := must(emptyGroups())(t)
	box := sandbox.New(t, cluster, sandbox.Options{NodeBoot: time.Second})
	drafts := generate(seed, workloads)
	p, refused := predict(t, *cluster, drafts)

	ctx, create := t.Context(), metav1.CreateOptions{}
	for _, d := range drafts {
		if d.claim != nil {
			must(box.Client.CoreV1().PersistentVolumes().Create(ctx, d.volume, create))(t)
			must(box.Client.CoreV1().PersistentVolumeClaims(namespace).Create(ctx, d.claim, create))(t)
		}
		must(box.Client.AppsV1().Deployments(namespace).Create(ctx, d.Deployment, create))(t)
	}
	// With every pod waiting before there is a pool, Karpenter weighs them all in its first round.
	awaitPods(t, box, drafts)
	for _, object := range p.ObjectsAfter(plan.Finalize) {
		if object.PDB == nil {
			must(box.Dynamic.Resource(pick(object.NodePool != nil, nodePools, nodeClasses)).Create(ctx, must(object.Manifest())(t), create))(t)
		}
	}

	landed := settle(t, box, drafts, refused)
	agreed := 0
	for _, d := range drafts {
		switch why := refused[d.Name]; {
		case landed[d.Name] == (why == ""):
			agreed++
		case why == "":
			t.Errorf("%s (%s) was said to fit, and stays Pending", d.Name, d.trait)
		default:
			t.Logf("%s (%s) landed, against the verdict: %s", d.Name, d.trait, why)
		}
	}
	t.Logf("%d of %d verdicts match; %d workloads were said not to fit", agreed, len(drafts), len(refused))
	if agreed*100 < len(drafts)*98 {
		t.Error("fewer than 98% of the verdicts match")
	}
}

func awaitPods(t *testing.T, box *sandbox.Sandbox, drafts []*draft) {
	t.Helper()
	wanted := 0
	for _, d := range drafts {
		wanted += int(*d.Spec.Replicas)
	}
	for deadline := time.Now().Add(stuck); ; time.Sleep(2 * time.Second) {
		pods := must(box.Client.CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{LabelSelector: "app"}))(t).Items
		tried := slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return len(pod.Status.Conditions) == 0 })
		if len(tried) >= wanted {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("the scheduler has tried only %d of %d pods", len(tried), wanted)
		}
	}
}

// settle waits until launching and binding have stopped, and returns the workloads whose pods all have a node.
func settle(t *testing.T, box *sandbox.Sandbox, drafts []*draft, refused map[string]string) map[string]bool {
	t.Helper()
	last, since := "", time.Now()
	for {
		pods := must(box.Client.CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{}))(t).Items
		claims := must(box.Dynamic.Resource(nodeClaims).List(t.Context(), metav1.ListOptions{}))(t).Items
		bound := boundByApp(pods)
		landed, patience := map[string]bool{}, quiet
		for _, d := range drafts {
			landed[d.Name] = bound[d.Name] >= *d.Spec.Replicas
			if !landed[d.Name] && refused[d.Name] == "" {
				patience = stuck
			}
		}
		// A DaemonSet's pod that waits is about to preempt one that took its place.
		if slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.Labels["app"] == "" && pod.Spec.NodeName == "" }) {
			patience = stuck
		}
		if state := fmt.Sprint(len(pods), len(claims), bound); state != last {
			last, since = state, time.Now()
		}
		if time.Since(since) > patience {
			t.Logf("Karpenter launched %d nodes for %d pods", len(claims), len(pods))
			return landed
		}
		if len(claims) > len(drafts) {
			t.Fatalf("Karpenter keeps launching nodes: %d so far", len(claims))
		}
		time.Sleep(2 * time.Second)
	}
}

func boundByApp(pods []corev1.Pod) map[string]int32 {
	bound := map[string]int32{}
	for i := range pods {
		if pods[i].Spec.NodeName != "" && pods[i].DeletionTimestamp == nil {
			bound[pods[i].Labels["app"]]++
		}
	}
	return bound
}
