package migrate_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clienttesting "k8s.io/client-go/testing"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/fixtures/simulation"
	"github.com/karpentermigrate/karpenter-migrate/migrate"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

// underPolicy connects to an API server that refuses a pod for which the policy has an objection.
func (s *simulated) underPolicy(policy func(*corev1.Pod) string) *simulation.Operator {
	operator := s.Connect()
	admitPods(operator, func(pod *corev1.Pod) error {
		if objection := policy(pod); objection != "" {
			return apierrors.NewForbidden(corev1.Resource("pods"), pod.Name, errors.New(objection))
		}
		return nil
	})
	return operator
}

func wantsLimitsAndATeam(pod *corev1.Pod) string {
	if limits := pod.Spec.Containers[0].Resources.Limits; limits.Cpu().IsZero() || limits.Memory().IsZero() {
		return "every pod needs limits"
	}
	return lo.Ternary(pod.Labels["team"] == "", "every pod needs a team", "")
}

func TestAPolicyThatWantsLimitsAndLabels(t *testing.T) {
	newScene(t, everyStep(), "").play(t, func(s *simulated) {
		apply := func(do command) error { return s.runAs(s.underPolicy(wantsLimitsAndATeam), migrate.Options{}, do) }
		s.failedWith(apply(through(plan.Finalize)), "coexist: refused before any change", "every pod needs a team", "placeholderLabels")
		s.replanWith("placeholderLabels: {team: platform}")
		lo.Must0(apply(through(plan.Finalize)))
		lo.Must0(apply(backTo("")))
		s.assertAsItBegan()
	})
}

func TestPreflightTriesAFence(t *testing.T) {
	c := everyStep()
	c.AddStatefulSet(fixtures.Workload{Name: "odd", Replicas: 2, Group: "managed", Tolerations: tolerating("")}, "")
	newScene(t, c, "").play(t, func(s *simulated) {
		const objection = "no pod may choose its node"
		operator := s.underPolicy(func(pod *corev1.Pod) string { return lo.Ternary(pod.Spec.NodeName != "", objection, "") })
		// Cutover would stop Cluster Autoscaler for a drain that cannot follow.
		s.failedWith(s.runAs(operator, migrate.Options{}, through(plan.Drain)), "cutover: refused before any change", "StatefulSet/default/odd", objection)
		if !s.said("coexist: placeholders: ") {
			s.t.Error("earlier phases should warn")
		}
	})
}

func TestPreflightTriesTheClass(t *testing.T) {
	newScene(t, everyStep(), "").play(t, func(s *simulated) {
		operator := s.Connect()
		intercept(operator, "create", "priorityclasses", func(clienttesting.Action) error { return apierrors.NewBadRequest("every class needs a team") })
		s.failedWith(s.runAs(operator, migrate.Options{}, through(plan.Coexist)), "coexist: refused before any change", "every class needs a team")
	})
}

func TestHostPortsAreReservedWithoutTakingThem(t *testing.T) {
	c := everyStep()
	for _, name := range []string{"edge", "relay"} {
		set := c.AddStatefulSet(fixtures.Workload{Name: name, Replicas: 2, Group: "managed"}, "")
		set.Spec.Template.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: 80}}
	}
	newScene(t, c, "strategy: cordon").play(t, func(s *simulated) {
		operator := s.underPolicy(func(pod *corev1.Pod) string {
			return lo.Ternary(len(pod.Spec.Containers[0].Ports) > 0, `violates PodSecurity "baseline:latest": hostPort`, "")
		})
		lo.Must0(s.runAs(operator, migrate.Options{}, through(plan.Drain)))
		s.settled()
		if nodes := slices.Concat(s.nodesOfPods("edge-"), s.nodesOfPods("relay-")); len(lo.Uniq(nodes)) != 4 {
			s.t.Errorf("four pods with one host port are on %v", nodes)
		}
	})
}

func TestAQuotaThatRefusesAWorkloadsPodsIsNamed(t *testing.T) {
	newScene(t, everyStep(), "").play(t, func(s *simulated) {
		s.run(through(plan.Coexist))
		quotas := s.Connect().Kube.CoreV1().ResourceQuotas("default")
		full := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "team"}}
		full.Spec.Hard = corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1")}
		must(quotas.Create(s.t.Context(), full, metav1.CreateOptions{}))
		s.settled()
		s.refused(through("shift-1"), "ResourceQuota default/team")
		s.failedWith(s.runAs(s.Connect(), migrate.Options{Ignore: []string{"quota"}}, through("shift-1")), "exceeded quota: team", "raise that ResourceQuota")
		lo.Must0(quotas.Delete(s.t.Context(), "team", metav1.DeleteOptions{}))
		s.run(through("shift-1"))
		s.settled()
	})
}

func TestAPlaceholderThatIsRefusedAfterPreflightIsNamed(t *testing.T) {
	newScene(t, everyStep(), "").play(t, func(s *simulated) {
		s.run(through(plan.Coexist))
		for objection, fix := range map[string]string{"exceeded quota: team": "raise that ResourceQuota", "no pause images": "exempt the namespace"} {
			s.Enforce(func(pod *corev1.Pod) string { return lo.Ternary(pod.Namespace == plan.Namespace, objection, "") })
			s.failedWith(s.runAs(s.Connect(), migrate.Options{Ignore: []string{"placeholders"}}, through("shift-1")), "no room can be reserved", objection, fix)
		}
		s.Enforce(nil)
		s.run(through("shift-1"))
	})
}

func TestAdmissionMayLagBehindANewClass(t *testing.T) {
	newScene(t, everyStep(), "").play(t, func(s *simulated) {
		lags := 3
		operator := s.underPolicy(func(pod *corev1.Pod) string {
			if pod.Spec.PriorityClassName == "" || lags == 0 {
				return ""
			}
			lags--
			return "no PriorityClass with name " + ownClass + " was found"
		})
		if err := s.runAs(operator, migrate.Options{}, through(plan.Coexist)); err != nil || lags > 0 {
			s.t.Errorf("got %v, with %d refusals to come", err, lags)
		}
	})
}
