package migrate_test

import (
	"errors"
	"testing"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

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

func TestPreflightTriesThePlaceholdersOfUnusualPods(t *testing.T) {
	for name, test := range map[string]struct {
		edit   func(*corev1.PodSpec)
		policy func(*corev1.Pod) string
		says   string
	}{
		"a host port": {
			func(spec *corev1.PodSpec) {
				spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: 80}}
			},
			func(pod *corev1.Pod) string {
				return lo.Ternary(len(pod.Spec.Containers[0].Ports) > 0, `violates PodSecurity "baseline:latest": hostPort`, "")
			},
			"enforce=privileged",
		},
		"a fence": {
			func(spec *corev1.PodSpec) { spec.Tolerations = tolerating("") },
			func(pod *corev1.Pod) string {
				return lo.Ternary(pod.Spec.NodeName != "", "no pod may choose its node", "")
			},
			"no pod may choose its node",
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := everyStep()
			test.edit(&c.AddStatefulSet(fixtures.Workload{Name: "odd", Replicas: 2, Group: "managed"}, "").Spec.Template.Spec)
			newScene(t, c, "").play(t, func(s *simulated) {
				err := s.runAs(s.underPolicy(test.policy), migrate.Options{}, through(plan.Drain))
				// Cutover would stop Cluster Autoscaler for a drain that cannot follow.
				s.failedWith(err, "cutover: refused before any change", "pod default/odd-", test.says)
				if !s.said("coexist: placeholders: ") {
					s.t.Error("earlier phases should warn")
				}
			})
		})
	}
}

const fullQuota = "exceeded quota: team, requested: pods=1, used: pods=2, limited: pods=2"

func TestAPlaceholderRefusedInARollbackIsNamed(t *testing.T) {
	newScene(t, everyStep(), "").play(t, func(s *simulated) {
		s.run(through(plan.Drain))
		for objection, fix := range map[string]string{fullQuota: "raise that ResourceQuota", "no pause images": "exempt the namespace"} {
			s.failedWith(s.runAs(s.underPolicy(func(*corev1.Pod) string { return objection }), migrate.Options{}, backTo("")), objection, fix)
		}
		rollAllTheWayBack(s, interruption{})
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
