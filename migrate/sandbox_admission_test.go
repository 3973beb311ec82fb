package migrate_test

import (
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/fixtures/sandbox"
	"github.com/karpentermigrate/karpenter-migrate/fixtures/watcher"
)

// A real scheduler, Pod Security and an admission policy all have their say on the way there, and the first release's roles go back.
func TestPlaceholdersInAStrictCluster(t *testing.T) {
	const waves = "waves: [{workloads: [Deployment/default/first]}, {workloads: [Deployment/default/second]}, {workloads: [Deployment/default/third]}]\n"
	c := lowly(priorityClass("low", -5), priorityClass("expendable", -11))
	third := c.AddDeployment(fixtures.Workload{Name: "third", Replicas: 2, CPU: "300m"})
	third.Spec.Template.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: 80}}
	r := newRig(t, c.Snapshot, waves)
	testdata := func(name string) string { return must(filepath.Abs(filepath.Join("testdata", name))) }
	scratch := fixtures.NewCluster("scratch")

	r.kubectl("apply", "-f", testdata("admission-policy.yaml"))
	r.eventually("the policy to be in force", func() bool {
		text, _ := r.Command("preflight", planFile).CombinedOutput()
		return strings.Contains(string(text), "every pod needs a team")
	})
	plain := r.Kubectl("run", "plain", "-n", "karpenter-migrate", "--image=plain", "--dry-run=server")
	plain.Env = r.Env()
	if text, _ := plain.CombinedOutput(); !strings.Contains(string(text), `violates PodSecurity "restricted`) {
		t.Errorf("the operator should be held to Pod Security: %s", text)
	}
	r.apply(0, "--through", "protect")
	r.writesNothing(func() { r.apply(1, "--through", "coexist").says("every pod needs a team", "placeholderLabels") })
	r.replan(waves + "placeholderLabels: {team: platform}\n")

	// The placeholders of the second outrank the pods of the first, and fit where those are.
	r.watched(r.asPlanned(), func() { r.apply(0, "--through", "shift-2") })

	// A Job takes the room that is left on the new nodes. Then a default class outranks it.
	job := scratch.AddJob(fixtures.Workload{Name: "batch", CPU: "450m", Tolerations: tolerating(migrationTaint), OnePerNode: true,
		NodeSelector: map[string]string{karpv1.NodePoolLabelKey: "web"}})
	job.Spec.Parallelism, job.Spec.Completions = new(int32(4)), new(int32(4))
	job.Spec.Template.Annotations = map[string]string{sandbox.RunForAnnotation: "forever", karpv1.DoNotDisruptAnnotationKey: "true"}
	must(r.Client.BatchV1().Jobs("default").Create(t.Context(), job, metav1.CreateOptions{}))
	r.kubectl("wait", "job/batch", "--for=jsonpath={.status.ready}=4", "--timeout=5m")
	r.kubectl("create", "priorityclass", "usual", "--value=1000", "--global-default")
	podsOf := func(name string) string {
		return r.kubectl("get", "pods", "-l", "app.kubernetes.io/name="+name, "-o", "name")
	}
	running := podsOf("batch")
	r.watched(watcher.Options{}, func() { r.apply(0, "--through", "shift-3") })
	if now := podsOf("batch"); now != running {
		t.Errorf("the Job's pods were\n%s and are\n%s", running, now)
	}
	r.kubectl("delete", "job", "batch", "--cascade=foreground")

	// Pods below every class that Cluster Autoscaler serves fill the nodes that the shifts have left.
	spare := scratch.AddDeployment(fixtures.Workload{Name: "spare", Replicas: 4, CPU: "1200m"})
	spare.Spec.Template.Spec.PriorityClassName = "expendable"
	must(r.Client.AppsV1().Deployments("default").Create(t.Context(), spare, metav1.CreateOptions{}))
	r.kubectl("rollout", "status", "deployment/spare", "--timeout=5m")
	r.kubectl("apply", "-f", testdata("v1/rbac.yaml"))
	r.kubectl("delete", "priorityclass", ownClass)
	r.expect(1, "preflight", planFile).says("you may not create priorityclasses")
	r.watched(watcher.Options{}, func() { r.rollback().says("PriorityClass/low instead") })
	if left := r.kubectl("get", "nodepools,nodeclaims", "-o", "name"); left != "" {
		t.Errorf("the rollback left %s", left)
	}
}
