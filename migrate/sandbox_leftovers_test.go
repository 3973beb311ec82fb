package migrate_test

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/fixtures/watcher"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
)

func awkwardAndSmall() (*snapshot.Snapshot, error) {
	c := fixtures.NewCluster("awkward")
	c.AddSystemGroup()
	c.AddGroup(fixtures.Group{Name: "web", Nodes: 3, Min: 2, Max: 9})
	c.AddDaemonSet(fixtures.Workload{Name: "agent"})
	c.AddDeployment(fixtures.Workload{Name: "front", Replicas: 4, Group: "web", SafeToEvict: "false"})
	c.AddDeployment(fixtures.Workload{Name: "api", Replicas: 2, Group: "web"})
	c.AddPDB(c.AddDeployment(fixtures.Workload{Name: "cart", Replicas: 4, Group: "web"}), "cart", 1)
	c.AddDeployment(fixtures.Workload{Namespace: "team", Name: "admin", Group: "web"})
	return c.Snapshot()
}

func TestARollbackNamesItsLeftoversAndThePrintedCommandsFreeThem(t *testing.T) {
	r := newRig(t, awkwardAndSmall, "waves: [{workloads: [Deployment/default/front, Deployment/default/api, Deployment/default/cart]}]\n")
	before := r.state()
	r.apply(0, "--through", "drain")
	r.NeverReady(func(pod *corev1.Pod) bool { return pod.Spec.Containers[0].Image == "bad" })
	r.kubectl("set", "image", "deployment/cart", "cart=bad")
	r.kubectl("scale", "deployment/front", "--replicas=8")
	r.kubectl("rollout", "pause", "deployment/api")
	r.kubectl("create", "quota", "budget", "-n", "team", "--hard=pods=1")
	r.kubectl("rollout", "status", "deployment/front")

	causes := []string{"stuck on a release that does not start", "ResourceQuota team/budget has no room", "Deployment/default/api keeps a harmless patch: it is paused"}
	// Until then a pod that is not ready may just be slow.
	time.Sleep(2 * time.Minute)
	r.writesNothing(func() {
		r.eventually("the release to count as stuck", func() bool { return strings.Contains(r.rollback("--dry-run").text, causes[0]) })
		t.Log(r.rollback("--dry-run", "--log-format", "json").says(causes...).says(`"level":"leftover"`, `"workload":"Deployment/team/admin"`).text)
	})
	r.watched(watcher.Options{}, func() {
		out := r.expect(3, "rollback", planFile, "--yes").says(causes...).says("but for 2 workloads", "To resume:")
		t.Log(out.text, r.expect(0, "status", planFile).text)
		if r.onKarpenter("front")+r.onKarpenter("api") > 0 {
			t.Error("all that could move should have")
		}
		r.assertServing("cart", 3)
		r.assertAutoscalers("1")

		for _, match := range printedCommand.FindAllStringSubmatch(out.text[strings.LastIndex(out.text, causes[2]):], -1) {
			// As the workloads' owner would: the migration's own role may not change a quota.
			command := r.shell(match[1])
			command.Env = r.Kubectl().Env
			if text, err := command.CombinedOutput(); err != nil {
				t.Fatalf("%s: %v\n%s", match[1], err, text)
			}
		}
		t.Log(r.rollback().says("Rolled back").text)
	})
	r.kubectl("scale", "deployment/front", "--replicas=4")
	r.assertRestored(before)
}
