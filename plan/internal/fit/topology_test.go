package fit_test

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const zoneD = "us-east-1d"

func (s *scene) fourPods() { s.run(s.web, "general-0", "general-1", "general-2", "general-0") }

func TestSpread(t *testing.T) { runPairs(t, spreadPairs) }

var spreadPairs = []pair{
	{"minDomains", "fit-spread", "cutover", "Only 3 of its 4 pods can be placed", func(s *scene, trouble bool) {
		s.fourPods()
		spread(s.pod(), "web", zoneKey).MinDomains = new(pick[int32](trouble, 4, 3))
	}},
	{"maxSkew makes up for too few domains", "fit-spread", "cutover", "minDomains 4", func(s *scene, trouble bool) {
		s.fourPods()
		rule := spread(s.pod(), "web", zoneKey)
		rule.MinDomains, rule.MaxSkew = new(int32(4)), pick[int32](trouble, 1, 2)
	}},
	{"a key that the new nodes lack", "fit-spread", "cutover", "rack, a label that the new nodes lack", func(s *scene, trouble bool) {
		spread(s.pod(), "web", "rack").WhenUnsatisfiable = pick(trouble, corev1.DoNotSchedule, corev1.ScheduleAnyway)
	}},
	{"Karpenter counts the zone of a pool that the pod does not select", "fit-spread", "cutover", "counts us-east-1d because of pool other", func(s *scene, trouble bool) {
		s.group("other", "m5.large", zoneD)
		s.fourPods()
		s.pod().NodeSelector = map[string]string{"team": "general"}
		spread(s.pod(), "web", zoneKey)
		if !trouble {
			wantNode(s.pod(), in(zoneKey, zoneA, zoneB, zoneC))
		}
	}},
	{"nodeTaintsPolicy", "fit-spread", "cutover", "because of node system-0", func(s *scene, trouble bool) {
		s.keptGroup("system", zoneD).Nodes[0].Spec.Taints = []corev1.Taint{{Key: "CriticalAddonsOnly", Effect: corev1.TaintEffectNoSchedule}}
		s.fourPods()
		spread(s.pod(), "web", zoneKey).NodeTaintsPolicy = pick(trouble, nil, new(corev1.NodeInclusionPolicyHonor))
	}},
	{"nodeAffinityPolicy in a shift", "fit-spread", "shift-1", "because of node system-0", func(s *scene, trouble bool) {
		s.keptGroup("system", zoneD)
		s.fourPods()
		s.shift("web", "shift-1")
		s.pod().NodeSelector = map[string]string{"team": "general"}
		spread(s.pod(), "web", zoneKey).NodeAffinityPolicy = pick(trouble, new(corev1.NodeInclusionPolicyIgnore), nil)
	}},
	{"a standby node still counts in finalize", "fit-spread", "finalize", "because of node old-0", func(s *scene, trouble bool) {
		old := s.keptGroup("old", zoneD)
		old.Kept, old.Floor = false, pick(trouble, 1, 0)
		s.fourPods()
		s.shift("web", "shift-1")
		spread(s.pod(), "web", zoneKey)
	}},
	{"matchLabelKeys keeps other workloads out of the count", "fit-spread", "cutover", "Only 2 of its 3", func(s *scene, trouble bool) {
		s.web.Spec.Template.Labels["track"] = "stable"
		s.deployment("canary", "general-0").Spec.Template.Labels = map[string]string{"app": "web", "track": "canary"}
		rule := spread(s.pod(), "web", zoneKey)
		rule.MinDomains, rule.MatchLabelKeys = new(int32(4)), pick(trouble, nil, []string{"track"})
	}},
	{"volumes hold the pods in a skew", "fit-spread", "cutover", "volumes hold 2 pods in us-east-1a while us-east-1c has 0", func(s *scene, trouble bool) {
		db := s.statefulSet("db", []string{"general-0", "general-0", "general-1"}, zoneA, zoneA, zoneB)
		spread(&db.Spec.Template.Spec, "db", zoneKey).MaxSkew = pick[int32](trouble, 1, 2)
	}},
	{"an HPA outgrows a spread", "fit-hpa-maximum", "", "allows 4 pods, and there is a place for 3", func(s *scene, trouble bool) {
		spread(s.pod(), "web", zoneKey).MinDomains = new(int32(4))
		s.autoscale("web", pick[int32](trouble, 4, 3))
	}},
}

func TestAffinity(t *testing.T) { runPairs(t, affinityPairs) }

var affinityPairs = []pair{
	{"more pods than zones", "fit-anti-affinity", "cutover", "Only 3 of its 4", func(s *scene, trouble bool) {
		s.fourPods()
		avoid(s.pod(), "web", pick(trouble, zoneKey, hostKey))
	}},
	{"every zone has a pod that it avoids", "fit-anti-affinity", "cutover", "Deployment/shop/web", func(s *scene, trouble bool) {
		avoid(&s.deployment("batch", "general-0").Spec.Template.Spec, "web", zoneKey).Namespaces = []string{pick(trouble, "shop", "other")}
	}},
	{"avoiding a DaemonSet", "fit-anti-affinity", "cutover", "DaemonSet/shop/agent", func(s *scene, trouble bool) {
		s.daemonSet("agent").NodeSelector = map[string]string{"team": pick(trouble, "general", "other")}
		avoid(s.pod(), "agent", hostKey).NamespaceSelector = &metav1.LabelSelector{}
	}},
	{"a rollout that needs a fourth zone", "fit-rollout-stalls", "shift-1", "one pod for each topology.kubernetes.io/zone", func(s *scene, trouble bool) {
		s.shift("web", "shift-1")
		avoid(s.pod(), "web", zoneKey)
		s.web.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxUnavailable: new(intstr.FromInt32(pick[int32](trouble, 0, 1)))}
	}},
	{"a rollout that ignores the pods it replaces", "fit-rollout-stalls", "shift-1", "starts a pod before it stops one", func(s *scene, trouble bool) {
		s.shift("web", "shift-1")
		avoid(s.pod(), "web", zoneKey).MatchLabelKeys = pick(trouble, nil, []string{appsv1.DefaultDeploymentUniqueLabelKey})
	}},
	{"beside a pod that moves in another phase", "fit-pod-affinity", "shift-1", "Deployment/shop/cache, which moves in drain", func(s *scene, trouble bool) {
		s.deployment("cache", "general-0", "general-1", "general-2")
		s.shift("web", "shift-1")
		join(s.pod(), "cache", pick(trouble, hostKey, zoneKey))
	}},
	{"beside a pod that moves with it", "fit-shared-node", "", "Deployment/shop/cache", func(s *scene, trouble bool) {
		s.deployment("cache", "general-0", "general-1", "general-2")
		join(s.pod(), "cache", pick(trouble, hostKey, zoneKey))
	}},
	{"beside its own pods", "fit-pod-affinity", "cutover", "the one being emptied", func(s *scene, trouble bool) {
		s.run(s.web, "general-0", "general-0")
		join(s.pod(), "web", pick(trouble, hostKey, zoneKey))
	}},
	{"beside a pod in a zone that no pool has", "fit-pod-affinity", "shift-1", "which is in us-east-1d", func(s *scene, trouble bool) {
		s.keptGroup("system", pick(trouble, zoneD, zoneC))
		s.deployment("cache", "system-0")
		s.shift("web", "shift-1")
		join(s.pod(), "cache", zoneKey)
	}},
	{"beside a pod that is gone", "fit-pod-affinity", "cutover", "selects no pod", func(s *scene, trouble bool) {
		s.deployment(pick(trouble, "other", "cache"), "general-0")
		join(s.pod(), "cache", zoneKey)
	}},
}
