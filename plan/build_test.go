package plan_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/config"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

type app = fixtures.Workload

// smallCluster has a kept system group and three nodes in the group "general".
func smallCluster(autoscalerFlags ...string) *fixtures.Cluster {
	c := fixtures.NewCluster("test")
	c.AddSystemGroup(autoscalerFlags...)
	c.AddGroup(fixtures.Group{Name: "general", Nodes: 3, Max: 10, InstanceTypes: []string{"m6i.xlarge"}})
	return c
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func build(t testing.TB, s *snapshot.Snapshot, configText string) *plan.Plan {
	t.Helper()
	return must(plan.Build(s, must(config.Parse([]byte(configText)))(t)))(t)
}

func planOf(t testing.TB, c *fixtures.Cluster, configText string) *plan.Plan {
	t.Helper()
	return build(t, must(c.Snapshot())(t), configText)
}

func workloadNamed(t *testing.T, p *plan.Plan, name string) plan.Workload {
	t.Helper()
	i := slices.IndexFunc(p.Workloads, func(w plan.Workload) bool { return w.Ref.Name == name })
	if i < 0 {
		t.Fatalf("the plan has no workload named %s", name)
	}
	return p.Workloads[i]
}

func groupNamed(p *plan.Plan, name string) plan.Group {
	return p.Groups[slices.IndexFunc(p.Groups, func(g plan.Group) bool { return g.Name == name })]
}

func findingsOf(p *plan.Plan, code string) []finding.Finding {
	return slices.DeleteFunc(slices.Clone(p.Findings), func(f finding.Finding) bool { return f.Code != code })
}

func blockersOf(p *plan.Plan) (codes []string) {
	for _, f := range p.Findings {
		if f.Blocks() {
			codes = append(codes, f.Code)
		}
	}
	return codes
}

// stepTargets names what the steps of one kind act on, a line for each step.
func stepTargets(p *plan.Plan, kind plan.StepKind) []string {
	var lines []string
	for _, phase := range p.Phases {
		for _, step := range phase.Steps {
			names := slices.Concat(step.Groups, step.Pools)
			for _, ref := range step.Workloads {
				names = append(names, ref.Name)
			}
			if step.Kind == kind {
				lines = append(lines, strings.Join(names, " "))
			}
		}
	}
	return lines
}

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func outline(p *plan.Plan) []string {
	var lines []string
	for _, phase := range p.Phases {
		line := phase.Name + ":"
		for _, step := range phase.Steps {
			line += " " + string(step.Kind)
		}
		lines = append(lines, line)
	}
	return lines
}

func TestShopMigratesWithNoConfig(t *testing.T) {
	shop := must(fixtures.Example("shop"))(t)
	const drain = "drain: cordon-groups drain-groups"
	for configText, want := range map[string][]string{
		"": {
			"protect: apply-objects annotate-templates",
			"coexist: apply-objects tolerate-daemonsets probe-pools",
			"shift-1: shift-workloads", "shift-2: shift-workloads",
			"cutover: apply-objects stop-autoscaler", drain,
			"finalize: unshift-workloads remove-tainted-nodes untolerate-daemonsets apply-objects",
			"retire: delete-groups delete-autoscaler",
		},
		"strategy: cordon": {
			"protect: apply-objects annotate-templates", "coexist: apply-objects probe-pools",
			"cutover: apply-objects stop-autoscaler", drain,
			"finalize: apply-objects", "retire: delete-groups delete-autoscaler",
		},
	} {
		p := build(t, shop, configText)
		expect(t, "steps with "+configText, outline(p), want)
		expect(t, "blockers", blockersOf(p), nil)
		for _, phase := range p.Phases {
			silent := func(s plan.Step) bool { return s.Summary == "" || s.Undo == "" }
			if phase.Summary == "" || phase.Gate == "" || phase.Undo == "" || slices.ContainsFunc(phase.Steps, silent) {
				t.Errorf("%s lacks a summary, a gate or an undo", phase.Name)
			}
			for _, object := range p.ObjectsAfter(phase.Name) {
				if _, meta := object.Meta(); meta.GetLabels()[plan.ManagedByLabel] != plan.ManagedBy {
					t.Errorf("after %s, %s is not labelled as ours", phase.Name, object)
				}
			}
		}
	}
}

func TestBuildIsPure(t *testing.T) {
	for _, name := range fixtures.Names() {
		s := must(fixtures.Example(name))(t)
		saved := func() string {
			var text bytes.Buffer
			if err := snapshot.Write(&text, s); err != nil {
				t.Fatal(err)
			}
			return text.String()
		}
		before := saved()
		first, second := build(t, s, ""), build(t, s, "")
		if first.Digest == "" || first.Digest != second.Digest {
			t.Errorf("%s: the digests are %q and %q", name, first.Digest, second.Digest)
		}
		if saved() != before {
			t.Errorf("%s: Build changed its snapshot", name)
		}
	}
}

func TestPoolForms(t *testing.T) {
	type form struct {
		Tainted, HoldsDrift bool
		CPU, Policy         string
	}
	// Ten nodes of 4 CPUs. While pods move: twice that, and a node more in each of three zones on each side.
	const lasting, moving = "40", "104"
	for _, test := range []struct {
		config, phase string
		want          form
	}{
		{"", plan.Coexist, form{true, true, moving, "WhenEmpty"}},
		{"", plan.Cutover, form{false, true, moving, "WhenEmpty"}},
		{"", plan.Drain, form{false, true, moving, "WhenEmpty"}},
		{"", plan.Finalize, form{false, false, lasting, "WhenEmptyOrUnderutilized"}},
		{"strategy: cordon", plan.Coexist, form{false, true, "0", "WhenEmpty"}},
		{"strategy: cordon", plan.Cutover, form{false, true, moving, "WhenEmpty"}},
	} {
		objects := planOf(t, smallCluster(), test.config).ObjectsAfter(test.phase)
		if len(objects) != 2 || objects[0].NodeClass == nil {
			t.Fatalf("want a class and then a pool, got %v", objects)
		}
		spec := objects[1].NodePool.Spec
		cpu := spec.Limits[corev1.ResourceCPU]
		expect(t, test.config+" "+test.phase, form{
			Tainted: slices.Contains(spec.Template.Spec.Taints, workload.MigrationTaint()),
			HoldsDrift: slices.ContainsFunc(spec.Disruption.Budgets, func(b karpv1.Budget) bool {
				return b.Nodes == "0" && slices.Contains(b.Reasons, karpv1.DisruptionReasonDrifted)
			}),
			CPU: cpu.String(), Policy: string(spec.Disruption.ConsolidationPolicy),
		}, test.want)
	}
}

func TestNoStepCountsNothing(t *testing.T) {
	for _, phase := range planOf(t, smallCluster(), "").Phases {
		for _, step := range phase.Steps {
			if strings.Contains(step.Summary, " 0 ") {
				t.Errorf("%s has the step %q", phase.Name, step.Summary)
			}
		}
	}
}

func TestOnlyPoolsInUseAreProbed(t *testing.T) {
	c := smallCluster()
	c.AddGroup(fixtures.Group{Name: "idle", Nodes: 1})
	c.AddDeployment(app{Name: "web", Replicas: 2, Group: "general"})
	expect(t, "probes", stepTargets(planOf(t, c, ""), plan.ProbePools), []string{"general"})
}

func TestClusterIdentity(t *testing.T) {
	s := must(smallCluster().Snapshot())(t)
	want := plan.Cluster{Name: "test", Account: "111122223333", Region: "us-east-1", ARN: "arn:aws:eks:us-east-1:111122223333:cluster/test", Version: "1.34"}
	expect(t, "from the cluster", build(t, s, "").Cluster, want)
	s.AWS.Cluster, want.Version = nil, ""
	expect(t, "from its node groups", build(t, s, "").Cluster, want)
}

func TestBuildRefuses(t *testing.T) {
	small := must(smallCluster().Snapshot())(t)
	for want, test := range map[string]struct {
		snapshot *snapshot.Snapshot
		config   config.Config
	}{
		`did you mean "general"?`:           {small, config.Config{Groups: map[string]config.Group{"genral": {}}}},
		"above the group's maximum size":    {small, config.Config{Groups: map[string]config.Group{"general": {Standby: 11}}}},
		`strategy cannot be "fast"`:         {small, config.Config{Strategy: "fast"}},
		"has no node group and no workload": {&snapshot.Snapshot{}, config.Config{}},
	} {
		if _, err := plan.Build(test.snapshot, test.config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
