package plan_test

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/config"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// Each TestField case is a way in which somebody's move to Karpenter went wrong.
// It builds such a cluster, and expects the plan to prevent the harm or to warn of it.

// fieldCluster has a kept system group, and the given group. That one is named apps unless it has a name.
func fieldCluster(group fixtures.Group) *fixtures.Cluster {
	c := fixtures.NewCluster("field")
	c.AddSystemGroup()
	if group.Name == "" {
		group.Name = "apps"
	}
	group.Nodes = max(group.Nodes, 3)
	c.AddGroup(group)
	return c
}

type fieldPlan struct {
	*plan.Plan
	t *testing.T
}

func planField(t *testing.T, c *fixtures.Cluster, settings config.Config) fieldPlan {
	t.Helper()
	return fieldPlan{must(plan.Build(must(c.Snapshot())(t), settings))(t), t}
}

func (p fieldPlan) want(holds bool, format string, args ...any) {
	p.t.Helper()
	if !holds {
		p.t.Errorf(format, args...)
	}
}

func (p fieldPlan) raises(code, subject string) finding.Finding {
	p.t.Helper()
	var raised []string
	for _, f := range p.Findings {
		if f.Code == code && f.Subject == subject {
			return f
		}
		raised = append(raised, f.Code+" for "+f.Subject)
	}
	p.t.Errorf("no %s for %s among:\n%s", code, subject, strings.Join(raised, "\n"))
	return finding.Finding{}
}

func (p fieldPlan) blocks(code, subject string) {
	p.t.Helper()
	p.want(p.raises(code, subject).Blocks(), "%s does not block", code)
}

// objects returns the last pool, class and PDB that the plan has made by the end of a phase.
func (p fieldPlan) objects(phase string) plan.Object {
	p.t.Helper()
	var last plan.Object
	for _, object := range p.ObjectsAfter(phase) {
		switch {
		case object.NodePool != nil:
			last.NodePool = object.NodePool
		case object.NodeClass != nil:
			last.NodeClass = object.NodeClass
		default:
			last.PDB = object.PDB
		}
	}
	if last.NodePool == nil || last.NodeClass == nil {
		p.t.Fatalf("no pool after %s: %+v", phase, p.Findings)
	}
	return last
}

// steps returns the steps of a kind, and the phase of the first.
func (p fieldPlan) steps(kind plan.StepKind) (steps []plan.Step, phase string) {
	p.t.Helper()
	for _, one := range slices.Backward(p.Phases) {
		for _, step := range slices.Backward(one.Steps) {
			if step.Kind == kind {
				steps, phase = slices.Insert(steps, 0, step), one.Name
			}
		}
	}
	if len(steps) == 0 {
		p.t.Fatalf("no %s step", kind)
	}
	return steps, phase
}

func (p fieldPlan) workload(name string) plan.Workload { return workloadNamed(p.t, p.Plan, name) }

func (p fieldPlan) group(name string) plan.Group { return groupNamed(p.Plan, name) }

func (p fieldPlan) taintedAfter(phase string) bool {
	return slices.Contains(p.objects(phase).NodePool.Spec.Template.Spec.Taints, workload.MigrationTaint())
}

func TestFieldSafeToEvictStopsMeaningAnything(t *testing.T) {
	c := fieldCluster(fixtures.Group{})
	c.AddDeployment(fixtures.Workload{Name: "many", Replicas: 3, SafeToEvict: "false"})
	c.AddDeployment(fixtures.Workload{Name: "one", SafeToEvict: "false"})
	p := planField(t, c, config.Config{})
	pdb := p.objects(plan.Finalize).PDB
	p.want(pdb != nil && pdb.Spec.Selector.MatchLabels["app.kubernetes.io/name"] == "many", "the replicas got no PDB: %v", pdb)
	p.want(p.workload("one").DoNotDisrupt, "the single replica is left unprotected")
}

func TestFieldEvictionLoopsOnAPodWithTwoPDBs(t *testing.T) {
	c := fieldCluster(fixtures.Group{})
	c.AddPDB(c.AddDeployment(fixtures.Workload{Name: "covered", Replicas: 3, SafeToEvict: "false"}), "covered", 1)
	db := c.AddStatefulSet(fixtures.Workload{Name: "db", Replicas: 3}, "")
	c.AddPDB(db, "first", 1)
	c.AddPDB(db, "second", 1)
	p := planField(t, c, config.Config{})
	p.blocks("pdb-overlap", "StatefulSet/default/db")
	p.want(p.objects(plan.Finalize).PDB == nil, "the plan adds a second PDB of its own")
}

func TestFieldSingleReplicasGoDown(t *testing.T) {
	c := fieldCluster(fixtures.Group{})
	c.AddDeployment(fixtures.Workload{Name: "api"})
	c.AddStatefulSet(fixtures.Workload{Name: "db"}, "1Gi")
	p := planField(t, c, config.Config{})
	p.want(p.workload("api").Move == workload.Surge, "api moves by %s", p.workload("api").Move)
	p.raises("single-replica", "Deployment/default/api")
	p.blocks("downtime-needs-consent", "StatefulSet/default/db")
}

func TestFieldBadPDBsAndLongNamesStallAFleet(t *testing.T) {
	long := strings.Repeat("Long_Name", 8)
	c := fieldCluster(fixtures.Group{Name: long, SelfManaged: true, DiskGiB: 150})
	c.AddPDB(c.AddStatefulSet(fixtures.Workload{Name: "db", Replicas: 3}, ""), "db", 0)
	p := planField(t, c, config.Config{})
	p.blocks("pdb-blocks-drain", "StatefulSet/default/db")
	made := p.objects(plan.Finalize)
	p.want(len(made.NodePool.Name) <= 63, "%s cannot be a label value", made.NodePool.Name)
	p.want(made.NodeClass.Spec.BlockDeviceMappings[0].EBS.VolumeSize.String() == "150Gi", "the disk changed size")
}

func TestFieldConsolidationKillsCIJobs(t *testing.T) {
	c := fieldCluster(fixtures.Group{})
	c.AddDeployment(fixtures.Workload{Name: "runner", Image: "images.example.com/gitlab-runner:v18"})
	c.AddJob(fixtures.Workload{Name: "build"})
	p := planField(t, c, config.Config{})
	p.raises("job-launcher", "Deployment/default/runner")
	p.want(p.workload("build").Move == workload.Wait, "the Job is not waited for")
	policy := p.objects(plan.Drain).NodePool.Spec.Disruption.ConsolidationPolicy
	p.want(policy == karpv1.ConsolidationPolicyWhenEmpty, "pools consolidate %s during the move", policy)
}

func TestFieldUnannotatedPodsLoseTheirProtection(t *testing.T) {
	c := fieldCluster(fixtures.Group{})
	c.AddPod(fixtures.Workload{Name: "executor"}).OwnerReferences = []metav1.OwnerReference{
		{APIVersion: "example.com/v1", Kind: "SparkApplication", Name: "etl", Controller: ptr.To(true)},
	}
	planField(t, c, config.Config{}).raises("implicit-protection-ends", "SparkApplication/default/etl")
}

func TestFieldBothAutoscalersLaunchForOnePod(t *testing.T) {
	c := fieldCluster(fixtures.Group{})
	c.Kubernetes.NodePools = []*karpv1.NodePool{{ObjectMeta: metav1.ObjectMeta{Name: "trial"}}}
	p := planField(t, c, config.Config{})
	_, stopped := p.steps(plan.StopAutoscaler)
	before := p.Phases[p.PhaseIndex(stopped)-1].Name
	p.want(p.taintedAfter(before) && !p.taintedAfter(stopped), "the pools do not open in the phase that stops Cluster Autoscaler")
	p.raises("existing-pool-overlaps", "NodePool/trial")
}

func TestFieldOneApplicationCannotMoveAlone(t *testing.T) {
	c := fieldCluster(fixtures.Group{})
	c.AddDeployment(fixtures.Workload{Name: "first", Replicas: 3})
	c.AddDeployment(fixtures.Workload{Name: "other", Replicas: 3})
	c.AddDaemonSet(fixtures.Workload{Name: "logs"})
	p := planField(t, c, config.Config{Waves: []config.Wave{{Workloads: []string{"Deployment/default/first"}}}})
	shifts, _ := p.steps(plan.ShiftWorkloads)
	p.want(slices.Equal(shifts[0].Workloads, []workload.Ref{p.workload("first").Ref}), "the first wave is %v", shifts[0].Workloads)
	tolerated, _ := p.steps(plan.TolerateDaemonSets)
	p.want(slices.Contains(tolerated[0].Workloads, p.workload("logs").Ref), "the DaemonSet would miss the new nodes")
	p.want(!p.taintedAfter(plan.Finalize), "the taint is never removed")
}

// The plan fixes the order. How a group is then emptied is tested with the code that does it.
func TestFieldShrinkingAGroupIgnoresPDBs(t *testing.T) {
	c := fieldCluster(fixtures.Group{})
	c.AddGroup(fixtures.Group{Name: "more", Nodes: 1})
	p := planField(t, c, config.Config{})
	drains, drained := p.steps(plan.DrainGroups)
	_, deleted := p.steps(plan.DeleteGroups)
	p.want(len(drains) == 1 && len(drains[0].Groups) == 2, "the groups are not drained in one step: %+v", drains)
	p.want(drained == plan.Drain && deleted == plan.Retire, "drained in %s and deleted in %s", drained, deleted)
}

func TestFieldArgoCDPutsPatchesBack(t *testing.T) {
	c := fieldCluster(fixtures.Group{})
	web := c.AddDeployment(fixtures.Workload{Name: "web", Replicas: 3})
	web.Annotations = map[string]string{"argocd.argoproj.io/tracking-id": "web:apps/Deployment:default/web"}
	p := planField(t, c, config.Config{})
	f := p.raises("owned-not-shifted", finding.ClusterSubject)
	p.want(strings.Contains(f.Message, "Deployment/default/web"), "the workload is not named: %s", f.Message)
}

// The plan only promises the order. Rollback is tested with the code that does it.
func TestFieldRemovingKarpenterHangsOnFinalizers(t *testing.T) {
	p := planField(t, fieldCluster(fixtures.Group{}), config.Config{})
	undo := p.Phases[p.PhaseIndex(plan.Drain)].Undo
	before, after, _ := strings.Cut(undo, "then")
	p.want(strings.Contains(before, "Regrow") && strings.Contains(after, "drain"), "old capacity does not come back first: %s", undo)
	p.want(p.workload("karpenter").Move == workload.Stay, "the controller, which removes the finalizers, is disturbed")
}

func TestFieldKarpenterHasNowhereToRun(t *testing.T) {
	c := fixtures.NewCluster("field")
	c.AddGroup(fixtures.Group{Name: "only", Nodes: 4})
	c.AddKarpenter("only")
	p := planField(t, c, config.Config{})
	home := p.group("only")
	p.want(home.Role == plan.Home && home.Floor == 2, "its group is %s, with %d nodes left", home.Role, home.Floor)
	p.raises("group-hosts-karpenter", finding.GroupSubject("only"))
}

func TestFieldPodsSelectALabelThatNewNodesLack(t *testing.T) {
	c := fieldCluster(fixtures.Group{})
	c.AddDeployment(fixtures.Workload{Name: "by-group", NodeSelector: map[string]string{"eks.amazonaws.com/nodegroup": "apps"}})
	c.Nodes("apps")[0].Labels["set-by-hand"] = "yes"
	c.AddDeployment(fixtures.Workload{Name: "by-hand", NodeSelector: map[string]string{"set-by-hand": "yes"}})
	p := planField(t, c, config.Config{})
	labels := p.objects(plan.Finalize).NodePool.Spec.Template.Labels
	p.want(labels["eks.amazonaws.com/nodegroup"] == "apps", "the pool's labels are %v", labels)
	p.blocks("fit-missing-label", "Deployment/default/by-hand")
}

func TestFieldHandlersAndLowRequestsClashWithKarpenter(t *testing.T) {
	c := fieldCluster(fixtures.Group{Spot: true})
	c.AddDaemonSet(fixtures.Workload{Name: "handler", Image: "images.example.com/aws-node-termination-handler:v1.25"})
	c.AddDeployment(fixtures.Workload{Name: "bursty"}).Spec.Template.Spec.Containers[0].Resources.Limits[corev1.ResourceMemory] = resource.MustParse("4Gi")
	p := planField(t, c, config.Config{})
	p.raises("node-termination-handler", "DaemonSet/default/handler")
	p.raises("memory-request-far-below-limit", "Deployment/default/bursty")
}
