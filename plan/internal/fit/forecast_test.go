package fit_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/plan/forecast"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/fit"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
)

func known[T any](value *T) string {
	if value == nil {
		return "?"
	}
	return fmt.Sprint(*value)
}

func brief(fleets ...forecast.Fleet) string {
	var parts []string
	for _, fleet := range fleets {
		parts = append(parts, known(fleet.Nodes)+" $"+known(fleet.HourlyUSD))
	}
	return strings.Join(parts, ", ")
}

// In us-east-1 an m5.large costs $0.096 an hour, and an m5.2xlarge $0.384.
func TestNodesAndCost(t *testing.T) {
	tests := []struct {
		name string
		// want is today, like for like and consolidated.
		want  string
		build func(*scene)
	}{
		{"pods keep their zones, and are then packed", "3 $0.288, 3 $0.288, 1 $0.096", func(*scene) {}},
		{"a spread holds pods in their zones", "3 $0.288, 3 $0.288, 3 $0.288", func(s *scene) { spread(s.pod(), "web", zoneKey) }},
		{"anti-affinity takes a node for each pod", "3 $0.288, 4 $0.384, 4 $0.384", func(s *scene) {
			s.fourPods()
			avoid(s.pod(), "web", hostKey)
		}},
		{"volumes hold pods in their zones", "3 $0.288, 3 $0.288, 2 $0.192", func(s *scene) {
			s.statefulSet("db", []string{"general-0", "general-1"}, zoneA, zoneB)
		}},
		{"DaemonSets take room on every node", "3 $0.288, 3 $0.288, 2 $0.192", func(s *scene) { request(s.daemonSet("agent"), "cpu", "1700m") }},
		{"a pool that removes only empty nodes", "3 $0.288, 3 $0.288, 3 $0.288", func(s *scene) {
			s.pool().Spec.Disruption.ConsolidationPolicy = karpv1.ConsolidationPolicyWhenEmpty
		}},
		{"do-not-disrupt holds a node", "3 $0.288, 3 $0.288, 3 $0.288", func(s *scene) { s.Moves[deploymentRef("web")] = fit.Move{DoNotDisrupt: true} }},
		{"the cheapest type that holds the pods", "3 $0.288, 3 $0.576, 1 $0.384", func(s *scene) {
			require(s.pool(), corev1.LabelInstanceTypeStable, "m5.2xlarge", "m5.large")
			request(&s.deployment("big", "general-0").Spec.Template.Spec, "cpu", "4")
		}},
		{"kept groups and standby nodes stay", "5 $0.48, 6 $0.576, 4 $0.384", func(s *scene) {
			s.Groups[0].Floor = 1
			s.keptGroup("system", zoneA, zoneB)
		}},
		{"an unknown type has a price but no size", "3 $0.288, ? $?, ? $?", func(s *scene) { s.Snapshot.AWS.InstanceTypes = nil }},
		{"an unpriced type has a count but no cost", "4 $?, 4 $?, 2 $?", func(s *scene) {
			s.keptGroup("system", zoneA).Nodes[0].Labels[corev1.LabelInstanceTypeStable] = "z99.huge"
		}},
		{"no pods and no nodes", "3 $0.288, ? $?, ? $?", func(s *scene) { s.k.Deployments, s.k.Nodes, s.Groups[0].Nodes = nil, nil, nil }},
		{"templates stand in for pods", "3 $0.288, 5 $0.48, 5 $0.48", func(s *scene) {
			s.run(s.web)
			s.web.Spec.Replicas = new(int32(9))
			request(s.pod(), "cpu", "900m")
		}},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			s := newScene()
			test.build(s)
			f := s.forecast()
			if got := brief(f.Today, f.LikeForLike, f.Consolidated); got != test.want {
				t.Errorf("got %s, want %s", got, test.want)
			}
			if strings.Contains(test.want, "?") && len(f.Notes) == 0 {
				t.Error("no note says why something is unknown")
			}
		})
	}
}

func TestPrices(t *testing.T) {
	tests := []struct {
		price        snapshot.Price
		want, source string
	}{
		{snapshot.Price{}, "3 $0.288, 3 $0.288", "us-east-1 on-demand"},
		{snapshot.Price{InstanceType: "m5.large", OnDemand: 0.107, Spot: 0.033333}, "3 $0.1, 3 $0.1", "AWS's eu-west-1 prices"},
		{snapshot.Price{InstanceType: "m5.large", OnDemand: 0.107}, "3 $0.321, 3 $0.321", "on-demand where a spot price is missing"},
	}
	for _, test := range tests {
		s := newScene()
		s.Region, s.Groups[0].CapacityTypes, s.Snapshot.Prices = "eu-west-1", []string{"spot"}, []snapshot.Price{test.price}
		require(s.pool(), karpv1.CapacityTypeLabelKey, "on-demand", "spot")
		f := s.forecast()
		if got := brief(f.Groups[0].Today, f.Groups[0].LikeForLike); got != test.want || !strings.Contains(f.PriceSource, test.source) {
			t.Errorf("got %s from %q, want %s from %q", got, f.PriceSource, test.want, test.source)
		}
	}
}

func TestSurgeRestartsAndDuration(t *testing.T) {
	s := newScene()
	s.shift("web", "shift-1")
	s.Pace.Soak = &metav1.Duration{Duration: 10 * time.Minute}
	s.keptGroup("system", zoneA)
	s.deployment("worker", "general-0", "general-1", "system-0")
	s.Moves[deploymentRef("worker")] = fit.Move{RestartsIn: []string{"drain"}}
	f := s.forecast()
	// Three tainted nodes are up when the drain launches for its first two batches, of one node each.
	if got := brief(f.PeakSurge); got != "5 $0.48" || f.PeakPhase != "drain" {
		t.Errorf("the surge is %s in %s, want 5 $0.48 in drain", got, f.PeakPhase)
	}
	var restarts []int
	for _, phase := range f.Phases {
		restarts = append(restarts, *phase.Restarts)
	}
	if want := []int{0, 0, 3, 0, 0, 2, 3, 0}; !slices.Equal(restarts, want) {
		t.Errorf("restarts are %v, want %v", restarts, want)
	}
	s.Pace.Soak.Duration += time.Hour
	s.Pace.BatchNodes = 3
	changed := s.forecast()
	if *changed.Phases[2].Minutes != *f.Phases[2].Minutes+60 || *changed.Phases[5].Minutes >= *f.Phases[5].Minutes {
		t.Error("a longer soak must lengthen the shift, and larger batches shorten the drain")
	}
}

// crowd has 30 pods on each node, in workloads of 10 with assorted sizes and rules.
func crowd(groups, nodesEach int) *scene {
	s := emptyScene()
	for g := range groups {
		name := fmt.Sprintf("group%d", g)
		var zones []string
		for n := range nodesEach {
			zones = append(zones, []string{zoneA, zoneB, zoneC}[n%3])
		}
		_, pool := s.group(name, "m5.2xlarge", zones...)
		require(pool.NodePool, corev1.LabelInstanceTypeStable, "m5.large", "m5.2xlarge", "g5.xlarge")
		pool.NodePool.Spec.Limits, pool.MovingLimits = karpv1.Limits(quantities("cpu", "100000")), nil
		for w := range nodesEach * 3 {
			var nodes []string
			for p := range 10 {
				nodes = append(nodes, fmt.Sprintf("%s-%d", name, (w+p)%nodesEach))
			}
			d := s.deployment(fmt.Sprintf("%s-app%d", name, w), nodes...)
			spec := &d.Spec.Template.Spec
			request(spec, "cpu", fmt.Sprintf("%dm", 50+(g+w)%300), "memory", "256Mi")
			spec.NodeSelector = map[string]string{"team": name}
			switch w % 5 {
			case 0:
				spread(spec, d.Name, zoneKey)
			case 1:
				avoid(spec, d.Name, hostKey)
			case 2:
				s.autoscale(d.Name, 40)
			case 3:
				s.shift(d.Name, "shift-2")
			}
		}
	}
	s.daemonSet("agent")
	return s
}

func TestSameInputSameAnswer(t *testing.T) {
	first, second := crowd(4, 6).forecast(), crowd(4, 6).forecast()
	if !reflect.DeepEqual(first, second) || *first.LikeForLike.Nodes == 0 {
		t.Errorf("got %s, then %s", brief(first.LikeForLike, first.Consolidated), brief(second.LikeForLike, second.Consolidated))
	}
}

func BenchmarkAnalyze150000Pods(b *testing.B) {
	for _, size := range []struct{ groups, nodes int }{{300, 17}, {1, 5000}} {
		b.Run(fmt.Sprintf("groups=%d", size.groups), func(b *testing.B) {
			in := crowd(size.groups, size.nodes).input()
			for b.Loop() {
				if findings, _ := fit.Analyze(in); len(findings) > 0 {
					b.Fatal(findings[0])
				}
			}
		})
	}
}
