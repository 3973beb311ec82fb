package fit

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/utils/resources"

	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/planfile"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
)

// charge returns what one node counts against its pool's limits.
func (m *machine) charge() corev1.ResourceList {
	return resources.Merge(m.capacity, corev1.ResourceList{resources.Node: resource.MustParse("1")})
}

// nodesWithin returns how many more such nodes the limits allow.
func nodesWithin(limits karpv1.Limits, used corev1.ResourceList, m *machine) int {
	nodes := float64(math.MaxInt32)
	for name, limit := range limits {
		each, spent := m.capacity[name], used[name]
		size := each.AsApproximateFloat64()
		if name == resources.Node {
			size = 1
		}
		if size > 0 {
			nodes = min(nodes, (limit.AsApproximateFloat64()-spent.AsApproximateFloat64())/size)
		}
	}
	return int(max(nodes, 0))
}

func limitsText(limits karpv1.Limits) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(limits)) {
		limit := limits[name]
		parts = append(parts, fmt.Sprintf("%s %s", name, limit.String()))
	}
	return strings.Join(parts, ", ")
}

// overLimit words the first limit that the usage exceeds, or returns "".
func overLimit(limits karpv1.Limits, used corev1.ResourceList) string {
	for _, name := range slices.Sorted(maps.Keys(limits)) {
		if limit, spent := limits[name], used[name]; spent.Cmp(limit) > 0 {
			return fmt.Sprintf("%s %s, over its limit of %s", name, spent.String(), limit.String())
		}
	}
	return ""
}

func (c *cluster) checkLimits(run *simulation) []finding.Finding {
	findings, short := c.checkMovingLimits(run)
	bins := binsByPool(run.consolidated)
	used := map[*pool]corev1.ResourceList{}
	for _, p := range c.pools {
		for _, b := range bins[p] {
			used[p] = resources.MergeInto(used[p], b.offers[0].charge())
		}
		if over := overLimit(p.NodePool.Spec.Limits, used[p]); over != "" && !short[p] && len(p.group.pools) == 1 {
			short[p] = true
			if c.standsIn() {
				continue
			}
			findings = append(findings, finding.New("fit-no-headroom", finding.GroupSubject(p.group.Name),
				"Today's pods take about %s of pool %s, with %s. After finalize the pool can neither grow nor replace a node.", wording.Count(len(bins[p]), "node"), p.name, over))
		}
	}
	for _, t := range c.tenants {
		if t.lands() {
			if f := c.checkRoom(t, bins, used, short); f != nil {
				findings = append(findings, *f)
			}
		}
	}
	return findings
}

// checkMovingLimits finds the pools that run into their limits during the migration.
func (c *cluster) checkMovingLimits(run *simulation) ([]finding.Finding, map[*pool]bool) {
	var findings []finding.Finding
	used, short := map[*pool]corev1.ResourceList{}, map[*pool]bool{}
	for _, step := range run.moments {
		for p, launched := range binsByPool(step.launched) {
			for _, b := range launched {
				used[p] = resources.MergeInto(used[p], b.offers[0].charge())
			}
			// Templates do not say which group runs them, so checkRoom judges each against every pool.
			if short[p] || c.standsIn() || step.phase == planfile.Coexist {
				continue
			}
			if over := overLimit(p.group.movingLimits(), p.group.usage(used)); over != "" {
				short[p] = true
				f := finding.New("fit-pool-limit", finding.GroupSubject(p.group.Name),
					"In %s the nodes of pool %s would need %s, so pods would wait for nodes that are never launched.", step.phase, p.name, over)
				f.Phase = stoppedBy(step.phase)
				findings = append(findings, f)
			}
		}
		for _, b := range step.removed {
			resources.SubtractFrom(used[b.offers[0].pool], b.offers[0].charge())
		}
	}
	return findings, short
}

// movingLimits adds up the limits of the group's pools, since one takes over when another is full.
func (g *group) movingLimits() karpv1.Limits {
	var sum corev1.ResourceList
	for _, p := range g.pools {
		sum = resources.MergeInto(sum, corev1.ResourceList(p.MovingLimits))
	}
	maps.DeleteFunc(sum, func(name corev1.ResourceName, _ resource.Quantity) bool {
		return slices.ContainsFunc(g.pools, func(p *pool) bool { _, limited := p.MovingLimits[name]; return !limited })
	})
	return karpv1.Limits(sum)
}

func (g *group) usage(used map[*pool]corev1.ResourceList) corev1.ResourceList {
	var sum corev1.ResourceList
	for _, p := range g.pools {
		sum = resources.MergeInto(sum, used[p])
	}
	return sum
}

// checkRoom measures the pods that a workload may yet want against the lasting limits.
func (c *cluster) checkRoom(t *tenant, bins map[*pool][]*bin, used map[*pool]corev1.ResourceList, short map[*pool]bool) *finding.Finding {
	r := t.residents[0]
	if t.idle && t.Replicas > 1 {
		if room, pools := c.room(r, int(t.Replicas), nil, nil); room < int(t.Replicas) {
			return new(reject("fit-pool-limit", "the limits of %s allow no more, even with nothing else running", pools).about(t, t.phase(), onlyOf(room, int(t.Replicas))))
		}
	}
	if t.HPA == nil || short[r.landing.pool] {
		return nil
	}
	more := int(t.HPA.Spec.MaxReplicas - t.Replicas)
	if room, pools := c.room(r, more, bins, used); room < more {
		return new(reject("fit-hpa-maximum", "the limits of %s allow no more beside today's pods", pools).about(t, "", hpaLead(t, int(t.Replicas)+room)))
	}
	return nil
}

// room counts the further pods that the pools can take, until it has those wanted, and names the pools.
func (c *cluster) room(r *resident, wanted int, bins map[*pool][]*bin, used map[*pool]corev1.ResourceList) (int, string) {
	r = &resident{shape: r.shape}
	room := 0
	var names []string
	for _, p := range c.pools {
		offers, stage := r.sift(p)
		if stage != landed {
			continue
		}
		launchable := 0
		for _, o := range offers {
			launchable = max(launchable, nodesWithin(p.NodePool.Spec.Limits, used[p], o.machine)*min(r.requests.timesIn(o.free), r.perNode))
		}
		room += launchable
		for _, b := range bins[p] {
			if room < wanted && slices.Contains(offers, b.offers[0]) {
				room += min(r.requests.timesIn(b.offers[0].free.minus(b.used)), b.vacancies(r.shape))
			}
		}
		if room >= wanted {
			return room, ""
		}
		names = append(names, fmt.Sprintf("pool %s (%s)", p.name, limitsText(p.NodePool.Spec.Limits)))
	}
	return room, wording.List(names)
}
