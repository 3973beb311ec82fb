package migrate_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/karpentermigrate/karpenter-migrate/fixtures/watcher"
)

// A real scheduler, Pod Security, an admission policy and a quota all have their say on the way there and back.
func TestPlaceholdersInAStrictCluster(t *testing.T) {
	r := newRig(t, lowly(priorityClass("low", -5)).Snapshot, oneByOne)
	before := r.state()
	r.kubectl("label", "namespace", "karpenter-migrate", "pod-security.kubernetes.io/enforce=restricted")
	r.kubectl("apply", "-f", must(filepath.Abs(filepath.Join("testdata", "admission-policy.yaml"))))
	r.eventually("Pod Security to be in force", func() bool {
		text, _ := r.Kubectl("run", "plain", "-n", "karpenter-migrate", "--image=plain", "--dry-run=server").CombinedOutput()
		return strings.Contains(string(text), `violates PodSecurity "restricted`)
	})
	r.eventually("the policy to be in force", func() bool {
		text, _ := r.Command("preflight", planFile).CombinedOutput()
		return strings.Contains(string(text), "every pod needs a team")
	})
	r.apply(0, "--through", "protect")
	r.writesNothing(func() { r.apply(1, "--through", "coexist").says("every pod needs a team", "placeholderLabels") })

	r.replan(oneByOne + "placeholderLabels: {team: platform}\n")
	r.watched(r.asPlanned(), func() { r.apply(0, "--through", "shift-2") })

	r.watched(watcher.Options{}, func() {
		r.kubectl("create", "quota", "full", "--hard=pods=4")
		r.kubectl("wait", "quota/full", "--for=jsonpath={.status.hard.pods}=4", "--timeout=5m")
		r.expect(3, "rollback", planFile, "--yes", "--timeout", "45s").says("exceeded quota: full", "raise that ResourceQuota")
		r.kubectl("delete", "quota", "full")
		r.rollback()
	})
	r.assertRestored(before)
	if left := r.kubectl("get", "priorityclass", ownClass, "--ignore-not-found", "-o", "name"); left != "" {
		t.Errorf("the rollback left %s", left)
	}
}
