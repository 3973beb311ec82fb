package fit_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"github.com/aws/karpenter-provider-aws/pkg/providers/pricing"
	"github.com/go-logr/logr"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	solver "sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/events"
	"sigs.k8s.io/karpenter/pkg/operator/options"
	"sigs.k8s.io/karpenter/pkg/scheduling"
	"sigs.k8s.io/karpenter/pkg/utils/daemonset"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/nodepool"
	"github.com/karpentermigrate/karpenter-migrate/plan/config"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/decide"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/fit"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/review"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// generated is the migration of a generated cluster. Its pools have no limits, which Solve would charge with each node's largest option.
func generated(t testing.TB, seed uint64, nodes, pods, groups int) fit.Input {
	s, err := fixtures.Large(seed, nodes, pods, groups)
	if err != nil {
		t.Fatal(err)
	}
	decision, _, err := decide.All(s, config.Config{})
	if err != nil {
		t.Fatal(err)
	}
	in := review.FitInput(decision)
	for _, p := range in.Pools {
		p.NodePool.Spec.Limits = nil
	}
	return in
}

// widened gives each pool about a third of the other types of its architecture.
func widened(in fit.Input, seed uint64) fit.Input {
	random := rand.New(rand.NewPCG(seed, 1))
	in.Pools = slices.Clone(in.Pools)
	for i, p := range in.Pools {
		names := workload.PoolLabels(p.NodePool).Get(corev1.LabelInstanceTypeStable).Values()
		own, _ := nodepool.ParseTypeName(slices.Min(names))
		for _, info := range in.Snapshot.AWS.InstanceTypes {
			if other, common := nodepool.ParseTypeName(string(info.InstanceType)); common && other.Graviton == own.Graviton && random.IntN(3) == 0 {
				names = append(names, string(info.InstanceType))
			}
		}
		in.Pools[i].NodePool = p.NodePool.DeepCopy()
		require(in.Pools[i].NodePool, corev1.LabelInstanceTypeStable, lo.Uniq(names)...)
	}
	return in
}

func listPrice(name string) float64 {
	return pricing.InitialOnDemandPricesAWS["us-east-1"][ec2types.InstanceType(name)]
}

// typesOf returns what Karpenter's provider would offer the pool in those zones.
func typesOf(in fit.Input, p fit.Pool, zones ...string) (types []*cloudprovider.InstanceType) {
	allowed := workload.PoolLabels(p.NodePool)
	for _, info := range in.Snapshot.AWS.InstanceTypes {
		if !allowed.Get(corev1.LabelInstanceTypeStable).Has(string(info.InstanceType)) {
			continue
		}
		it := in.Karpenter.Predict(&info, p.Class, in.Region)
		it.Requirements[zoneKey] = scheduling.NewRequirement(zoneKey, corev1.NodeSelectorOpIn, zones...)
		it.Requirements[karpv1.CapacityTypeLabelKey] = allowed.Get(karpv1.CapacityTypeLabelKey)
		delete(it.Requirements, awsv1.LabelTopologyZoneID)
		for _, zone := range zones {
			for _, capacityType := range allowed.Get(karpv1.CapacityTypeLabelKey).Values() {
				it.Offerings = append(it.Offerings, &cloudprovider.Offering{Available: true, Price: listPrice(it.Name),
					Requirements: scheduling.NewLabelRequirements(map[string]string{zoneKey: zone, karpv1.CapacityTypeLabelKey: capacityType})})
			}
		}
		types = append(types, it)
	}
	return types
}

func zonesOf(in fit.Input, p fit.Pool) []string {
	g, _ := lo.Find(in.Groups, func(g fit.Group) bool { return slices.Contains(g.Pools, p.NodePool.Name) })
	return g.Zones
}

type noEvents struct{}

func (noEvents) Publish(...events.Event) {}

// solve has Karpenter's scheduler find the pods new nodes.
func solve(ctx context.Context, t testing.TB, in fit.Input, pools []*karpv1.NodePool, types map[string][]*cloudprovider.InstanceType, running []*corev1.Pod) solver.Results {
	ctx = options.ToContext(logr.NewContext(ctx, logr.Discard()), &options.Options{IgnoreDRARequests: true})
	pods := lo.Map(running, func(pod *corev1.Pod, _ int) *corev1.Pod {
		pending := pod.DeepCopy()
		pending.Spec.NodeName, pending.Spec.Volumes = "", nil
		return pending
	})
	var daemons []*corev1.Pod
	for _, set := range in.Snapshot.Kubernetes.DaemonSets {
		daemons = append(daemons, daemonset.PodForDaemonSet(set.DeepCopy()))
	}
	client := fake.NewFakeClient()
	cluster := state.NewCluster(clock.RealClock{}, client, nil)
	topology, err := solver.NewTopology(ctx, client, cluster, nil, pools, types, pods)
	if err != nil {
		t.Fatal(err)
	}
	results, err := solver.NewScheduler(ctx, client, pools, cluster, nil, topology, types, daemons, noEvents{}, clock.RealClock{}, nil, nil).Solve(ctx, pods)
	if err != nil && ctx.Err() == nil {
		t.Fatal(err)
	}
	return results
}

func solveIn(t *testing.T, in fit.Input, p fit.Pool, zones []string, pods []*corev1.Pod) solver.Results {
	return solve(t.Context(), t, in, []*karpv1.NodePool{p.NodePool}, map[string][]*cloudprovider.InstanceType{p.NodePool.Name: typesOf(in, p, zones...)}, pods)
}

func TestOurPackingCostsWhatKarpentersDoes(t *testing.T) {
	// Karpenter's own cost varies by a few percent from run to run.
	const margin = 0.1
	for seed := range uint64(3) {
		like := generated(t, seed, 60, 900, 5)
		for name, in := range map[string]fit.Input{"like for like": like, "widened": widened(like, seed)} {
			var ours, theirs float64
			byPool := lo.GroupBy(fit.Repack(in), func(n fit.Node) string { return n.Pool })
			for _, p := range in.Pools {
				nodes := byPool[p.NodePool.Name]
				ours += lo.SumBy(nodes, func(n fit.Node) float64 { return listPrice(n.Type) })
				results := solveIn(t, in, p, zonesOf(in, p), lo.FlatMap(nodes, func(n fit.Node, _ int) []*corev1.Pod { return n.Pods }))
				if len(results.PodErrors) > 0 {
					t.Fatalf("seed %d, %s: %s", seed, name, results.NonPendingPodSchedulingErrors())
				}
				for _, claim := range results.NewNodeClaims {
					theirs += slices.Min(lo.Map(claim.InstanceTypeOptions, func(it *cloudprovider.InstanceType, _ int) float64 { return listPrice(it.Name) }))
				}
			}
			line := fmt.Sprintf("seed %d, %s: ours costs $%.2f/h and Karpenter's $%.2f/h (%+.1f%%)", seed, name, ours, theirs, 100*(ours/theirs-1))
			if t.Log(line); ours == 0 || math.Abs(ours/theirs-1) > margin {
				t.Error(line)
			}
		}
	}
}

func TestKarpenterAcceptsEveryNodeThatAPlayEndsWith(t *testing.T) {
	for seed := range uint64(3) {
		in := generated(t, seed, 40, 600, 5)
		scenario := fit.Scenario{Pools: widened(in, seed).Pools, Tuned: map[string]bool{}, AtOnce: 3}
		pools := lo.KeyBy(scenario.Pools, func(p fit.Pool) string { return p.NodePool.Name })
		for name := range pools {
			scenario.Tuned[name] = true
		}
		estate := fit.NewEstate(in)
		if after, before := estate.Settle(scenario), estate.Settle(fit.Scenario{Pools: in.Pools}); *after.HourlyUSD >= *before.HourlyUSD {
			t.Fatalf("seed %d: the play made no move", seed)
		}
		for _, n := range estate.SettledNodes(scenario) {
			only := pools[n.Pool]
			only.NodePool = only.NodePool.DeepCopy()
			require(only.NodePool, corev1.LabelInstanceTypeStable, n.Type)
			require(only.NodePool, zoneKey, n.Zone)
			if results := solveIn(t, in, only, []string{n.Zone}, n.Pods); len(results.PodErrors) > 0 || len(results.NewNodeClaims) != 1 {
				t.Errorf("seed %d: the %d pods of a %s in pool %s take Karpenter %d nodes. %s",
					seed, len(n.Pods), n.Type, n.Pool, len(results.NewNodeClaims), results.NonPendingPodSchedulingErrors())
			}
		}
	}
}
