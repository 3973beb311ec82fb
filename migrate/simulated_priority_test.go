package migrate_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/fixtures/simulation"
	"github.com/karpentermigrate/karpenter-migrate/fixtures/watcher"
	"github.com/karpentermigrate/karpenter-migrate/migrate"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

const (
	ownClass   = "karpenter-migrate"
	oneByOne   = "waves: [{workloads: [Deployment/default/first]}, {workloads: [Deployment/default/second]}]\n"
	classWrite = "priorityclasses/" + ownClass
)

func priorityClass(name string, value int32) *schedulingv1.PriorityClass {
	return &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Value: value}
}

// lowly has two Deployments of the first class, whose pods need a node each.
func lowly(classes ...*schedulingv1.PriorityClass) *fixtures.Cluster {
	c := fixtures.NewCluster("lowly")
	c.Kubernetes.PriorityClasses = classes
	c.AddSystemGroup()
	c.AddGroup(fixtures.Group{Name: "web", Nodes: 4, Max: 8, Zones: []string{"us-east-1a"}})
	for _, name := range []string{"first", "second"} {
		deployment := c.AddDeployment(fixtures.Workload{Name: name, Replicas: 2, CPU: "1200m"})
		deployment.Spec.Template.Spec.PriorityClassName = classes[0].Name
		c.AddPDB(deployment, name, 1)
	}
	return c
}

// intercept shows each such request of the operator to admit, which may change or refuse it.
func intercept(operator *simulation.Operator, verb, resource string, admit func(clienttesting.Action) error) {
	operator.Kube.(*fake.Clientset).PrependReactor(verb, resource, func(action clienttesting.Action) (bool, runtime.Object, error) {
		err := admit(action)
		return err != nil, nil, err
	})
}

func admitPods(operator *simulation.Operator, admit func(*corev1.Pod) error) {
	intercept(operator, "create", "pods", func(action clienttesting.Action) error {
		if pod, ok := action.(clienttesting.CreateAction).GetObject().(*corev1.Pod); ok {
			return admit(pod)
		}
		return nil
	})
}

// withFirstRoles connects with the roles of the first release, which may only list PriorityClasses.
func (s *simulated) withFirstRoles() *simulation.Operator {
	operator := s.Connect()
	for _, verb := range []string{"create", "delete"} {
		operator.Denied = append(operator.Denied, verb+" priorityclasses")
		intercept(operator, verb, "priorityclasses", func(clienttesting.Action) error {
			return apierrors.NewForbidden(schedulingv1.Resource("priorityclasses"), ownClass, errors.New(`User "operator" cannot `+verb+" it"))
		})
	}
	return operator
}

func (s *simulated) ownClass() *schedulingv1.PriorityClass {
	class, _ := lo.Find(s.Snapshot().Kubernetes.PriorityClasses, func(class *schedulingv1.PriorityClass) bool { return class.Name == ownClass })
	return class
}

func TestPlaceholdersPreemptNothing(t *testing.T) {
	usual := priorityClass("usual", 1000)
	usual.GlobalDefault = true
	for name, c := range map[string]*fixtures.Cluster{
		"a negative priority": lowly(priorityClass("low", -5)), "a global default": lowly(priorityClass("low", 10), usual),
	} {
		sc := newScene(t, c, oneByOne)
		t.Run(name, func(t *testing.T) {
			sc.play(t, func(s *simulated) {
				s.run(through("shift-2"))
				s.settled()
				if s.run(backTo(plan.Coexist)); s.ownClass() == nil {
					s.t.Error("the class should stay while any phase does")
				}
				rollAllTheWayBack(s, interruption{})
			})
		})
		t.Run(name+", and with no class the watcher objects", func(t *testing.T) {
			sc.play(t, func(s *simulated) {
				operator := s.Connect()
				admitPods(operator, func(pod *corev1.Pod) error { pod.Spec.PriorityClassName = ""; return nil })
				lo.Must0(s.runAs(operator, migrate.Options{}, through("shift-2")))
				s.settled()
				if seen := s.watcher.Stop(); !slices.ContainsFunc(seen, func(v watcher.Violation) bool {
					return v.Check == watcher.Preempted && v.Subject == "Deployment/default/first"
				}) {
					s.t.Errorf("the watcher missed the preemption, and saw %v", seen)
				}
				s.watch(s.Cluster)
			})
		})
	}
}

func TestTheClassIsNotBelowTheAutoscalersCutoff(t *testing.T) {
	for cutoff, want := range map[string]int32{"-100": 0, "50": 50} {
		c := &circumstances{cluster: everyStep()}
		ca := c.container("cluster-autoscaler")
		ca.Command = append(ca.Command, "--expendable-pods-priority-cutoff="+cutoff)
		newScene(t, c.cluster, "").play(t, func(s *simulated) {
			s.run(through(plan.Coexist))
			if class := s.ownClass(); class == nil || class.Value != want || class.GlobalDefault {
				s.t.Errorf("with a cutoff of %s the class is %v", cutoff, class)
			}
		})
	}
}

// The watcher fails this if a pod is evicted on the strength of room that has been taken.
func TestAPreemptedPlaceholderIsMadeAgain(t *testing.T) {
	newScene(t, lowly(priorityClass("low", -5), priorityClass("urgent", 1000)), "strategy: cordon\n").play(t, func(s *simulated) {
		s.run(through(plan.Cutover))
		pods, operator, made := s.Connect().Kube.CoreV1().Pods("default"), s.Connect(), map[string]int{}
		admitPods(operator, func(pod *corev1.Pod) error { made[pod.Annotations["karpenter-migrate/stands-for"]]++; return nil })
		// It takes the first room that is ready, while the drain still waits for the rest.
		var taken *corev1.Pod
		operator.Before = func(write string) {
			if taken != nil || !strings.HasPrefix(write, "create pods/karpenter-migrate/placeholder") || len(made) < 3 {
				return
			}
			time.Sleep(4 * time.Second)
			taken, _ = lo.Find(s.Snapshot().Kubernetes.Pods, func(pod *corev1.Pod) bool { return pod.Namespace == plan.Namespace && pod.Spec.NodeName != "" })
			if taken != nil {
				spec := corev1.PodSpec{PriorityClassName: "urgent", Containers: taken.Spec.Containers, Affinity: taken.Spec.Affinity}
				must(pods.Create(s.t.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "urgent"}, Spec: spec}, metav1.CreateOptions{}))
			}
		}
		lo.Must0(s.runAs(operator, migrate.Options{}, through(plan.Drain)))
		// The scheduler chooses which placeholder gives way. Preflight's trials stand for no pod.
		if delete(made, ""); taken == nil || lo.Max(lo.Values(made)) < 2 {
			s.t.Errorf("no placeholder was made twice: %v", made)
		}
		s.settled()
	})
}

func TestTheRolesOfTheFirstReleaseStillRollBack(t *testing.T) {
	patient := priorityClass("patient", 100)
	patient.PreemptionPolicy = lo.ToPtr(corev1.PreemptNever)
	withSpare := lowly(priorityClass("low", -5), priorityClass("expendable", -11))
	for says, c := range map[string]*fixtures.Cluster{
		"PriorityClass/low instead, and keep off":          withSpare,
		"PriorityClass/patient instead, and never preempt": lowly(priorityClass("low", -5), patient),
		"the default priority instead":                     lowly(priorityClass("high", 5)),
	} {
		t.Run(says, func(t *testing.T) {
			newScene(t, c, oneByOne).play(t, func(s *simulated) {
				s.failedWith(s.runAs(s.withFirstRoles(), migrate.Options{}, through(plan.Drain)), "refused before any change", "you may not create priorityclasses")
				s.run(through(plan.Drain))
				lo.Must0(s.Connect().Kube.SchedulingV1().PriorityClasses().Delete(s.t.Context(), ownClass, metav1.DeleteOptions{}))
				lo.Must0(s.runAs(s.withFirstRoles(), migrate.Options{}, backTo("")))
				if s.assertAsItBegan(); !s.said(says) {
					s.t.Error("the rollback did not say which class it used")
				}
			})
		})
	}
	t.Run("pods below every class that would do are spared", func(t *testing.T) {
		newScene(t, withSpare, oneByOne).play(t, func(s *simulated) {
			s.run(through("shift-2"))
			// These fill the nodes that the shifts have left.
			spare := fixtures.NewCluster("scratch").AddDeployment(fixtures.Workload{Name: "spare", Replicas: 4, CPU: "1200m"})
			spare.Spec.Template.Spec.PriorityClassName = "expendable"
			kube := s.Connect().Kube
			must(kube.AppsV1().Deployments("default").Create(s.t.Context(), spare, metav1.CreateOptions{}))
			lo.Must0(kube.SchedulingV1().PriorityClasses().Delete(s.t.Context(), ownClass, metav1.DeleteOptions{}))
			s.settled()
			before := s.nodesOfPods("spare-")
			lo.Must0(s.runAs(s.withFirstRoles(), migrate.Options{}, backTo("")))
			if s.settled(); !slices.Equal(s.nodesOfPods("spare-"), before) {
				s.t.Errorf("the spare pods were on %v, and are on %v", before, s.nodesOfPods("spare-"))
			}
		})
	})
	t.Run("a class that may not be deleted is named", func(t *testing.T) {
		newScene(t, everyStep(), "").play(t, func(s *simulated) {
			s.run(through(plan.Coexist))
			lo.Must0(s.runAs(s.withFirstRoles(), migrate.Options{}, through("shift-1")))
			lo.Must0(s.runAs(s.withFirstRoles(), migrate.Options{}, backTo("")))
			if s.assertAsItBegan(); !s.said("kubectl delete priorityclass " + ownClass) {
				s.t.Error("the rollback did not say how to remove the class")
			}
		})
	})
	t.Run("ignoring the check does not let placeholders preempt", func(t *testing.T) {
		newScene(t, everyStep(), "").play(t, func(s *simulated) {
			options := migrate.Options{Ignore: []string{"kubernetes-permissions"}}
			s.failedWith(s.runAs(s.withFirstRoles(), options, through(plan.Coexist)), "creating PriorityClass/"+ownClass, "docs/permissions.md")
		})
	})
}

func TestAClassThatSomeoneElseMade(t *testing.T) {
	for says, class := range map[string]schedulingv1.PriorityClass{
		"":                              {Value: 7, PreemptionPolicy: lo.ToPtr(corev1.PreemptNever)},
		"lacks preemptionPolicy: Never": {Value: 7},
		"ignores pods below -10":        {Value: -11, PreemptionPolicy: lo.ToPtr(corev1.PreemptNever)},
	} {
		c := everyStep()
		class.Name = ownClass
		c.Kubernetes.PriorityClasses = append(c.Kubernetes.PriorityClasses, &class)
		newScene(t, c, "").play(t, func(s *simulated) {
			if s.run(through(plan.Protect)); says != "" {
				s.refused(through(plan.Coexist), says, "kubectl delete priorityclass")
				return
			}
			s.run(through(plan.Coexist))
			if s.run(backTo("")); s.ownClass() == nil {
				s.t.Error("the rollback deleted a class that no run made")
			}
		})
	}
}

func TestAFrozenJournalRemovesTheClass(t *testing.T) {
	newScene(t, everyStep(), "strategy: cordon\nonly: [own]").play(t, func(s *simulated) {
		pages, operator := s.Connect().Kube.CoreV1().ConfigMaps(plan.Namespace), s.Connect()
		operator.Before = func(write string) {
			if write == "create "+classWrite && !recordKinds(must(pages.Get(s.t.Context(), "journal-0", metav1.GetOptions{}))).Has("priority-class") {
				s.t.Error("the class was created before it was recorded")
			}
		}
		if lo.Must0(s.runAs(operator, migrate.Options{}, through(plan.Coexist))); s.ownClass() == nil {
			s.t.Fatal("coexist created no class")
		}
		must(pages.Update(s.t.Context(), frozenJournal("v2-class"), metav1.UpdateOptions{}))
		rollAllTheWayBack(s, interruption{})
	})
}
