package plan_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/nodegroup/autoscaler"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/manifests"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

func dedicated(name string) fixtures.Group {
	return fixtures.Group{
		Name: name, Nodes: 2, Max: 6, Labels: map[string]string{"team": name},
		Taints: []corev1.Taint{{Key: "team", Value: name, Effect: corev1.TaintEffectNoSchedule}},
	}
}

func appOn(group, name string, replicas int32) app {
	return app{
		Name: name, Replicas: replicas, SafeToEvict: "false", NodeSelector: map[string]string{"team": group},
		Tolerations: []corev1.Toleration{{Key: "team", Value: group, Effect: corev1.TaintEffectNoSchedule}},
	}
}

// teams has a group for each name, with a Deployment and a DaemonSet that run nowhere else.
func teams(names ...string) *fixtures.Cluster {
	c := fixtures.NewCluster("test")
	c.AddSystemGroup()
	for _, name := range names {
		c.AddGroup(dedicated(name))
		c.AddDeployment(appOn(name, name+"-web", 2))
		c.AddDaemonSet(appOn(name, name+"-agent", 0))
	}
	return c
}

// finishRound changes the snapshot as applying the plan through finalize changes the cluster.
func finishRound(t *testing.T, s *snapshot.Snapshot, p *plan.Plan) {
	k := &s.Kubernetes
	k.NodePools, k.NodeClasses, k.PDBs = usersOwn(k.NodePools), usersOwn(k.NodeClasses), usersOwn(k.PDBs)
	for _, object := range p.AllObjectsAfter(plan.Finalize) {
		text := must(json.Marshal(object))(t)
		var live plan.Object
		if err := json.Unmarshal(text, &live); err != nil {
			t.Fatal(err)
		}
		_, meta := live.Meta()
		meta.SetAnnotations(lo.Assign(meta.GetAnnotations(), map[string]string{plan.AppliedAnnotation: string(text)}))
		switch {
		case live.PDB != nil:
			k.PDBs = append(k.PDBs, live.PDB)
		case live.NodePool != nil:
			k.NodePools = append(k.NodePools, live.NodePool)
		default:
			k.NodeClasses = append(k.NodeClasses, live.NodeClass)
		}
	}
	if ca := deploymentNamed(s, p.Autoscaler.Deployment.Name); len(p.Autoscaler.NarrowTo) == 0 {
		ca.Spec.Replicas = new(int32(0))
	} else {
		autoscaler.Narrow(&ca.Spec.Template.Spec.Containers[0], p.Autoscaler.NarrowTo)
	}
	for name := range strings.FieldsSeq(strings.Join(stepTargets(p, plan.DrainGroups), " ")) {
		if g := groupNamed(p, name); g.Role == plan.Migrated {
			replaceNodes(s, g)
		}
	}
}

func usersOwn[T metav1.Object](objects []T) []T {
	return slices.DeleteFunc(objects, func(o T) bool { return o.GetLabels()[plan.ManagedByLabel] == plan.ManagedBy })
}

func retire(s *snapshot.Snapshot, name string) {
	s.AWS.Nodegroups = slices.DeleteFunc(s.AWS.Nodegroups, func(g ekstypes.Nodegroup) bool { return *g.NodegroupName == name })
	s.AWS.AutoScalingGroups = slices.DeleteFunc(s.AWS.AutoScalingGroups, func(g asgtypes.AutoScalingGroup) bool {
		return strings.HasPrefix(*g.AutoScalingGroupName, "eks-"+name+"-")
	})
}

func objectsOf(p *plan.Plan, phase string) []string {
	var names []string
	for _, step := range p.Phases[p.PhaseIndex(phase)].Steps {
		for _, object := range step.Objects {
			names = append(names, object.String())
		}
	}
	return names
}

func finalPool(t *testing.T, p *plan.Plan, name string) *karpv1.NodePool {
	t.Helper()
	for _, object := range p.ObjectsAfter(plan.Finalize) {
		if object.NodePool != nil && object.NodePool.Name == name {
			return object.NodePool
		}
	}
	t.Fatalf("the plan has no pool named %s", name)
	return nil
}

// scaledGroups returns the groups that Cluster Autoscaler's flags find.
func scaledGroups(t *testing.T, s *snapshot.Snapshot) []string {
	ca := must(autoscaler.Find(s.Kubernetes.Deployments, nil))(t)
	var names []string
	for _, g := range nodegroup.Resolve(&s.AWS, s.Kubernetes.Nodes) {
		if ca.Replicas > 0 && ca.Manages(g.ASG) {
			names = append(names, g.Name)
		}
	}
	return names
}

func TestARoundLeavesLaterGroupsAlone(t *testing.T) {
	c := teams("a", "b")
	c.AddStatefulSet(appOn("b", "b-db", 1), "10Gi")
	c.AddCronJob(appOn("b", "b-report", 1), "@daily")
	c.AddPod(appOn("b", "b-bare", 1))
	s := must(c.Snapshot())(t)
	const broken = "groups: {b: {instanceTypes: [m6i.larg]}}\n"
	if blockers := blockersOf(build(t, s, broken)); len(blockers) < 3 {
		t.Fatalf("group b should have several blockers, and has %v", blockers)
	}

	p := build(t, s, broken+"only: [a]")
	expect(t, "blockers", blockersOf(p), nil)
	expect(t, "role", groupNamed(p, "b").Role, plan.Later)
	expect(t, "protection", objectsOf(p, plan.Protect), []string{"PodDisruptionBudget/default/a-web"})
	expect(t, "pools", objectsOf(p, plan.Coexist), []string{"EC2NodeClass/a", "NodePool/a"})
	for kind, want := range map[plan.StepKind][]string{
		plan.ProbePools: {"a"}, plan.ShiftWorkloads: {"a-web"}, plan.CordonGroups: {"a"}, plan.DrainGroups: {"a"}, plan.DeleteGroups: {"a"},
		plan.TolerateDaemonSets: {"a-agent"}, plan.AnnotateTemplates: nil, plan.DeleteAutoscaler: nil,
	} {
		expect(t, string(kind), stepTargets(p, kind), want)
	}
	for _, w := range p.Workloads {
		if strings.HasPrefix(w.Ref.Name, "b-") && (w.Move != workload.Stay || len(w.RestartsIn) > 0 || w.DoNotDisrupt) {
			t.Errorf("%s is touched: %+v", w.Ref, w)
		}
	}
	finishRound(t, s, p)
	expect(t, "still autoscaled", scaledGroups(t, s), []string{"b", "system"})
}

func TestEachRoundMovesItsOwnGroups(t *testing.T) {
	for name, test := range map[string]struct {
		configs [3]string
		retired bool
	}{
		"selected":      {[3]string{"only: [a]", "only: [b]", "only: [c]"}, false},
		"retired":       {[3]string{"only: [a]", "{only: [a, b], groups: {a: {standby: 1}}}", ""}, true},
		"renamed once":  {[3]string{"{only: [a], groups: {a: {name: first}}}", "only: [b]", "only: [c]"}, false},
		"keeps removed": {[3]string{"groups: {b: {keep: autoscaled}, c: {keep: autoscaled}}", "groups: {c: {keep: autoscaled}}", ""}, true},
	} {
		t.Run(name, func(t *testing.T) {
			s := must(teams("a", "b", "c").Snapshot())(t)
			var earlier []string
			for round, group := range []string{"a", "b", "c"} {
				p := build(t, s, test.configs[round])
				pool := groupNamed(p, group).Pools[0]
				expect(t, "blockers", blockersOf(p), nil)
				expect(t, "groups not autoscaled", findingsOf(p, "group-not-autoscaled"), nil)
				expect(t, "changes that wait", findingsOf(p, "pool-change-waits"), nil)
				expect(t, "protected", objectsOf(p, plan.Protect), []string{"PodDisruptionBudget/default/" + group + "-web"})
				expect(t, "opened", objectsOf(p, plan.Cutover), []string{"NodePool/" + pool})
				expect(t, "finalized", objectsOf(p, plan.Finalize), append([]string{"NodePool/" + pool}, slices.Sorted(slices.Values(earlier))...))
				expect(t, "a class, a pool and a PDB for each earlier round", len(p.Inherited), 3*round)
				for kind, want := range map[plan.StepKind]string{
					plan.ProbePools: pool, plan.ShiftWorkloads: group + "-web", plan.TolerateDaemonSets: group + "-agent",
					plan.CordonGroups: group, plan.DrainGroups: group, plan.DeleteGroups: group,
				} {
					expect(t, group+": "+string(kind), stepTargets(p, kind), []string{want})
				}
				expect(t, "the last round stops Cluster Autoscaler", len(p.Autoscaler.NarrowTo) == 0, group == "c")
				if round > 0 && !test.retired {
					expect(t, "the first group", []any{groupNamed(p, "a").Moved, groupNamed(p, "a").Role}, []any{true, plan.Migrated})
				}
				finishRound(t, s, p)
				expect(t, "autoscaled after "+group, lo.Without(scaledGroups(t, s), "system"), []string{"a", "b", "c"}[round+1:])
				if earlier = append(earlier, "NodePool/"+pool); test.retired {
					retire(s, group)
				}
			}
		})
	}
}

func TestAChangeToAnEarlierPoolWaits(t *testing.T) {
	s := must(teams("a", "b").Snapshot())(t)
	first := build(t, s, "only: [a]")
	finishRound(t, s, first)
	second := build(t, s, "")
	expect(t, "with no change", findingsOf(second, "pool-change-waits"), nil)
	expect(t, "retired", stepTargets(second, plan.DeleteGroups), []string{"a b"})

	second = build(t, s, "groups: {a: {instanceTypes: [m6i.xlarge]}}")
	expect(t, "with one", len(findingsOf(second, "pool-change-waits")), 1)
	expect(t, "requirements", finalPool(t, second, "a").Spec.Template.Spec.Requirements, finalPool(t, first, "a").Spec.Template.Spec.Requirements)
}

func TestAnExportKeepsTheObjectsOfEarlierRounds(t *testing.T) {
	s := must(teams("a", "b").Snapshot())(t)
	finishRound(t, s, build(t, s, "only: [a]"))
	dir := t.TempDir()
	must(manifests.Export(dir, build(t, s, "only: [b]"), ""))(t)
	for _, folder := range []string{"protect/reverse", "protect", "cutover", "finalize"} {
		text := string(must(os.ReadFile(filepath.Join(dir, folder, "objects.yaml")))(t))
		if strings.Count(text, "\n  name: a\n") != 2 || !strings.Contains(text, "\n  name: a-web\n") {
			t.Errorf("%s would prune the first round's pool, class or PDB:\n%s", folder, text)
		}
	}
}

func TestAPoolThatSharesPodsWithALaterGroup(t *testing.T) {
	for _, retired := range []bool{false, true} {
		c := teams("apart")
		for _, name := range []string{"a", "b"} {
			c.AddGroup(fixtures.Group{Name: name, Nodes: 2})
			c.AddDeployment(app{Name: name + "-web", Replicas: 2, Group: name, SafeToEvict: "false"})
		}
		s := must(c.Snapshot())(t)
		policy := func(p *plan.Plan) karpv1.ConsolidationPolicy {
			return finalPool(t, p, "a").Spec.Disruption.ConsolidationPolicy
		}

		first := build(t, s, "only: [a]")
		shared := findingsOf(first, "rounds-share-pods")
		if len(shared) != 1 || shared[0].Subject != "NodePool/a" || !strings.Contains(shared[0].Message, "both it and b,") {
			t.Errorf("want a finding about pool a and group b, got %+v", shared)
		}
		expect(t, "while b waits", policy(first), karpv1.ConsolidationPolicyWhenEmpty)
		expect(t, "b's workload", workloadNamed(t, first, "b-web").Move, workload.Stay)
		finishRound(t, s, first)
		if retired {
			retire(s, "a")
		}
		expect(t, "while b still waits", policy(build(t, s, "only: [apart]")), karpv1.ConsolidationPolicyWhenEmpty)

		// Its pods reach the first pool ahead of their round.
		workloads := workload.Index(&s.Kubernetes)
		for _, pod := range workloads.Get(workloadNamed(t, first, "b-web").Ref).Pods {
			pod.Spec.NodeName = workloads.Get(workloadNamed(t, first, "a-web").Ref).Pods[0].Spec.NodeName
		}
		second := build(t, s, "only: [b]")
		expect(t, "once b is drained", policy(second), karpv1.ConsolidationPolicyWhenEmptyOrUnderutilized)
		expect(t, "findings", findingsOf(second, "rounds-share-pods"), nil)
		expect(t, "shifted", stepTargets(second, plan.ShiftWorkloads), nil)
		expect(t, "protected", slices.Contains(objectsOf(second, plan.Protect), "PodDisruptionBudget/default/b-web"), true)
	}
}

func TestPlanningAgainAfterFinalize(t *testing.T) {
	for _, test := range []struct{ example, config string }{
		{"shop", ""}, {"shop", "only: [general]"}, {"shop", "groups: {gpu: {keep: autoscaled}}"}, {"legacy", "groups: {Prod_Apps: {keep: autoscaled}}"},
	} {
		s := must(fixtures.Example(test.example))(t)
		first := build(t, s, test.config)
		finishRound(t, s, first)
		again := build(t, s, test.config)
		for _, w := range again.Workloads {
			if w.Move != workload.Stay || len(w.RestartsIn) > 0 {
				t.Errorf("%v: %s moves again: %s in %v", test, w.Ref, w.Move, w.RestartsIn)
			}
		}
		objects := func(p *plan.Plan) string {
			return string(must(json.MarshalIndent(p.AllObjectsAfter(plan.Finalize), "", " "))(t))
		}
		expect(t, "objects", objects(again), objects(first))
		expect(t, "probes", stepTargets(again, plan.ProbePools), nil)
		expect(t, "new blockers", lo.Without(blockersOf(again), blockersOf(first)...), nil)
		expect(t, "narrowed to", again.Autoscaler.NarrowTo, first.Autoscaler.NarrowTo)
	}
}

func TestPlanningAgainWithOtherInstanceTypes(t *testing.T) {
	c := teams("a", "b")
	c.AddGroup(fixtures.Group{Name: "small", InstanceTypes: []string{"t3.medium"}, Taints: dedicated("small").Taints})
	large := appOn("a", "large", 2)
	large.Memory = "4Gi"
	c.AddDeployment(large)
	s := must(c.Snapshot())(t)
	finishRound(t, s, build(t, s, ""))

	p := build(t, s, "groups: {b: {instanceTypes: [t3.medium]}}")
	expect(t, "changed", slices.ContainsFunc(finalPool(t, p, "b").Spec.Template.Spec.Requirements, func(r karpv1.NodeSelectorRequirementWithMinValues) bool {
		return slices.Equal(r.Values, []string{"t3.medium"})
	}), true)
	expect(t, "probed", stepTargets(p, plan.ProbePools), []string{"b"})
	expect(t, "blockers", blockersOf(p), nil)
	expect(t, "what runs there must still fit", blockersOf(build(t, s, "groups: {a: {instanceTypes: [t3.medium]}}")), []string{"fit-too-large"})
}

func TestAPoolOfTheFirstReleaseIsFoundByItsName(t *testing.T) {
	c := teams("b")
	c.AddGroup(fixtures.Group{Name: "Old_Name", Nodes: 1})
	s := must(c.Snapshot())(t)
	first := build(t, s, "groups: {b: {keep: autoscaled}}")
	finalPool(t, first, "old-name").Annotations = nil
	finishRound(t, s, first)
	second := build(t, s, "")
	expect(t, "moved", groupNamed(second, "Old_Name").Moved, true)
	expect(t, "drained", stepTargets(second, plan.DrainGroups), []string{"b"})
}

func TestAGroupPastCutoverCannotBeLeftOut(t *testing.T) {
	for through, want := range map[string][]string{plan.Coexist: nil, plan.Cutover: {"round-leaves-group-behind"}} {
		s := must(teams("a", "b").Snapshot())(t)
		leaveTraces(s, build(t, s, ""), through)
		expect(t, "blockers after "+through, blockersOf(build(t, s, "only: [a]")), want)
	}
}

func TestKarpentersHomeIsTheSameInEveryRound(t *testing.T) {
	c := fixtures.NewCluster("test")
	c.AddGroup(fixtures.Group{Name: "a", Nodes: 3})
	c.AddGroup(fixtures.Group{Name: "b", Nodes: 3})
	c.AddKarpenter("a")
	expect(t, "when it goes first", groupNamed(planOf(t, c, "only: [a]"), "a").Role, plan.Home)
	p := planOf(t, c, "only: [b]")
	expect(t, "when it waits", []plan.Role{groupNamed(p, "a").Role, groupNamed(p, "b").Role}, []plan.Role{plan.Later, plan.Migrated})
}

func TestAReplacedGroupStaysAutoscaledOrAFindingSaysOtherwise(t *testing.T) {
	const stamped = "b-20260618090000000000000011"
	for name, test := range map[string]struct {
		tagged []string
		found  bool
	}{
		"with a tag of their own":         {[]string{stamped, "system"}, true},
		"with no tag":                     {nil, false},
		"with a tag that all groups have": {[]string{"a", stamped, "system"}, false},
	} {
		c := teams("a")
		c.AddGroup(fixtures.Group{Name: stamped, Nodes: 1})
		for _, group := range test.tagged {
			c.ASG(group).Tags = append(c.ASG(group).Tags, asgtypes.TagDescription{Key: new("autoscaler"), Value: new("keep")})
		}
		s := must(c.Snapshot())(t)
		p := build(t, s, "only: [a]")
		finishRound(t, s, p)
		expect(t, name+": autoscaled", scaledGroups(t, s), []string{stamped, "system"})

		var replacement asgtypes.AutoScalingGroup
		if err := json.Unmarshal(bytes.ReplaceAll(must(json.Marshal(c.ASG(stamped)))(t), []byte(stamped), []byte("b-20270101000000000000000001")), &replacement); err != nil {
			t.Fatal(err)
		}
		expect(t, name+": the replacement is found", must(autoscaler.Find(s.Kubernetes.Deployments, nil))(t).Manages(&replacement), test.found)
		warned := slices.ContainsFunc(findingsOf(p, "autoscaler-names-groups"), func(f finding.Finding) bool {
			return strings.Contains(f.Message, stamped) && strings.Contains(f.Fix, "one new tag")
		})
		expect(t, name+": warned", warned, !test.found)
	}
}

func TestATagForEachRoundKeepsDiscoveryOn(t *testing.T) {
	c := teams("a", "b", "c")
	for key, groups := range map[string][]string{"after-round-1": {"b", "c", "system"}, "after-round-2": {"c", "system"}} {
		for _, group := range groups {
			c.ASG(group).Tags = append(c.ASG(group).Tags, asgtypes.TagDescription{Key: &key, Value: new("autoscaled")})
		}
	}
	s := must(c.Snapshot())(t)
	for round, group := range []string{"a", "b"} {
		p := build(t, s, "only: ["+group+"]")
		expect(t, "listed by name", findingsOf(p, "autoscaler-names-groups"), nil)
		finishRound(t, s, p)
		expect(t, "autoscaled after "+group, scaledGroups(t, s), []string{"b", "c", "system"}[round:])
	}
}

func TestDrainOrder(t *testing.T) {
	c := teams("a-db", "b", "c")
	c.AddStatefulSet(appOn("a-db", "postgres", 2), "10Gi")
	for configText, want := range map[string]string{"": "b c a-db", "pace: {groupOrder: [c]}": "c b a-db", `pace: {groupOrder: ["*-db", c]}`: "a-db c b"} {
		expect(t, "with "+configText, stepTargets(planOf(t, c, configText), plan.DrainGroups), []string{want})
	}
}
