package plan_test

import (
	"slices"
	"strings"
	"testing"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/karpenter-provider-aws/pkg/apis"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/config"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

func deploymentNamed(s *snapshot.Snapshot, name string) *appsv1.Deployment {
	return s.Kubernetes.Deployments[slices.IndexFunc(s.Kubernetes.Deployments, func(d *appsv1.Deployment) bool { return d.Name == name })]
}

func removeDeployment(name string) func(*snapshot.Snapshot) {
	return func(s *snapshot.Snapshot) {
		k := &s.Kubernetes
		k.Deployments = slices.DeleteFunc(k.Deployments, func(d *appsv1.Deployment) bool { return d.Name == name })
	}
}

func runKarpenter(tag string) func(*snapshot.Snapshot) {
	return func(s *snapshot.Snapshot) {
		controller := deploymentNamed(s, "karpenter")
		controller.Labels, controller.Spec.Template.Spec.Containers[0].Image = nil, "images.example.com/karpenter/controller:"+tag
		delete(controller.Spec.Template.Labels, "app.kubernetes.io/version")
	}
}

// allowOneBudget installs a NodePool CRD that has no room for the migration's extra budget.
func allowOneBudget(s *snapshot.Snapshot) {
	i := slices.IndexFunc(apis.CRDs, func(crd *apiextensionsv1.CustomResourceDefinition) bool { return crd.Spec.Names.Kind == "NodePool" })
	crd := apis.CRDs[i].DeepCopy()
	disruption := crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"].Properties["disruption"].Properties
	budgets := disruption["budgets"]
	lasting, _ := plan.Build(s, config.Config{})
	objects := lasting.ObjectsAfter(plan.Finalize)
	budgets.MaxItems = new(int64(len(objects[len(objects)-1].NodePool.Spec.Disruption.Budgets)))
	disruption["budgets"] = budgets
	s.Kubernetes.CRDs = append(s.Kubernetes.CRDs, crd)
}

// Each case changes one thing in a healthy cluster, which is its near miss.
func TestFindingsAboutTheInput(t *testing.T) {
	healthy := func() *snapshot.Snapshot {
		c := smallCluster()
		c.AddDeployment(app{Name: "web", Replicas: 2})
		c.AddStatefulSet(app{Name: "database", Replicas: 2}, "").Annotations = map[string]string{"argocd.argoproj.io/tracking-id": "data:apps/StatefulSet:default/database"}
		s := must(c.Snapshot())(t)
		ca := deploymentNamed(s, "cluster-autoscaler")
		ca.Labels, ca.Annotations = nil, nil
		return s
	}
	type change = func(*snapshot.Snapshot)
	nearMiss := build(t, healthy(), "karpenterVersion: 1.14")
	for _, test := range []struct {
		code, says, config string
		change             change
	}{
		{"read-failed", "Grant ec2:DescribeSubnets", "", func(s *snapshot.Snapshot) {
			s.Gaps = []snapshot.Gap{{What: "subnets", Permission: "ec2:DescribeSubnets"}}
		}},
		{"optional-read-failed", "prices", "", func(s *snapshot.Snapshot) { s.Gaps = []snapshot.Gap{{What: "prices", Optional: true}} }},
		{"input-partial", "describe-cluster", "", func(s *snapshot.Snapshot) { s.AWS.Cluster = nil }},
		{"input-partial", "no nodes", "", func(s *snapshot.Snapshot) { s.Kubernetes.Nodes = nil }},
		{"input-partial", "templates stand in", "", func(s *snapshot.Snapshot) { s.Kubernetes.Pods = nil }},
		{"input-partial", "no workloads", "", func(s *snapshot.Snapshot) { s.Kubernetes = snapshot.Kubernetes{Nodes: s.Kubernetes.Nodes} }},
		{"input-partial", "Deployment/default/web", "", removeDeployment("web")},
		{"no-node-groups", "no pool", "", func(s *snapshot.Snapshot) { s.AWS.Nodegroups, s.AWS.AutoScalingGroups = nil, nil }},
		{"nodes-outside-groups", "pet", "", func(s *snapshot.Snapshot) {
			pet := &corev1.Node{}
			pet.Name, s.Kubernetes.Nodes = "pet", append(s.Kubernetes.Nodes, pet)
		}},
		{"autoscaler-not-found", "stops nothing", "", removeDeployment("cluster-autoscaler")},
		{"cannot-keep-autoscaled", "lacks Cluster Autoscaler", "groups: {system: {keep: autoscaled}}", removeDeployment("cluster-autoscaler")},
		{"karpenter-not-found", "written for 1.14", "", removeDeployment("karpenter")},
		{"karpenter-too-old", "0.37.0", "", runKarpenter("0.37.0")},
		{"karpenter-older-than-cluster", "needs 1.6 or later", "", runKarpenter("1.5.3")},
		{"karpenter-older-than-cluster", "Karpenter 1.0,", "karpenterVersion: '1.0'", removeDeployment("karpenter")},
		{"karpenter-version-unconfirmed", "written for 1.14", "", runKarpenter("latest")},
		{"karpenter-version-unconfirmed", "runs 1.8.2", "karpenterVersion: 1.10", runKarpenter("1.8.2")},
		{"karpenter-has-no-home", "cannot run", "", func(s *snapshot.Snapshot) {
			s.Kubernetes.Pods, deploymentNamed(s, "karpenter").Spec.Template.Spec.NodeSelector = nil, map[string]string{"team": "none"}
		}},
		{"pool-form-invalid", "budgets", "", allowOneBudget},
		{"owner-may-revert-patches", "Flux (Deployment/default/web)", "waves: [{namespaces: [default]}]", func(s *snapshot.Snapshot) {
			deploymentNamed(s, "web").Labels["kustomize.toolkit.fluxcd.io/name"] = "apps"
		}},
		{"upgrade-may-revert-patches", "Helm (Deployment/default/web)", "", func(s *snapshot.Snapshot) {
			deploymentNamed(s, "web").Labels["app.kubernetes.io/managed-by"] = "Helm"
		}},
		{"user-data-secret", "secret", `groups: {general: {userData: "#!/bin/sh\nexport API_TOKEN=d41d8cd98f00b204e980\n"}}`, func(*snapshot.Snapshot) {}},
		{"waiver-unused", "every subject", "waive: [{code: read-failed, reason: fixed}]", func(*snapshot.Snapshot) {}},
	} {
		s := healthy()
		test.change(s)
		found := findingsOf(build(t, s, test.config), test.code)
		if !slices.ContainsFunc(found, func(f finding.Finding) bool { return strings.Contains(f.Message+f.Fix, test.says) }) {
			t.Errorf("want %s with %q, got %v", test.code, test.says, found)
		}
		expect(t, "near miss of "+test.code, findingsOf(nearMiss, test.code), nil)
	}
}

func TestTheFixOfAConsentFindingIsItsConfigEntry(t *testing.T) {
	for code, add := range map[string]func(*fixtures.Cluster){
		"downtime-needs-consent": func(c *fixtures.Cluster) { c.AddStatefulSet(app{Name: "single"}, "1Gi") },
		"bare-pod-needs-consent": func(c *fixtures.Cluster) { c.AddPod(app{Name: "debug"}) },
		"completion-never-comes": func(c *fixtures.Cluster) {
			c.AddDeployment(app{Name: "worker", Replicas: 2, SafeToEvict: "on-completion"})
		},
		"disabled-node-needs-consent": func(c *fixtures.Cluster) {
			c.Nodes("general")[0].Annotations = map[string]string{"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}
		},
	} {
		c := smallCluster()
		c.AddJob(app{Name: "job", SafeToEvict: "on-completion"})
		c.AddDeployment(app{Name: "surges"})
		c.AddPod(app{Name: "stays", Group: "system", Tolerations: tolerateCritical})
		c.Nodes("system")[0].Annotations = map[string]string{"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}
		expect(t, "near miss of "+code, findingsOf(planOf(t, c, ""), code), nil)

		add(c)
		p := planOf(t, c, "")
		found := findingsOf(p, code)
		if len(found) != 1 {
			t.Fatalf("want one %s, got %v", code, found)
		}
		if found[0].Blocks() {
			expect(t, code, []string{found[0].Phase, string(groupNamed(p, "general").Verdict)}, []string{plan.Drain, string(plan.NeedsDecision)})
		}
		_, entry, _ := strings.Cut(found[0].Fix, "\n")
		expect(t, code+" with "+entry, findingsOf(planOf(t, c, entry), code), nil)
	}
}

func TestWaiversAndVerdicts(t *testing.T) {
	c := smallCluster()
	team := map[string]string{"team": "data"}
	c.AddGroup(fixtures.Group{Name: "data", Nodes: 2, Labels: team})
	c.AddStatefulSet(app{Name: "database", Replicas: 2, NodeSelector: team, ZoneSpread: corev1.DoNotSchedule}, "")
	s := must(c.Snapshot())(t)
	blocked := func(configText string) (names []string) {
		for _, g := range build(t, s, configText).Groups {
			if g.Verdict == plan.Blocked {
				names = append(names, g.Name)
			}
		}
		return names
	}
	waive := func(subject string) string {
		return "waive: [{code: spread-counts-tainted-nodes, subject: '" + subject + "', reason: it never scales}]"
	}
	expect(t, "unwaived", blocked(""), []string{"data"})
	expect(t, "waived for another", blocked(waive("Deployment/*/*")), []string{"data"})
	expect(t, "waived", blocked(waive("StatefulSet/*/data*")), nil)
	expect(t, "reason", findingsOf(build(t, s, waive("")), "spread-counts-tainted-nodes")[0].Waived, "it never scales")
	s.Gaps = []snapshot.Gap{{What: "subnets"}}
	expect(t, "after a failed read", blocked(waive("")), []string{"data", "general"})
}

func TestAMissingTemplateIsOneBlockerUntilItIsWaived(t *testing.T) {
	for name, group := range map[string]fixtures.Group{
		"self-managed": {Name: "apps", SelfManaged: true},
		"with nodes":   {Name: "apps", SelfManaged: true, Nodes: 2},
		"a custom AMI": {Name: "apps", CustomAMI: "golden", UserData: "#!/bin/bash\n/etc/eks/bootstrap.sh test\n"},
	} {
		c := fixtures.NewCluster("test")
		c.AddGroup(group)
		s := must(c.Snapshot())(t)
		s.AWS.LaunchTemplateVersions = nil
		expect(t, name, blockersOf(build(t, s, "")), []string{"launch-template-missing"})
		waived := build(t, s, "waive: [{code: launch-template-missing, reason: it was deleted}]")
		if len(groupNamed(waived, "apps").Pools) > 0 || len(blockersOf(waived)) == 0 {
			t.Errorf("%s: want no pool, and blockers that say what it lacks; got %+v", name, waived.Findings)
		}
	}
}

func TestAMistypedInstanceTypeIsNamed(t *testing.T) {
	s := must(smallCluster().Snapshot())(t)
	s.AWS.InstanceTypes = append(s.AWS.InstanceTypes, ec2types.InstanceTypeInfo{InstanceType: "m99i.large"})
	for overrides, want := range map[string]string{
		"instanceTypes: [m6i.xlrage]":             `did you mean "m6i.xlarge"?`,
		"instanceTypes: [m6i.xlarge, m6l.xlarge]": `"m6l.xlarge"`,
		"instanceTypes: [m6i.3xlarge]":            `"m6i.3xlarge"`,
		"instanceTypes: [m6i.xlarge, r7a.medium]": "",
		"instanceTypes: [m6i.xlarge, m99i.large]": "",
		"instanceTypes: [m6i.xlrage], keep: true": "",
	} {
		found := findingsOf(build(t, s, "groups: {general: {"+overrides+"}}"), "instance-type-not-found")
		if want == "" {
			expect(t, overrides, found, nil)
		} else if len(found) != 1 || !found[0].Blocks() || !strings.Contains(found[0].Message, want) {
			t.Errorf("%s: want one blocker with %s, got %+v", overrides, want, found)
		}
	}
}

func TestAFinishedJobIsNoWorkload(t *testing.T) {
	c := smallCluster()
	for _, name := range []string{"complete", "failed", "suspended"} {
		c.AddJob(app{Name: name, SafeToEvict: "false"})
	}
	s := must(c.Snapshot())(t)
	k := &s.Kubernetes
	k.Pods = slices.DeleteFunc(k.Pods, func(pod *corev1.Pod) bool { return pod.Namespace == "default" })
	for _, job := range k.Jobs {
		condition := batchv1.JobConditionType(strings.ToUpper(job.Name[:1]) + job.Name[1:])
		job.Status = batchv1.JobStatus{Conditions: []batchv1.JobCondition{{Type: condition, Status: corev1.ConditionTrue}}}
	}
	var jobs []string
	for _, w := range build(t, s, "").Workloads {
		if w.Ref.Kind == workload.Job {
			jobs = append(jobs, w.Ref.Name)
		}
	}
	expect(t, "jobs", jobs, []string{"suspended"})
}
