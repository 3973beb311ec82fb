package plan_test

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

var (
	tolerateAll      = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	tolerateCritical = []corev1.Toleration{{Key: "CriticalAddonsOnly", Operator: corev1.TolerationOpExists}}
	onSystem         = map[string]string{"eks.amazonaws.com/nodegroup": "system"}
	recreate         = appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
)

func TestMovesAndRestarts(t *testing.T) {
	c := smallCluster()
	c.AddDeployment(app{Name: "canary", Replicas: 2})
	c.AddDeployment(app{Name: "big", Replicas: 8})
	c.AddDeployment(app{Name: "dns", Namespace: "kube-system", Replicas: 2})
	c.AddDeployment(app{Name: "spread", Replicas: 3, ZoneSpread: corev1.DoNotSchedule})
	c.AddDeployment(app{Name: "soft-spread", Replicas: 3, ZoneSpread: corev1.ScheduleAnyway})
	c.AddPDB(c.AddDeployment(app{Name: "looser-than-pdb", Replicas: 8}), "tight", 1)
	c.AddDeployment(app{Name: "looser-than-new-pdb", Replicas: 8, SafeToEvict: "false"})
	c.AddDeployment(app{Name: "all-at-once", Replicas: 2}).Spec.Strategy.RollingUpdate.MaxUnavailable = new(intstr.FromString("100%"))
	c.AddDeployment(app{Name: "recreate", Replicas: 3}).Spec.Strategy = recreate
	c.AddDeployment(app{Name: "paused", Replicas: 3}).Spec.Paused = true
	c.AddDeployment(app{Name: "single"})
	c.AddDeployment(app{Name: "pinned", Replicas: 2, NodeSelector: onSystem, Tolerations: tolerateCritical})
	c.AddStatefulSet(app{Name: "database", Replicas: 3}, "1Gi")
	c.AddStatefulSet(app{Name: "single-set"}, "")
	c.AddStatefulSet(app{Name: "tolerant", Replicas: 2, Group: "general", Tolerations: tolerateAll}, "")
	c.AddJob(app{Name: "job"})
	c.AddJob(app{Name: "cut-short"})
	c.AddPod(app{Name: "bare"})
	c.AddDaemonSet(app{Name: "logs"})
	c.AddDaemonSet(app{Name: "on-delete"}).Spec.UpdateStrategy = appsv1.DaemonSetUpdateStrategy{Type: appsv1.OnDeleteDaemonSetStrategyType}
	c.AddDaemonSet(app{Name: "system-agent", NodeSelector: onSystem, Tolerations: tolerateCritical})

	const consent = "consent: [{allow: interrupt-job, subject: Job/default/cut-short}]\n"
	tainted, cordoned := planOf(t, c, consent), planOf(t, c, consent+"strategy: cordon")
	for name, want := range map[string][2]string{
		"canary":              {"shift shift-1 finalize", "evict drain"},
		"spread":              {"shift shift-2 finalize", "evict drain"},
		"soft-spread":         {"shift shift-2 finalize", "evict drain"},
		"big":                 {"shift shift-2 finalize", "evict drain"},
		"dns":                 {"shift shift-2 finalize", "evict drain"},
		"looser-than-pdb":     {"evict drain", "evict drain"},
		"looser-than-new-pdb": {"evict drain", "evict drain"},
		"all-at-once":         {"evict drain", "evict drain"},
		"recreate":            {"evict drain", "evict drain"},
		"paused":              {"evict drain", "evict drain"},
		"database":            {"evict drain", "evict drain"},
		"tolerant":            {"evict drain finalize", "evict drain"},
		"single":              {"surge drain", "surge drain"},
		"single-set":          {"restart drain", "restart drain"},
		"bare":                {"remove drain", "remove drain"},
		"job":                 {"wait", "wait"},
		"cut-short":           {"wait drain", "wait drain"},
		"logs":                {"stay coexist finalize", "stay"},
		"on-delete":           {"stay", "stay"},
		"system-agent":        {"stay", "stay"},
		"aws-node":            {"stay", "stay"},
		"pinned":              {"stay", "stay"},
		"karpenter":           {"stay", "stay"},
		"cluster-autoscaler":  {"stay", "stay"},
	} {
		for i, p := range []*plan.Plan{tainted, cordoned} {
			w := workloadNamed(t, p, name)
			expect(t, fmt.Sprint(name, " under ", p.Settings.Strategy), strings.Join(append([]string{string(w.Move)}, w.RestartsIn...), " "), want[i])
		}
	}
	expect(t, "tolerated", stepTargets(tainted, plan.TolerateDaemonSets), []string{"logs on-delete"})
	expect(t, "untolerated", stepTargets(tainted, plan.UntolerateDaemonSets), []string{"logs on-delete"})
	expect(t, "unshifted", stepTargets(tainted, plan.UnshiftWorkloads), []string{"big canary soft-spread spread dns"})
}

func TestConfiguredWaves(t *testing.T) {
	c := smallCluster()
	c.AddDeployment(app{Name: "a", Namespace: "one", Replicas: 2})
	c.AddDeployment(app{Name: "b", Namespace: "one", Replicas: 2})
	c.AddDeployment(app{Name: "c", Namespace: "two", Replicas: 2})
	c.AddDeployment(app{Name: "spread", Namespace: "two", Replicas: 3, ZoneSpread: corev1.DoNotSchedule}).
		Spec.Template.Spec.TopologySpreadConstraints[0].TopologyKey = corev1.LabelHostname
	c.AddStatefulSet(app{Name: "database", Namespace: "two", Replicas: 2}, "")
	for _, test := range []struct {
		waves              string
		want               []string
		empty, notFollowed int
	}{
		{"[{namespaces: [two]}, {namespaces: [o*]}]", []string{"c spread", "a b"}, 0, 0},
		{"[{workloads: [Deployment/one/b]}, {namespaces: [one, two]}]", []string{"b spread", "a c"}, 0, 1},
		{"[{namespaces: [two]}, {namespaces: [typo]}, {selector: {matchLabels: {app.kubernetes.io/name: a}}}]", []string{"c spread", "a"}, 1, 0},
		{"[{namespaces: [two], workloads: [StatefulSet/two/database, Deployment/one/gone]}]", []string{"c spread"}, 0, 2},
	} {
		p := planOf(t, c, "waves: "+test.waves)
		expect(t, test.waves, stepTargets(p, plan.ShiftWorkloads), test.want)
		expect(t, test.waves+" findings", []int{len(findingsOf(p, "wave-empty")), len(findingsOf(p, "wave-not-followed"))}, []int{test.empty, test.notFollowed})
		if last := fmt.Sprint(plan.ShiftPrefix, len(test.want)); p.PhaseIndex(last)+1 != p.PhaseIndex(plan.Cutover) {
			t.Errorf("%s: the last shift is not %s: %v", test.waves, last, outline(p))
		}
	}
}

func TestHardSpreadThatCannotShift(t *testing.T) {
	type rule = corev1.TopologySpreadConstraint
	for name, test := range map[string]struct {
		nodes  int32
		edit   func(*rule)
		config string
		blocks bool
	}{
		"an old node in every zone": {nodes: 3, edit: func(*rule) {}},
		"a zone with no old node":   {nodes: 2, edit: func(*rule) {}, blocks: true},
		"by hostname":               {nodes: 3, edit: func(r *rule) { r.TopologyKey = corev1.LabelHostname }, blocks: true},
		"honouring taints":          {nodes: 2, edit: func(r *rule) { r.NodeTaintsPolicy = new(corev1.NodeInclusionPolicyHonor) }},
		"soft":                      {nodes: 2, edit: func(r *rule) { r.WhenUnsatisfiable = corev1.ScheduleAnyway }},
		"with no taint":             {nodes: 2, edit: func(*rule) {}, config: "strategy: cordon"},
	} {
		c := fixtures.NewCluster("test")
		c.AddSystemGroup()
		team := map[string]string{"team": "data"}
		c.AddGroup(fixtures.Group{Name: "data", Nodes: test.nodes, Labels: team})
		set := c.AddStatefulSet(app{Name: "database", Replicas: 2, NodeSelector: team, ZoneSpread: corev1.DoNotSchedule}, "")
		test.edit(&set.Spec.Template.Spec.TopologySpreadConstraints[0])
		found := findingsOf(planOf(t, c, test.config), "spread-counts-tainted-nodes")
		expect(t, name, len(found) == 1 && found[0].Blocks(), test.blocks)
	}
}

// onePerZone keeps a workload's pods in separate zones.
func onePerZone(d *appsv1.Deployment) *corev1.PodAffinityTerm {
	terms := []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelTopologyZone, LabelSelector: d.Spec.Selector}}
	d.Spec.Template.Spec.Affinity = &corev1.Affinity{
		PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms},
	}
	return &terms[0]
}

func TestARolloutWithNoPlaceForItsExtraPodIsNotUsed(t *testing.T) {
	type term = corev1.PodAffinityTerm
	for name, test := range map[string]struct {
		replicas int32
		edit     func(*appsv1.Deployment, *term)
		stalls   bool
	}{
		"a pod in every zone": {3, func(*appsv1.Deployment, *term) {}, true},
		"a pod in each zone that it allows": {2, func(d *appsv1.Deployment, _ *term) {
			workload.RequireNode(&d.Spec.Template.Spec, corev1.NodeSelectorRequirement{
				Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpNotIn, Values: []string{"us-east-1c"},
			})
		}, true},
		"a free zone":     {2, func(*appsv1.Deployment, *term) {}, false},
		"by hostname":     {3, func(_ *appsv1.Deployment, r *term) { r.TopologyKey = corev1.LabelHostname }, false},
		"by revision":     {3, func(_ *appsv1.Deployment, r *term) { r.MatchLabelKeys = []string{"pod-template-hash"} }, false},
		"from other pods": {3, func(_ *appsv1.Deployment, r *term) { r.Namespaces = []string{"elsewhere"} }, false},
		"one may stop first": {3, func(d *appsv1.Deployment, _ *term) {
			d.Spec.Strategy.RollingUpdate.MaxUnavailable = new(intstr.FromInt32(1))
		}, false},
	} {
		c := smallCluster()
		web := c.AddDeployment(app{Name: "web", Replicas: test.replicas, SafeToEvict: "false"})
		test.edit(web, onePerZone(web))
		p := planOf(t, c, "protection: strict")
		expect(t, name+": blockers", blockersOf(p), nil)
		expect(t, name+": left to the drain", workloadNamed(t, p, "web").Move == workload.Evict, test.stalls)
		// The drain adds do-not-disrupt by a rollout too.
		for _, p := range []*plan.Plan{p, planOf(t, c, "{protection: strict, strategy: cordon}")} {
			expect(t, name+": annotated by rollout", workloadNamed(t, p, "web").DoNotDisrupt, !test.stalls)
		}
	}
}
