package migrate_test

import (
	"flag"
	"fmt"
	"math"
	"path/filepath"
	"strings"
	"testing"
	"time"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/karpenter-provider-aws/pkg/providers/pricing"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/fixtures/sandbox"
	"github.com/karpentermigrate/karpenter-migrate/fixtures/watcher"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/config"
	"github.com/karpentermigrate/karpenter-migrate/plan/planfile"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

var accuracySeeds = flag.Int("accuracy-seeds", 0, "how many generated clusters TestPredictedCostsAreReached tunes, besides the platform example; 0 skips it")

func TestPredictedCostsAreReached(t *testing.T) {
	if *accuracySeeds == 0 {
		t.Skip("takes an hour; make chaos runs it")
	}
	t.Run("platform-interrupted", func(t *testing.T) { measureTuning(t, must(fixtures.Example("platform")), true) })
	t.Run("platform", func(t *testing.T) { measureTuning(t, must(fixtures.Example("platform")), false) })
	for seed := 1; seed <= *accuracySeeds; seed++ {
		t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) { measureTuning(t, must(fixtures.Large(uint64(seed), 12, 130, 4)), false) })
	}
}

// measureTuning applies the recommended levers to the cluster as its migration leaves it. Work that ends goes on throughout:
// if it may be interrupted it runs until it is, and otherwise it turns over.
func measureTuning(t *testing.T, cluster *snapshot.Snapshot, interrupt bool) {
	t.Parallel()
	r := &rig{t: t, plan: must(plan.Build(cluster, must(config.Parse(nil))))}
	skipMigration(cluster, r.plan)
	prolongWork(cluster, interrupt)
	r.Sandbox = sandbox.New(t, cluster, sandbox.Options{NodeBoot: time.Second, PodReady: 500 * time.Millisecond})
	r.useShippedRoles()

	settings, allowed := quickPace, watcher.Options{}
	if interrupt {
		settings += "consent:\n"
		for _, w := range r.plan.Workloads {
			if w.Move == workload.Wait {
				settings += fmt.Sprintf("- {allow: %s, subject: %s}\n", config.InterruptJob, w.Ref)
			}
		}
		allowed.Consented = lo.FilterMap(cluster.Kubernetes.Pods, func(pod *corev1.Pod, _ int) (string, bool) { return ownerName(pod), isWork(pod) })
	}
	r.write("config.yaml", settings)
	t.Log(r.expect(0, "optimize", "--cluster", r.Cluster, "-c", "config.yaml", "-o", tuningFile).text)
	tuning := must(plan.Read(filepath.Join(r.Dir, tuningFile)))

	before, work, began, predicted := r.poolsCost(), r.keepWorkGoing(), time.Now(), 0.0
	for _, pool := range tuning.Forecast.Groups {
		predicted += *pool.Consolidated.HourlyUSD
	}
	t.Logf("$%.3f/h before, $%.3f/h predicted, with %d restarts", before, predicted, *tuning.Forecast.Phases[0].Restarts)
	measure := func(when string) {
		cost := r.poolsCost()
		moved, evictions := work.restarts()
		t.Logf("$%.3f/h %s: %+.1f%%; %d pods moved in %d evictions; %s", cost, when, 100*(cost/predicted-1), moved, evictions, time.Since(began).Round(time.Second))
		if math.Abs(cost-predicted) > 0.1*predicted || cost >= before {
			t.Error("that is no saving within 10% of the prediction")
		}
	}
	violations := r.violations(allowed, func() {
		apply := r.Command("apply", tuningFile, "--yes", "--through", planfile.Calm)
		apply.Stdout = t.Output()
		apply.Stderr = apply.Stdout
		if err := apply.Run(); err != nil {
			t.Errorf("apply: %v", err)
		}
	})
	measure("after calm")
	for _, v := range violations {
		t.Errorf("safety: %s", v)
	}
	// From here on the pools consolidate, as they did before the tuning. Karpenter keeps to the PDBs, and knows no other rule of a drain.
	for _, v := range r.violations(allowed, func() { r.letKarpenterSettle(tuning) }) {
		if v.Check == watcher.NoCapacity || v.Check == watcher.NoConsent || strings.Contains(v.Message, "with no PDB") {
			t.Logf("by Karpenter, after calm: %s", v)
		} else {
			t.Errorf("safety, after calm: %s", v)
		}
	}
	measure("once Karpenter has settled")
	r.assertReady()
	r.eventually("all the work to be running", work.allRunning)
}

// letKarpenterSettle shortens the pools' delay, and returns once their nodes have stayed the same for longer than Karpenter takes to make a move.
func (r *rig) letKarpenterSettle(tuning *plan.Plan) {
	const still, atMost = 100 * time.Second, 10 * time.Minute
	for _, pool := range tuning.Tuning.Pools {
		r.kubectl("patch", "nodepool", pool.Name, "--type", "merge", "-p", `{"spec":{"disruption":{"consolidateAfter":"20s"}}}`)
	}
	var last string
	for began, changed := time.Now(), time.Now(); time.Since(changed) < still; time.Sleep(2 * time.Second) {
		if now := r.kubectl("get", "nodes", "-o", "jsonpath={range .items[*]}{.metadata.name}{.spec.taints}{end}"); now != last {
			last, changed = now, time.Now()
		}
		if time.Since(began) > atMost {
			r.t.Errorf("Karpenter is still replacing nodes after %s", atMost)
			return
		}
	}
}

// poolsCost prices Karpenter's nodes from its own table, which is the planner's when the input has no prices.
func (r *rig) poolsCost() (hourly float64) {
	counts := map[string]int{}
	for _, node := range r.karpenterNodes() {
		name := node.Labels[corev1.LabelInstanceTypeStable]
		price := pricing.InitialOnDemandPricesAWS["us-east-1"][ec2types.InstanceType(name)]
		if price == 0 {
			r.t.Errorf("%s has no price", name)
		}
		hourly += price
		counts[node.Labels[karpv1.NodePoolLabelKey]+" "+name]++
	}
	r.t.Log(counts)
	return hourly
}
