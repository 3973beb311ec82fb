package plan_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"github.com/aws/karpenter-provider-aws/pkg/providers/pricing"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/nodepool"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/config"
	"github.com/karpentermigrate/karpenter-migrate/plan/planfile"
	"github.com/karpentermigrate/karpenter-migrate/plan/savings"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// oneZone has a pool, work, of six m6i.xlarge, which cost $0.192 each. No pod can leave it for the system group.
func oneZone(change ...func(*fixtures.Group)) *fixtures.Cluster {
	c, g := fixtures.NewCluster("test"), dedicated("work")
	c.AddSystemGroup()
	g.Nodes, g.Max, g.InstanceTypes, g.Zones = 6, 12, []string{"m6i.xlarge"}, []string{"us-east-1a"}
	for _, change := range change {
		change(&g)
	}
	c.AddGroup(g)
	c.DescribeCommonTypes()
	return c
}

func worker(name string, replicas int32, cpu, memory string) app {
	w := appOn("work", name, replicas)
	w.SafeToEvict, w.CPU, w.Memory = "", cpu, memory
	return w
}

// onKarpenter returns the cluster after its migration, with each pod on a node like the one that it had.
func onKarpenter(t *testing.T, c *fixtures.Cluster) *snapshot.Snapshot {
	s := must(c.Snapshot())(t)
	finishRound(t, s, build(t, s, ""))
	return s
}

func optimized(t *testing.T, s *snapshot.Snapshot, configText string, levers ...string) *plan.Optimization {
	t.Helper()
	return must(plan.Optimize(s, must(config.Parse([]byte(configText)))(t), levers...))(t)
}

func leverNamed(o *plan.Optimization, name string) savings.Lever {
	return o.Report.Levers[slices.Index(savings.Names(), name)]
}

func nodesAfter(t *testing.T, s *snapshot.Snapshot, configText string, levers ...string) map[string]int {
	t.Helper()
	types := map[string]int{}
	for _, pool := range optimized(t, s, configText, levers...).Report.Chosen.Pools {
		for name, nodes := range pool.Types {
			types[pool.Name+" "+name] = nodes
		}
	}
	return types
}

func holders(l savings.Lever) []string {
	return lo.Map(l.HeldBack, func(h savings.Hold, _ int) string { return h.Subject })
}

func formOf(t *testing.T, p *plan.Plan, phase, name string) *karpv1.NodePool {
	t.Helper()
	found, ok := lo.Find(p.ObjectsAfter(phase), func(o plan.Object) bool { return o.NodePool != nil && o.NodePool.Name == name })
	if !ok {
		t.Fatalf("the plan has no pool %s", name)
	}
	return found.NodePool
}

func typesOf(pool *karpv1.NodePool) []string {
	return slices.Sorted(slices.Values(workload.PoolLabels(pool).Get(corev1.LabelInstanceTypeStable).Values()))
}

func addSpotPrices(s *snapshot.Snapshot) {
	for _, info := range s.AWS.InstanceTypes {
		price := pricing.InitialOnDemandPricesAWS["us-east-1"][info.InstanceType]
		s.Prices = append(s.Prices, snapshot.Price{InstanceType: string(info.InstanceType), OnDemand: price, Spot: price / 2})
	}
}

func TestThePlatformExampleSavesAFifth(t *testing.T) {
	s := must(fixtures.Example("platform"))(t)
	input := snapshotText(t, s)
	o := optimized(t, s, "")
	r, migration := o.Report, build(t, s, "").Forecast
	expect(t, "today", r.Today, migration.Today)
	expect(t, "after the move", *r.Moved, migration.LikeForLike)
	expect(t, "levers", r.Recommended.Levers, []string{"consolidate", "sizes", "families"})
	if share := *r.Recommended.HourlyUSD / *r.Today.HourlyUSD; share > 0.8 {
		t.Errorf("the cost falls to %.2f of today's", share)
	}
	// Its runners, Spark pods and Jobs ask for 64 CPUs, which cost $2.45 at the cheapest.
	batch, _ := lo.Find(r.Recommended.Pools, func(p savings.Pool) bool { return strings.HasPrefix(p.Name, "batch") })
	if *batch.After.HourlyUSD < 2.45 {
		t.Errorf("the batch pool is left at $%.2f", *batch.After.HourlyUSD)
	}
	combined := lo.SumBy(r.Levers, func(l savings.Lever) float64 { return lo.Ternary(l.Recommended, lo.FromPtr(l.CombinedMonthlyUSD), 0) })
	expect(t, "the levers' sum", fmt.Sprintf("%.0f", combined), fmt.Sprintf("%.0f", (*r.Moved.HourlyUSD-*r.Recommended.HourlyUSD)*730))

	p, again := must(o.Plan())(t), optimized(t, s, "")
	expect(t, "a second report", string(must(json.Marshal(again.Report))(t)), string(must(json.Marshal(r))(t)))
	expect(t, "a second plan, read back", must(plan.Parse(must(must(again.Plan())(t).Marshal())(t)))(t).Digest, p.Digest)
	expect(t, "phases", outline(p), []string{"tune: tune-pools replace-nodes", "calm: tune-pools"})
	expect(t, "pools that are yet to be made", len(findingsOf(p, "tuning-before-migration")), 4)
	expect(t, "the input", snapshotText(t, s), input)
}

func TestLeversKeepToTheirRulesOnGeneratedClusters(t *testing.T) {
	for seed := range uint64(4) {
		s := must(fixtures.Large(seed, 40, 500, 6))(t)
		o := optimized(t, s, "", "sizes", "families", "merge")
		if r := o.Report; *r.Recommended.HourlyUSD >= *r.Moved.HourlyUSD {
			t.Errorf("seed %d: $%.2f after the move, and $%.2f tuned", seed, *r.Moved.HourlyUSD, *r.Recommended.HourlyUSD)
		}
		p := must(o.Plan())(t)
		for _, tuned := range p.Tuning.Pools {
			before, after := typesOf(tuned.Before.NodePool), typesOf(formOf(t, p, planfile.Calm, tuned.Name))
			lost, added := lo.Difference(before, after)
			expect(t, "types that "+tuned.Name+" loses", lost, nil)
			for _, name := range added {
				other, _ := nodepool.ParseTypeName(name)
				if !slices.ContainsFunc(before, func(name string) bool {
					own, _ := nodepool.ParseTypeName(name)
					return other.Generation >= own.Generation && other.Graviton == own.Graviton && other.Features == own.Features
				}) {
					t.Errorf("seed %d: %s is added to %v", seed, name, before)
				}
			}
		}
	}
}

func TestEachLeverReachesWhatArithmeticSays(t *testing.T) {
	apart := func(w app) app { w.OnePerNode = true; return w }
	for name, c := range map[string]struct {
		app    app
		levers []string
		config string
		want   map[string]int
	}{
		"six half-empty nodes become three": {worker("web", 6, "1700m", "1Gi"), []string{"consolidate"}, "", map[string]int{"work m6i.xlarge": 3}},
		"pods that may not share keep six":  {apart(worker("web", 6, "1", "1Gi")), []string{"consolidate"}, "", map[string]int{"work m6i.xlarge": 6}},
		"but smaller ones":                  {apart(worker("web", 6, "1", "1Gi")), []string{"sizes"}, "", map[string]int{"work m6i.large": 6}},
		"or compute ones":                   {apart(worker("web", 6, "1", "1Gi")), []string{"families"}, "", map[string]int{"work c6a.xlarge": 6}},
		"or both":                           {apart(worker("web", 6, "1", "1Gi")), []string{"sizes", "families"}, "", map[string]int{"work c6a.large": 6}},
		"memory picks the memory family":    {apart(worker("web", 6, "1", "12Gi")), []string{"sizes", "families"}, "", map[string]int{"work r6a.large": 6}},
		"a committed family is never left":  {apart(worker("web", 6, "1", "1Gi")), []string{"sizes", "families"}, "optimize: {committed: [m6i]}", map[string]int{"work m6i.large": 6}},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := oneZone()
			cluster.AddDeployment(c.app)
			expect(t, "nodes", nodesAfter(t, onKarpenter(t, cluster), c.config, c.levers...), c.want)
		})
	}
}

func TestLeavingACommittedFamilyIsNoSavingWhereThePoolAllowsItAlready(t *testing.T) {
	c := oneZone()
	c.AddDeployment(worker("web", 6, "3", "1Gi"))
	s := onKarpenter(t, c)
	for i, r := range s.Kubernetes.NodePools[0].Spec.Template.Spec.Requirements {
		if r.Key == corev1.LabelInstanceTypeStable {
			s.Kubernetes.NodePools[0].Spec.Template.Spec.Requirements[i].Values = []string{"m6i.xlarge", "c6a.xlarge"}
		}
	}
	expect(t, "at list prices", *leverNamed(optimized(t, s, ""), "consolidate").AloneMonthlyUSD, 170.82)
	expect(t, "under a commitment", *leverNamed(optimized(t, s, "optimize: {committed: [m6i]}"), "consolidate").AloneMonthlyUSD, 0)
}

func TestZonesAndVolumesHoldPods(t *testing.T) {
	for name, add := range map[string]func(*fixtures.Cluster, app){
		"a spread": func(c *fixtures.Cluster, w app) { w.ZoneSpread = corev1.ScheduleAnyway; c.AddDeployment(w) },
		"volumes":  func(c *fixtures.Cluster, w app) { c.AddStatefulSet(w, "1Gi") },
		"neither":  func(c *fixtures.Cluster, w app) { c.AddDeployment(w) },
	} {
		c := oneZone(func(g *fixtures.Group) { g.Zones = nil })
		add(c, worker("web", 6, "100m", "128Mi"))
		expect(t, name, nodesAfter(t, onKarpenter(t, c), "", "consolidate"), map[string]int{"work m6i.xlarge": lo.Ternary(name == "neither", 2, 3)})
	}
}

func TestAFixedMaxPodsRulesOutTypesWithTooFewAddresses(t *testing.T) {
	c := oneZone()
	c.AddDeployment(worker("web", 1, "100m", "128Mi"))
	s := onKarpenter(t, c)
	s.Kubernetes.NodeClasses[0].Spec.Kubelet = &awsv1.KubeletConfiguration{MaxPods: new(int32(58))}
	expect(t, "types", typesOf(formOf(t, must(optimized(t, s, "", "sizes").Plan())(t), planfile.Calm, "work")), []string{"m6i.2xlarge", "m6i.xlarge"})
}

func TestWhatPinsMoneyIsPriced(t *testing.T) {
	for kind, pin := range map[string]func(*fixtures.Cluster, app){
		"do-not-disrupt": func(c *fixtures.Cluster, w app) {
			c.AddDeployment(w).Spec.Template.Annotations = map[string]string{karpv1.DoNotDisruptAnnotationKey: "true"}
		},
		"tight-pdb": func(c *fixtures.Cluster, w app) { c.AddPDB(c.AddDeployment(w), "web", 0) },
		"soft-anti-affinity": func(c *fixtures.Cluster, w app) {
			d := c.AddDeployment(w)
			prefersApart(d, corev1.LabelHostname, d.Spec.Selector)
		},
	} {
		c := oneZone()
		pin(c, worker("web", 6, "100m", "128Mi"))
		s := onKarpenter(t, c)
		s.AWS.InstanceTypes = lo.Filter(s.AWS.InstanceTypes, func(info ec2types.InstanceTypeInfo, _ int) bool { return info.InstanceType == "m6i.xlarge" })
		pins := optimized(t, s, "").Report.Pins
		// Five of the six nodes would go.
		expect(t, "pins", fmt.Sprint(len(pins), pins[0].Kind, pins[0].MonthlyUSD, pins[0].Workloads[0].Subject, *pins[0].Workloads[0].Nodes),
			fmt.Sprint(1, kind, 700.8, "Deployment/default/web", 6))
	}
}

// foreign makes the pool one that Argo CD owns, that lists families and sizes, and that never consolidates.
func foreign(s *snapshot.Snapshot) *snapshot.Snapshot {
	retire(s, "work")
	pool := s.Kubernetes.NodePools[0]
	pool.Labels, pool.Annotations = nil, map[string]string{"argocd.argoproj.io/tracking-id": "nodes:karpenter.sh/NodePool:/work"}
	pool.Spec.Disruption = karpv1.Disruption{ConsolidationPolicy: karpv1.ConsolidationPolicyWhenEmpty, Budgets: []karpv1.Budget{{Nodes: "0"}}}
	pool.Spec.Template.Spec.Requirements = []karpv1.NodeSelectorRequirementWithMinValues{
		{Key: awsv1.LabelInstanceFamily, Operator: corev1.NodeSelectorOpIn, Values: []string{"m6i"}},
		{Key: awsv1.LabelInstanceSize, Operator: corev1.NodeSelectorOpIn, Values: []string{"xlarge"}},
		{Key: awsv1.LabelInstanceCPUManufacturer, Operator: corev1.NodeSelectorOpNotIn, Values: []string{"amd"}},
	}
	return s
}

func TestAPoolThatWeDidNotMake(t *testing.T) {
	c, w := oneZone(), worker("web", 6, "1", "1Gi")
	w.OnePerNode = true
	c.AddDeployment(w)
	s := foreign(onKarpenter(t, c))
	expect(t, "nodes", nodesAfter(t, s, "", "sizes", "families"), map[string]int{"work c6i.large": 6})

	p := must(optimized(t, s, "optimize: {quietHours: [{schedule: '0 8 * * mon-fri', duration: 10h}]}").Plan())(t)
	expect(t, "owner", p.Tuning.Pools[0].Owner, "Argo CD (nodes)")
	disruption := func(phase string) string {
		return string(must(json.Marshal(formOf(t, p, phase, "work").Spec.Disruption))(t))
	}
	const drift, quiet = `{"reasons":["Drifted"],"nodes":"0"}`, `{"reasons":["Underutilized"],"nodes":"0","schedule":"0 8 * * mon-fri","duration":"10h0m0s"}`
	expect(t, "while it is tuned", disruption(planfile.Tune),
		`{"consolidateAfter":"10m","consolidationPolicy":"WhenEmpty","budgets":[`+drift+`,{"reasons":["Empty","Underutilized"],"nodes":"10%"},`+quiet+`]}`)
	expect(t, "afterwards", disruption(planfile.Calm),
		`{"consolidateAfter":"10m","consolidationPolicy":"Balanced","budgets":[`+drift+`,{"reasons":["Empty","Underutilized"],"nodes":"10%"},`+quiet+`]}`)

	runKarpenter("1.8.2")(s)
	older := must(optimized(t, s, "").Plan())(t)
	expect(t, "the policy of a release with no Balanced", formOf(t, older, planfile.Calm, "work").Spec.Disruption.ConsolidationPolicy, karpv1.ConsolidationPolicyWhenEmptyOrUnderutilized)
}

func TestConsolidationIsNotTurnedOnOverAnUnprotectedJob(t *testing.T) {
	c := oneZone()
	c.AddJob(worker("export", 6, "100m", "128Mi"))
	s := foreign(onKarpenter(t, c))
	o := optimized(t, s, "")
	expect(t, "held back by", holders(leverNamed(o, "consolidate")), []string{"Job/default/export"})
	expect(t, "plan", must(o.Plan())(t), nil)
	expect(t, "with consent", nodesAfter(t, s, "consent: [{allow: interrupt-job, subject: Job/*/*}]", "consolidate"), map[string]int{"work m6i.xlarge": 1})
}

func TestTheSavingThatWaitsForWorkIsShownApart(t *testing.T) {
	c := oneZone()
	c.AddJob(worker("export", 4, "100m", "128Mi"))
	s := onKarpenter(t, c)
	for configText, nodes := range map[string]int{"": 4, "consent: [{allow: interrupt-job, subject: Job/*/*}]": 1} {
		o := optimized(t, s, configText, "consolidate")
		expect(t, "nodes in the end", *must(o.Plan())(t).Forecast.Groups[0].Consolidated.Nodes, 1)
		expect(t, "the Job's pods restart", *o.Report.Chosen.Restarts > 0, nodes == 1)
		expect(t, "deferred", fmt.Sprintf("%.2f", o.Report.Chosen.DeferredMonthlyUSD), fmt.Sprintf("%.2f", float64(nodes-1)*0.192*730))
	}
}

func TestWhatADrainWouldNotMoveKeepsItsNode(t *testing.T) {
	for configText, nodes := range map[string]int{
		"": 2,
		"consent: [{allow: downtime, subject: '*/*/*'}]":                                                   1,
		"consent: [{allow: downtime, subject: '*/*/*'}]\nmoves: [{subject: 'StatefulSet/*/*', how: stay}]": 2,
	} {
		c := oneZone()
		c.AddStatefulSet(worker("db", 1, "100m", "128Mi"), "1Gi")
		c.AddStatefulSet(worker("queue", 1, "100m", "128Mi"), "1Gi")
		s := onKarpenter(t, c)
		expect(t, configText+": nodes", nodesAfter(t, s, configText, "consolidate"), map[string]int{"work m6i.xlarge": nodes})
		expect(t, configText+": it is named", slices.Contains(holders(leverNamed(optimized(t, s, configText), "consolidate")), "StatefulSet/default/db"), nodes == 2)
	}
}

func TestRulesBetweenWorkloadsHoldForBoth(t *testing.T) {
	for name, test := range map[string]struct {
		affinity func([]corev1.PodAffinityTerm) *corev1.Affinity
		nodes    int
	}{
		"no rule": {func([]corev1.PodAffinityTerm) *corev1.Affinity { return nil }, 1},
		"apart": {func(terms []corev1.PodAffinityTerm) *corev1.Affinity {
			return &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}}
		}, 2},
		"together": {func(terms []corev1.PodAffinityTerm) *corev1.Affinity {
			return &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}}
		}, 6},
	} {
		c := oneZone()
		web := c.AddDeployment(worker("web", 3, "100m", "128Mi"))
		c.AddDeployment(worker("cache", 3, "100m", "128Mi"))
		s := onKarpenter(t, c)
		for _, pod := range s.Kubernetes.Pods {
			if strings.HasPrefix(pod.Name, "cache") {
				pod.Spec.Affinity = test.affinity([]corev1.PodAffinityTerm{{LabelSelector: web.Spec.Selector, TopologyKey: corev1.LabelHostname}})
			}
		}
		expect(t, name, nodesAfter(t, s, "", "consolidate"), map[string]int{"work m6i.xlarge": test.nodes})
	}
}

func TestABatchThatIsAShareIsOneOfTheTunedNodes(t *testing.T) {
	c := oneZone()
	c.AddDeployment(worker("web", 6, "1700m", "1Gi"))
	expect(t, "batch", must(optimized(t, onKarpenter(t, c), "pace: {batchPercent: 50}").Plan())(t).Settings.Pace.BatchNodes, 3)
}

func TestSpotAndGravitonTakeOnlyWhatIsSentToThem(t *testing.T) {
	c := oneZone()
	c.AddDeployment(worker("web", 4, "3", "4Gi"))
	c.AddDeployment(worker("single", 1, "100m", "128Mi"))
	c.AddDeployment(worker("slow", 2, "100m", "128Mi")).Spec.Template.Spec.TerminationGracePeriodSeconds = new(int64(300))
	c.AddStatefulSet(worker("db", 2, "100m", "128Mi"), "1Gi")
	c.AddDaemonSet(worker("agent", 0, "10m", "16Mi"))
	s := onKarpenter(t, c)
	if spot := leverNamed(optimized(t, s, ""), "spot"); spot.AloneMonthlyUSD != nil || !strings.Contains(spot.Idle, "DescribeSpotPriceHistory") {
		t.Errorf("with no spot prices: %+v", spot)
	}
	addSpotPrices(s)
	for lever, configText := range map[string]string{"spot": "", "arm64": "optimize: {arm64: [Deployment/default/web]}"} {
		o := optimized(t, s, configText, lever)
		if l := leverNamed(o, lever); *l.AloneMonthlyUSD <= 0 || l.Recommended || slices.Contains(o.Report.Recommended.Levers, lever) {
			t.Errorf("%s saves $%.0f, and the levers recommended are %v", lever, *l.AloneMonthlyUSD, o.Report.Recommended.Levers)
		}
		p := must(o.Plan())(t)
		pool := formOf(t, p, planfile.Calm, "work-"+lever)
		expect(t, "sent", lo.Map(p.Tuning.Diversions, func(d planfile.Diversion, _ int) string { return fmt.Sprint(d.Workload.Name, " ", len(d.NodeSelector)) }), []string{"web 1", "agent 0"})
		expect(t, "blockers", blockersOf(p), nil)
		for _, w := range workload.Index(&s.Kubernetes).All {
			if !w.PerNode() && workload.PoolAdmits(pool, &w.Template.Spec) {
				t.Errorf("%s could land on %s", w.Ref, pool.Name)
			}
		}
		if lever == "spot" {
			expect(t, "held back", holders(leverNamed(o, lever)), []string{"Deployment/default/single", "Deployment/default/slow", "StatefulSet/default/db"})
			expect(t, "a fallback, and enough types", []bool{workload.PoolLabels(pool).Get(karpv1.CapacityTypeLabelKey).Has("on-demand"), len(typesOf(pool)) >= 10}, []bool{true, true})
			expect(t, "a word on spot-to-spot", strings.Contains(strings.Join(o.Report.Notes, " "), "Spot-to-spot consolidation is off"), true)
		}
	}
	deploymentNamed(s, "single").Spec.Template.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	expect(t, "with a workload that tolerates everything", blockersOf(must(optimized(t, s, "", "spot").Plan())(t)), []string{"tuning-pool-open-to-others"})
}

func TestMergeClosesAPoolThatNothingTellsApart(t *testing.T) {
	twins := func(selector map[string]string) *snapshot.Snapshot {
		c := fixtures.NewCluster("test")
		c.AddSystemGroup()
		c.AddGroup(fixtures.Group{Name: "amd", Nodes: 3, Max: 3, InstanceTypes: []string{"m6a.xlarge"}, Labels: map[string]string{"maker": "amd"}})
		c.AddGroup(fixtures.Group{Name: "intel", Nodes: 2, Max: 2, InstanceTypes: []string{"m6i.xlarge"}, Labels: map[string]string{"maker": "intel"}})
		c.AddDeployment(app{Name: "web", Replicas: 5, CPU: "3"})
		c.AddDeployment(app{Name: "picky", NodeSelector: selector, Group: "intel"})
		return onKarpenter(t, c)
	}
	s := twins(nil)
	expect(t, "nodes", nodesAfter(t, s, "", "merge"), map[string]int{"amd m6a.xlarge": 5})
	p := must(optimized(t, s, "", "merge").Plan())(t)
	limits := corev1.ResourceList(formOf(t, p, planfile.Calm, "amd").Spec.Limits)
	expect(t, "limits", []any{limits.Cpu().Value(), workload.PoolIsClosed(formOf(t, p, planfile.Calm, "intel"))}, []any{int64(20), true})

	merge := leverNamed(optimized(t, twins(map[string]string{"maker": "intel"}), ""), "merge")
	expect(t, "with a selector", [][]string{merge.Pools, holders(merge)}, [][]string{{}, {"Deployment/default/picky"}})
}

func TestOptimizeSaysWhatTheInputLacks(t *testing.T) {
	c := smallCluster()
	c.AddDeployment(app{Name: "web", Replicas: 3})
	s := must(c.Snapshot())(t)
	if l := leverNamed(optimized(t, s, ""), "families"); l.AloneMonthlyUSD != nil || !strings.Contains(l.Idle, "describe-instance-types") {
		t.Errorf("with no other types: %+v", l)
	}
	s.AWS.InstanceTypes = nil
	r := optimized(t, s, "").Report
	expect(t, "with no types at all, the cost", r.Recommended.Fleet, r.Today)
	expect(t, "and a note", strings.Contains(r.Notes[0], "general"), true)
	s.Kubernetes.Pods = nil
	if r := optimized(t, s, "").Report; r.Recommended.HourlyUSD != nil || !strings.Contains(r.Notes[0], "kubectl get nodes,pods") {
		t.Errorf("with no pods: %+v", r)
	}
}

func TestTheForecastCountsRunningWorkAndShowsHeadroomApart(t *testing.T) {
	c := oneZone(func(g *fixtures.Group) { g.Min = 5 })
	c.AddJob(worker("build", 2, "3", "1Gi"))
	c.AddPod(worker("task", 1, "3", "1Gi")).Annotations = map[string]string{workload.SafeToEvict: "on-completion"}
	p := planOf(t, c, "")
	expect(t, "nodes", nodesOf(p, "work"), []int{6, 3, 3})
	expect(t, "headroom", []any{*p.Forecast.Headroom.Nodes, *p.Forecast.Headroom.HourlyUSD}, []any{2, 0.384})
	expect(t, "and in optimize", optimized(t, must(c.Snapshot())(t), "").Report.Headroom, p.Forecast.Headroom)
}

func TestPodsThatAreBoundToAZoneGetItsRoomFirst(t *testing.T) {
	c := oneZone(func(g *fixtures.Group) { g.Nodes, g.Zones = 3, []string{"us-east-1a", "us-east-1b"} })
	c.AddStatefulSet(worker("db", 3, "1500m", "1Gi"), "1Gi")
	c.AddDeployment(worker("cache", 1, "1600m", "1Gi"))
	expect(t, "nodes", nodesAfter(t, onKarpenter(t, c), "", "consolidate"), map[string]int{"work m6i.xlarge": 2})
}
