package plan_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

func TestRoles(t *testing.T) {
	withoutSystem := func(install func(*fixtures.Cluster)) *fixtures.Cluster {
		c := fixtures.NewCluster("test")
		c.AddGroup(fixtures.Group{Name: "batch", Nodes: 3, Spot: true})
		c.AddGroup(fixtures.Group{Name: "general", Nodes: 3})
		install(c)
		return c
	}
	onBatch := withoutSystem(func(c *fixtures.Cluster) { c.AddKarpenter("batch") })
	onFargate := withoutSystem(func(c *fixtures.Cluster) {
		c.AddKarpenter("batch")
		for _, node := range c.Nodes("batch") {
			node.Labels["eks.amazonaws.com/compute-type"] = "fargate"
		}
	})
	for name, test := range map[string]struct {
		cluster                *fixtures.Cluster
		config                 string
		roles, drained, retire string
	}{
		"a critical group is kept": {smallCluster(), "", "general=migrated/0 system=kept-fixed/0", "general", "general"},
		"standby":                  {smallCluster(), "groups: {general: {standby: 1}}", "general=migrated/1 system=kept-fixed/0", "general", "general"},
		"keep":                     {smallCluster(), "groups: {general: {keep: true}}", "general=kept-fixed/0 system=kept-fixed/0", "", ""},
		"keep: false":              {smallCluster(), "groups: {system: {keep: false}}", "general=migrated/0 system=karpenter-home/2", "general system", "general"},
		"its host is its home":     {onBatch, "", "batch=karpenter-home/2 general=migrated/0", "general batch", "general"},
		"a kept group is its home": {onBatch, "groups: {general: {keep: true}}", "batch=migrated/0 general=kept-fixed/0", "batch", "batch"},
		"Fargate is its home":      {onFargate, "", "batch=migrated/0 general=migrated/0", "batch general", "batch general"},
		"not installed":            {withoutSystem(func(*fixtures.Cluster) {}), "", "batch=migrated/0 general=karpenter-home/2", "batch general", "batch"},
	} {
		p := planOf(t, test.cluster, test.config)
		var roles []string
		for _, g := range p.Groups {
			roles = append(roles, fmt.Sprintf("%s=%s/%d", g.Name, g.Role, g.Floor))
			expect(t, name+": "+g.Name+" has a pool", len(g.Pools) > 0, g.Role != plan.KeptFixed)
		}
		expect(t, name, strings.Join(roles, " "), test.roles)
		expect(t, name+": drained", strings.Join(stepTargets(p, plan.DrainGroups), " "), test.drained)
		expect(t, name+": retired", strings.Join(stepTargets(p, plan.DeleteGroups), " "), test.retire)
		expect(t, name+": homes noted", len(findingsOf(p, "group-hosts-karpenter")), strings.Count(test.roles, "karpenter-home"))
		expect(t, name+": kept noted", len(findingsOf(p, "group-kept-fixed")), strings.Count(test.roles, "kept-fixed"))
	}
}

func TestKeepAutoscaledNarrowsTheAutoscaler(t *testing.T) {
	c := smallCluster()
	c.AddGroup(fixtures.Group{Name: "gpu", Nodes: 1, Min: 1, Max: 4})
	p := planOf(t, c, "groups: {gpu: {keep: autoscaled}}")
	expect(t, "narrowed to", p.Autoscaler.NarrowTo, []string{"asg:tag=k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/test,eks:nodegroup-name=gpu"})
	expect(t, "findings", findingsOf(p, "autoscaler-names-groups"), nil)
	expect(t, "steps that delete it", stepTargets(p, plan.DeleteAutoscaler), nil)
	expect(t, "steps that narrow it", len(stepTargets(p, plan.StopAutoscaler)), 1)
	expect(t, "cordoned", stepTargets(p, plan.CordonGroups), []string{"general"})
}

func TestFindKarpenter(t *testing.T) {
	const digest = "@sha256:0123"
	for _, test := range []struct {
		image, name, label string
		found              bool
		version            string
	}{
		{"images.example.com/karpenter/controller:1.8.2" + digest, "", "", true, "1.8.2"},
		{"images.example.com:5000/mirror/karpenter:v1.10.0-fips", "", "", true, "1.10.0"},
		{"images.example.com/renamed" + digest, "karpenter", "1.3.3", true, "1.3.3"},
		{"images.example.com/karpenter/controller:latest", "", "", true, ""},
		{"images.example.com/ingress/controller:1.8.2", "ingress", "", false, ""},
		{"images.example.com/karpenter-migrate:1.0.0", "karpenter-migrate", "", false, ""},
	} {
		c := fixtures.NewCluster("test")
		c.AddDeployment(app{Name: "x", Image: test.image}).Labels = map[string]string{
			"app.kubernetes.io/name": test.name, "app.kubernetes.io/version": test.label,
		}
		controller, version := plan.FindKarpenter(c.Kubernetes.Deployments)
		expect(t, test.image, []any{controller != nil, version}, []any{test.found, test.version})
	}
}

func TestAStartupTaintHidesNoWorkloadThatWillNotFit(t *testing.T) {
	for key, want := range map[string]string{
		"node.cilium.io/agent-not-ready":                      "fit-too-large",
		"startup-taint.cluster-autoscaler.kubernetes.io/warm": "fit-too-large",
		"dedicated": "fit-nowhere-today",
	} {
		c := fixtures.NewCluster("test")
		c.AddSystemGroup()
		c.AddGroup(fixtures.Group{Name: "batch", Max: 3, InstanceTypes: []string{"m6i.large"}, Taints: []corev1.Taint{{Key: key, Effect: corev1.TaintEffectNoExecute}}})
		// It fits the machine, but not what Karpenter expects to be left of it.
		c.AddCronJob(fixtures.Workload{Name: "report", Memory: "7200Mi"}, "@daily")
		expect(t, key+" leads to "+want, len(findingsOf(planOf(t, c, ""), want)) > 0, true)
	}
}

func TestAStartupTaintKeepsNobodyOffAGroup(t *testing.T) {
	for key, wantHome := range map[string]bool{
		"node.cilium.io/agent-not-ready":                      true,
		"startup-taint.cluster-autoscaler.kubernetes.io/warm": true,
		"dedicated": false,
	} {
		c := fixtures.NewCluster("test")
		c.AddGroup(fixtures.Group{Name: "general", Max: 3, Taints: []corev1.Taint{{Key: key, Effect: corev1.TaintEffectNoExecute}}})
		expect(t, key+" leaves Karpenter a home", groupNamed(planOf(t, c, ""), "general").Role == plan.Home, wantHome)
	}
}
