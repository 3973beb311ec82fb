package migrate_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// chart is a workload as its source has it. It takes a kind, a name, more of the spec, and more of the pod's.
const chart = `{apiVersion: apps/v1, kind: %s, metadata: {name: %s}, spec: {%s selector: {matchLabels: {app.kubernetes.io/name: %[2]s}},
  template: {metadata: {labels: {app.kubernetes.io/name: %[2]s}}, spec: {%[4]s terminationGracePeriodSeconds: 1, containers: [{name: app, image: app}]}}}}`

const (
	ownRules = `tolerations: [{key: own, operator: Exists}],
  affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {matchExpressions: [{key: own, operator: Exists}]}}]}},`
	// releasedShift is the first release's patch.
	releasedShift = `{"spec":{"template":{"spec":{"tolerations":[{"key":"own","operator":"Exists"},{"key":"karpenter.sh/migrated","operator":"Exists","effect":"NoSchedule"}],
"affinity":{"nodeAffinity":{"requiredDuringSchedulingIgnoredDuringExecution":{"nodeSelectorTerms":[{"matchExpressions":[{"key":"karpenter.sh/nodepool","operator":"Exists"}]}]}}}}}}}`
)

var serverSide = []string{"--server-side", "--field-manager=helm"}

// deploy applies a chart, and waits until it is rolled out.
func (r *rig) deploy(kind, name, podSpec string, how ...string) {
	r.t.Helper()
	r.write("chart.yaml", fmt.Sprintf(chart, kind, name, lo.Ternary(kind == workload.Deployment, "replicas: 2,", ""), podSpec))
	r.kubectl(append([]string{"apply", "-f", filepath.Join(r.Dir, "chart.yaml")}, how...)...)
	r.rolledOut(kind + "/" + name)
}

func (r *rig) rolledOut(name string) { r.kubectl("rollout", "status", name, "--timeout=3m") }

func (r *rig) templateOf(name string) *corev1.PodTemplateSpec {
	return &must(r.Client.AppsV1().Deployments("default").Get(r.t.Context(), name, metav1.GetOptions{})).Spec.Template
}

func (r *rig) assertWeManageNoField() {
	r.t.Helper()
	managers := r.kubectl("get", "deployments,daemonsets,replicasets", "-A", "-o", "jsonpath={.items[*].metadata.managedFields[*].manager}")
	if strings.Contains(managers, plan.ManagedBy) || !strings.Contains(managers, "helm") {
		r.t.Errorf("the field managers are %s", managers)
	}
}

// assertZonesKept checks that status names no shifted workload for its zones.
func (r *rig) assertZonesKept() {
	r.t.Helper()
	for _, narrowed := range r.status().WorseSpread {
		if strings.Contains(narrowed, "zones") && slices.ContainsFunc(r.plan.Workloads, func(w plan.Workload) bool {
			return w.Move == workload.Shift && strings.HasPrefix(narrowed, w.Ref.String()+" ")
		}) {
			r.t.Error(narrowed)
		}
	}
}

// These cases turn on how a real API server merges, and on what it notes in managedFields.
func TestNothingOfOursBreaksALaterDeploy(t *testing.T) {
	r := newRig(t, func() (*snapshot.Snapshot, error) {
		return toShift(fixtures.Workload{Name: "web", Replicas: 2}).Snapshot()
	}, "")
	r.deploy(workload.Deployment, "client", ownRules)
	for _, name := range []string{"server", "idle", "released"} {
		r.deploy(workload.Deployment, name, ownRules, serverSide...)
	}
	r.deploy(workload.DaemonSet, "agent", ownRules, serverSide...)
	ca := r.plan.Autoscaler.Deployment
	scaleAutoscaler := func(replicas int) {
		r.write("ca.yaml", fmt.Sprintf("{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: %s, name: %s}, spec: {replicas: %d}}", ca.Namespace, ca.Name, replicas))
		r.kubectl(append([]string{"apply", "-f", filepath.Join(r.Dir, "ca.yaml")}, serverSide...)...)
	}
	scaleAutoscaler(1)
	r.replan("waves: [{namespaces: [default]}]\n")
	r.apply(0, "--through", plan.Coexist)
	r.kubectl("patch", "deployment/released", "--field-manager", plan.ManagedBy, "--patch", releasedShift)
	r.apply(0, "--through", "shift-1")
	r.assertWeManageNoField()

	for name, how := range map[string][]string{"client": nil, "server": serverSide, "released": serverSide} {
		if !workload.Shifted(r.templateOf(name)) {
			t.Errorf("%s is not shifted", name)
		}
		r.deploy(workload.Deployment, name, ownRules, how...)
		if template := r.templateOf(name); workload.Tolerate.In(template) || workload.Pin.In(template) {
			t.Errorf("the deploy left %s with %s", name, asJSON(template.Spec))
		}
	}
	r.expect(0, "diff", planFile, "--phase", "shift-1")
	r.deploy(workload.DaemonSet, "agent", ownRules, append(serverSide, "--dry-run=server")...)
	copied := must(r.Client.AppsV1().Deployments("default").Get(t.Context(), "idle", metav1.GetOptions{}))
	copied.ObjectMeta, copied.Spec.Template.Labels = metav1.ObjectMeta{Name: "copy"}, map[string]string{"app.kubernetes.io/name": "copy"}
	copied.Spec.Selector.MatchLabels = copied.Spec.Template.Labels
	must(r.Client.AppsV1().Deployments("default").Create(t.Context(), copied, metav1.CreateOptions{}))
	r.rolledOut("deployment/copy")

	r.apply(0, "--through", plan.Finalize)
	r.assertWeManageNoField()
	r.rollback()
	r.assertWeManageNoField()
	scaleAutoscaler(2)
	for _, name := range []string{"deployment/web", "deployment/released"} {
		r.kubectl("rollout", "undo", name)
		r.rolledOut(name)
	}
	// Its source owns these fields as it did before, and so can still remove them.
	r.deploy(workload.Deployment, "idle", "", serverSide...)
	if spec := r.templateOf("idle").Spec; len(spec.Tolerations) > 0 || strings.Contains(asJSON(spec.Affinity), "own") {
		t.Errorf("the deploy left %s", asJSON(spec))
	}

	// The first release stayed a manager even after a whole rollback.
	r.kubectl("patch", "daemonset/agent", "--field-manager", plan.ManagedBy, "--patch", `{"spec":{"template":{"spec":{"tolerations":[{"key":"old","operator":"Exists"}]}}}}`)
	r.rollback().says("Nothing to roll back")
	r.deploy(workload.DaemonSet, "agent", ownRules, serverSide...)
	r.assertReady()
}
