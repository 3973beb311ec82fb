package migrate_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/gate"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/planfile"
)

// These are of a tuning on a cluster that does not hold still.

func (s *simulated) mustTuneMeanwhile(write string, meanwhile func()) {
	s.t.Helper()
	if err := s.tuneMeanwhile(write, meanwhile); err != nil {
		s.t.Fatal(err)
	}
	s.assertTuned(s.plan)
}

func TestATuningOutlastsWhatChangesInABatch(t *testing.T) {
	for name, change := range map[string]struct {
		do   func(*simulated)
		want string
	}{
		"a deploy":     {func(s *simulated) { s.mergeIntoDeployment("default", "web", newRelease) }, allCheap},
		"more pods":    {func(s *simulated) { s.setReplicas("default", "web", 12) }, "map[c6a.xlarge:6]"},
		"fewer pods":   {func(s *simulated) { s.setReplicas("default", "web", 4) }, "map[c6a.xlarge:2]"},
		"a closed PDB": {func(s *simulated) { s.allowDisruptions("web", "0") }, ""},
	} {
		for _, write := range []string{"patch nodes", "delete pods", "delete nodeclaims"} {
			t.Run(name+" after "+write, func(t *testing.T) {
				afterFinalize(t, func(s *simulated) {
					s.planTuning("pace: {batchNodes: 2}")
					s.mustTuneMeanwhile(write, func() { time.AfterFunc(0, func() { change.do(s) }) })
					if s.settled(); change.want != "" {
						s.assertTypes(change.want)
					} else if n := len(s.workNodes()); n != 4 {
						s.t.Errorf("it has left %d nodes for the four that it found", n)
					}
				})
			})
		}
	}
}

func TestATuningWaitsOutAPassingHold(t *testing.T) {
	for _, passes := range []bool{true, false} {
		afterFinalize(t, func(s *simulated) {
			s.planTuning("")
			s.allowDisruptions("web", "1")
			ill := s.podsNamed("web")[0]
			s.patchNode(ill.Spec.NodeName, `{"metadata":{"annotations":{"karpenter.sh/do-not-disrupt":"true"}}}`)
			cure := s.sicken("web", func(pod *corev1.Pod) bool { return pod.UID == ill.UID })
			if passes {
				time.AfterFunc(2*time.Minute, cure)
			}
			s.run(through(planfile.Calm))
			if s.untuned() != lo.Ternary(passes, 1, 4) || s.said("is left alone, since Deployment/default/web") == passes {
				s.t.Errorf("%d old nodes are left, or a lasting hold is not named", s.untuned())
			}
		})
	}
}

func TestASlowShutdownHoldsUpNoOtherNode(t *testing.T) {
	sc := newScene(t, roomy(), byCordon)
	sc.consented = []string{"Pod/default/session"}
	sc.play(t, func(s *simulated) {
		s.run(through(plan.Finalize))
		s.planTuning(nodeByNode)
		s.startBarePod("session", s.workNodes()[0].Name)
		time.Sleep(time.Second)
		if err := s.Connect().Kube.CoreV1().Pods("default").Delete(s.t.Context(), "session", *metav1.NewDeleteOptions(3 * 3600)); err != nil {
			s.t.Fatal(err)
		}
		if took := s.mustRunAs(s.Connect(), migrate.Options{}, through(planfile.Calm)); took > time.Hour || s.untuned() != 1 {
			s.t.Errorf("it took %s, and left %d old nodes", took, s.untuned())
		}
		s.assertSaid("is left alone, since pod default/session is shutting down")
	})
}

// busyKube takes seconds to create a pod.
type (
	busyKube struct{ *fake.Clientset }
	busyCore struct{ typedv1.CoreV1Interface }
	busyPods struct{ typedv1.PodInterface }
)

func (k busyKube) CoreV1() typedv1.CoreV1Interface { return busyCore{k.Clientset.CoreV1()} }

func (c busyCore) Pods(namespace string) typedv1.PodInterface {
	return busyPods{c.CoreV1Interface.Pods(namespace)}
}

func (p busyPods) Create(ctx context.Context, pod *corev1.Pod, options metav1.CreateOptions) (*corev1.Pod, error) {
	time.Sleep(7 * time.Second)
	return p.PodInterface.Create(ctx, pod, options)
}

func TestABatchIsNotCalledOffWhileItsRoomIsStillComing(t *testing.T) {
	afterFinalize(t, func(s *simulated) {
		s.planTuning("pace: {batchNodes: 4}")
		// Making its placeholders takes as long as making some thousands.
		operator := s.Connect()
		operator.Kube = busyKube{operator.Kube.(*fake.Clientset)}
		s.mustRunAs(operator, migrate.Options{}, through(planfile.Calm))
		if s.assertTypes(allCheap); s.said("called off") {
			s.t.Error("a batch was called off")
		}
	})
}

func TestAPodThatAsksLateNotToBeDisruptedKeepsItsNode(t *testing.T) {
	afterFinalize(t, func(s *simulated) {
		s.planTuning(nodeByNode)
		var busy *corev1.Pod
		before := lo.KeyBy(s.podsNamed("web"), (*corev1.Pod).GetUID)
		err := s.tuneMeanwhile("create pods", func() {
			busy, _ = lo.Find(s.podsNamed("web"), func(pod *corev1.Pod) bool { return pod.Spec.NodeName == s.cordoned()[0] })
			patch := fmt.Sprintf(`{"metadata":{"annotations":{%q:"true"}}}`, karpv1.DoNotDisruptAnnotationKey)
			must(s.Connect().Kube.CoreV1().Pods("default").Patch(s.t.Context(), busy.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}))
		})
		stayed := lo.CountBy(s.podsNamed("web"), func(pod *corev1.Pod) bool { return before[pod.UID] != nil && pod.Spec.NodeName == busy.Spec.NodeName })
		if err != nil || stayed != 2 || len(s.cordoned()) > 0 {
			s.t.Errorf("it ended with %v, has left %d of the node's two pods alone, or has left %v cordoned", err, stayed, s.cordoned())
		}
	})
}

func TestAKeptNodeIsRidOfItsFenceAndOwedNoGate(t *testing.T) {
	c, agent := roomy(), onWork("agent", 4, "10m")
	agent.Tolerations = append(agent.Tolerations, corev1.Toleration{Key: corev1.TaintNodeUnschedulable, Operator: corev1.TolerationOpExists})
	c.AddPDB(c.AddDeployment(agent), "agent", 1)
	newScene(t, c, byCordon).play(t, func(s *simulated) {
		s.run(through(plan.Finalize))
		s.planTuning(nodeByNode)
		s.gates = []gate.Gate{new(hookLog).hook(0, nodeMoments...)}
		var host string
		operator := s.Connect()
		operator.After = func(write string) {
			if !strings.HasSuffix(write, "/eviction") {
				return
			}
			if host == "" && strings.Contains(write, "agent") {
				host = s.cordoned()[0]
				s.startBarePod("debug", host)
			}
			for _, pod := range s.Snapshot().Kubernetes.Pods {
				if node := s.nodeNamed(pod.Spec.NodeName); pod.Labels[cluster.PlaceholderLabel] == "fence" && node != nil && !cluster.IsLeaving(node) {
					s.t.Errorf("a fence keeps replacements off %s, which is open", node.Name)
				}
			}
		}
		s.mustRunAs(operator, migrate.Options{}, through(planfile.Calm))
		s.assertSaid("node "+host+" is kept", "the after-node gates are not asked for "+host)
	})
}

func TestNoBatchIsChosenBeforeTheLastHasSoaked(t *testing.T) {
	afterFinalize(t, func(s *simulated) {
		quiet := time.Now().Add(20 * time.Minute).UTC().Format("4 15 * * *")
		s.planTuning(fmt.Sprintf("pace: {batchNodes: 2, batchSoak: 30m}\noptimize: {quietHours: [{schedule: %q, duration: 1h}]}", quiet))
		for _, after := range []time.Duration{15 * time.Minute, time.Hour} {
			s.expectAt(after, "the second batch has yet to begin", func() bool { return len(s.cordoned()) == 0 && s.untuned() == 2 && len(s.workNodes()) == 4 })
		}
		if took := s.mustRunAs(s.Connect(), migrate.Options{}, through(planfile.Calm)); took < time.Hour || took > 100*time.Minute {
			s.t.Errorf("it took %s, and only the quiet hours should have held up its end", took)
		}
		s.assertTypes(allCheap)
	})
}

func TestAMigrationIsRolledBackAfterATuningsSurge(t *testing.T) {
	c := roomy()
	c.AddDeployment(onWork("admin", 1, "100m"))
	for _, settings := range []string{byCordon, ""} {
		newScene(t, c, settings).play(t, func(s *simulated) {
			s.run(through(plan.Finalize))
			migration := s.planTuning("")
			tuning := s.plan
			s.run(through(planfile.Calm))
			s.plan = migration
			s.assertLeft(plan.Retire)
			s.assertWorse()
			s.plan = tuning
			s.run(backTo(""))
			s.plan = migration
			s.run(backTo(""))
			s.assertWorse()
		})
	}
}

func TestATuningKnowsThatPartOfItsSavingWaitsForCommits(t *testing.T) {
	afterFinalize(t, func(s *simulated) {
		s.planTuning(onGraviton, "arm64")
		s.run(through(planfile.Calm))
		if s.assertSaid("has yet to be committed for 1 workload"); s.said("less than half") {
			s.t.Error("it blames the workloads' health")
		}
	})
}

func TestATuningOutlastsANodeThatKarpenterTakes(t *testing.T) {
	for name, isTaken := range map[string]func(*corev1.Node) bool{
		"one of the batch": cluster.IsCordoned,
		"a new one":        func(node *corev1.Node) bool { return node.Labels[corev1.LabelInstanceTypeStable] == "c6a.xlarge" },
	} {
		t.Run(name, func(t *testing.T) {
			afterFinalize(t, func(s *simulated) {
				s.planTuning("pace: {batchNodes: 2}")
				s.mustTuneMeanwhile("delete pods", func() {
					node, _ := lo.Find(s.workNodes(), isTaken)
					claim, _ := lo.Find(s.NodeClaims(), func(claim *karpv1.NodeClaim) bool { return claim.Status.ProviderID == node.Spec.ProviderID })
					if err := s.Connect().Dynamic.Resource(cluster.NodeClaims).Delete(s.t.Context(), claim.Name, metav1.DeleteOptions{}); err != nil {
						s.t.Error(err)
					}
				})
				s.settled()
				s.assertTypes(allCheap)
			})
		})
	}
}
