package migrate_test

import (
	"math"
	"path/filepath"
	"testing"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/fixtures/watcher"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/planfile"
)

const tuningFile = "tune.yaml"

func TestKarpenterSettlesAtThePredictedCost(t *testing.T) {
	r := newRig(t, roomy().Snapshot, "strategy: cordon\n")
	r.apply(0, "--through", "retire")
	r.tuneAndRollBack(watcher.Options{})
}

// tuneAndRollBack takes a cluster that runs on Karpenter through a tuning and back, and returns the predicted and the real hourly cost of its pools.
func (r *rig) tuneAndRollBack(allowed watcher.Options, optimizeFlags ...string) (predicted, actual float64) {
	r.t.Helper()
	specs := func() string { return r.kubectl("get", "nodepools", "-o", "jsonpath={.items[*].spec}") }
	before := specs()
	r.writesNothing(func() {
		r.expect(0, append([]string{"optimize", "--cluster", r.Cluster, "-c", "config.yaml", "-o", tuningFile}, optimizeFlags...)...)
		r.expect(0, "preflight", tuningFile).says("Nothing stops tune")
		r.expect(1, "diff", tuningFile).says("consolidationPolicy: WhenEmpty")
	})
	tuning := must(plan.Read(filepath.Join(r.Dir, tuningFile)))
	cost := func() float64 {
		fleets, _ := plan.PriceNodes(tuning, map[string][]*corev1.Node{"": lo.ToSlicePtr(r.karpenterNodes())})
		return *fleets[""].HourlyUSD
	}
	was := cost()
	r.watched(allowed, func() {
		r.t.Log(r.expect(0, "apply", tuningFile, "--yes", "--through", planfile.Calm).says("have settled at", "Phase calm is done").text)
	})
	predicted, actual = 0, cost()
	for _, pool := range tuning.Forecast.Groups {
		predicted += *pool.Consolidated.HourlyUSD
	}
	r.t.Logf("the pools cost $%.4f/h before; $%.4f/h was predicted, and they cost $%.4f/h", was, predicted, actual)
	if math.Abs(actual-predicted) > 0.1*predicted || actual >= was {
		r.t.Errorf("the pools went from $%.4f/h to $%.4f/h, which is no saving within 10%% of the predicted $%.4f/h", was, actual, predicted)
	}
	r.assertReady()
	r.writesNothing(func() {
		r.expect(0, "diff", tuningFile)
		r.expect(0, "verify", tuningFile)
	})
	r.watched(allowed, func() { r.t.Log(r.expect(0, "rollback", tuningFile, "--yes").text) })
	if now := specs(); now != before {
		r.t.Errorf("the pools were\n%s\nand the rollback has left them\n%s", before, now)
	}
	return predicted, actual
}
