package fit

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/plan/internal/podspec"
)

// simulation is the migration played through on paper.
type simulation struct {
	// moments are the times at which nodes come or go, in order.
	moments []moment
	// batches counts the drain's batches, and taintedNodes the nodes that the shifts launch.
	batches, taintedNodes int
	likeForLike           []*bin
	consolidated          []*bin
}

// moment is one step: first nodes are launched, then others are removed.
type moment struct {
	phase    string
	launched []*bin
	removed  []*bin
	drained  []*host
}

func (c *cluster) simulate() *simulation {
	waves := map[string][]*resident{}
	byHost := map[*host][]*resident{}
	var unhoused []*resident
	for _, t := range c.tenants {
		for _, r := range t.residents {
			switch {
			case !r.counted || r.landing == nil:
			case t.Shift != "":
				waves[t.Shift] = append(waves[t.Shift], r)
			case r.host != nil && r.host.drained():
				byHost[r.host] = append(byHost[r.host], r)
			default:
				unhoused = append(unhoused, r)
			}
		}
	}
	run := &simulation{}
	probes := c.probes()
	run.moments = append(run.moments, moment{phase: phaseCoexist, launched: probes, removed: probes})

	tainted, lasting := newPacking(c.prices), newPacking(c.prices)
	var shifted []*resident
	for _, phase := range c.Phases {
		if wave := waves[phase]; len(wave) > 0 {
			run.moments = append(run.moments, moment{phase: phase, launched: tainted.add(wave, nil)})
			shifted = append(shifted, wave...)
		}
	}
	run.moments = append(run.moments, moment{phase: phaseDrain, launched: lasting.add(unhoused, nil)})
	for _, g := range c.groups {
		if g.Kept {
			continue
		}
		emptied := 0
		// A drain brings up the room of two batches at once.
		for batch := range slices.Chunk(g.hosts, 2*c.batchNodes()) {
			var pods []*resident
			for _, h := range batch {
				pods = append(pods, byHost[h]...)
			}
			gone := batch[:min(len(batch), max(len(g.hosts)-g.Floor-emptied, 0))]
			emptied += len(gone)
			run.moments = append(run.moments, moment{phase: phaseDrain, launched: lasting.add(pods, nil), drained: gone})
			run.batches += (len(batch)-1)/c.batchNodes() + 1
		}
	}
	run.moments = append(run.moments, moment{phase: phaseFinalize, launched: lasting.add(shifted, nil), removed: tainted.bins})
	run.taintedNodes, run.likeForLike = len(tainted.bins), lasting.bins
	run.consolidated = c.consolidate(lasting.bins)
	return run
}

func (c *cluster) batchNodes() int { return max(c.Pace.BatchNodes, 1) }

// probes returns the node that coexist launches from each pool in use.
func (c *cluster) probes() []*bin {
	var probes []*bin
	for _, p := range c.pools {
		if offers := p.offers(); len(p.group.hosts) > 0 && len(offers) > 0 {
			probes = append(probes, &bin{group: p.group, offers: []*offer{slices.MinFunc(offers, c.prices.compare)}})
		}
	}
	return probes
}

// consolidate packs each pool's pods afresh, and keeps the result where it is cheaper.
func (c *cluster) consolidate(bins []*bin) []*bin {
	byPool := binsByPool(bins)
	var result []*bin
	for _, p := range c.pools {
		before := byPool[p]
		if !p.consolidates() {
			result = append(result, before...)
			continue
		}
		packed := newPacking(c.prices)
		var anchored, loose []*resident
		for _, b := range before {
			if slices.ContainsFunc(b.pods, func(r *resident) bool { return r.doNotDisrupt }) {
				held := *b
				held.pods, held.limited = slices.Clone(b.pods), slices.Clone(b.limited)
				packed.open(&held, lane{p, b.offers[0].zone})
				continue
			}
			for _, r := range b.pods {
				if r.roams() {
					loose = append(loose, r)
				} else {
					anchored = append(anchored, r)
				}
			}
		}
		packed.add(anchored, loose)
		if after := packed.bins; cmp.Or(cmp.Compare(c.tallyBins(after).microUSD, c.tallyBins(before).microUSD), cmp.Compare(len(after), len(before))) < 0 {
			before = after
		}
		result = append(result, before...)
	}
	return result
}

func binsByPool(bins []*bin) map[*pool][]*bin {
	byPool := map[*pool][]*bin{}
	for _, b := range bins {
		byPool[b.offers[0].pool] = append(byPool[b.offers[0].pool], b)
	}
	return byPool
}

// consolidates reports whether the pool's lasting settings let Karpenter replace nodes that run pods.
func (p *pool) consolidates() bool {
	disruption := p.NodePool.Spec.Disruption
	never := disruption.ConsolidateAfter.Duration == nil
	return !never && disruption.ConsolidationPolicy != karpv1.ConsolidationPolicyWhenEmpty &&
		!slices.ContainsFunc(disruption.Budgets, func(b karpv1.Budget) bool {
			return (b.Nodes == "0" || b.Nodes == "0%") && b.Schedule == nil &&
				(len(b.Reasons) == 0 || slices.Contains(b.Reasons, karpv1.DisruptionReasonUnderutilized))
		})
}

// roams reports whether nothing relates the pod's zone to that of other pods.
func (r *resident) roams() bool {
	wide := func(term corev1.PodAffinityTerm) bool { return term.TopologyKey != corev1.LabelHostname }
	return !slices.ContainsFunc(podspec.AffinityTerms(r.spec), wide) && !slices.ContainsFunc(podspec.AntiAffinityTerms(r.spec), wide) &&
		!slices.ContainsFunc(r.spec.TopologySpreadConstraints, func(s corev1.TopologySpreadConstraint) bool { return s.TopologyKey != corev1.LabelHostname })
}
