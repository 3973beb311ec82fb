package fit

import (
	"fmt"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/plan/forecast"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/wording"
)

// tally adds up nodes. Money is in whole millionths, so that the order of adding does not matter.
type tally struct {
	nodes    int
	microUSD int64
	// uncounted and unpriced say how many of the things added are unknown.
	uncounted, unpriced int
}

var unknownTally = tally{uncounted: 1}

func (t tally) plus(other tally) tally {
	return tally{t.nodes + other.nodes, t.microUSD + other.microUSD, t.uncounted + other.uncounted, t.unpriced + other.unpriced}
}

func (t tally) times(n int) tally {
	return tally{t.nodes * n, t.microUSD * int64(n), t.uncounted * n, t.unpriced * n}
}

func (t tally) fleet() forecast.Fleet {
	var fleet forecast.Fleet
	if t.uncounted == 0 {
		fleet.Nodes = &t.nodes
		if t.unpriced == 0 {
			fleet.HourlyUSD = new(math.Round(float64(t.microUSD)/100) / 1e4)
		}
	}
	return fleet
}

func (c *cluster) tallyNode(instanceType string, spot bool) tally {
	price, origin := c.prices.of(instanceType, spot)
	c.prices.quoted[origin] = true
	if origin == unpriced {
		return tally{nodes: 1, unpriced: 1}
	}
	return tally{nodes: 1, microUSD: int64(math.Round(price * 1e6))}
}

func (c *cluster) tallyBins(bins []*bin) tally {
	var sum tally
	for _, b := range bins {
		if o := b.offers[0]; o.blind {
			sum = sum.plus(unknownTally)
		} else {
			sum = sum.plus(c.tallyNode(o.name, o.spot))
		}
	}
	return sum
}

func (c *cluster) tallyHosts(hosts []*host) tally {
	var sum tally
	for _, h := range hosts {
		sum = sum.plus(c.tallyNode(h.node.Labels[corev1.LabelInstanceTypeStable], h.spot()))
	}
	return sum
}

// tallyFirst adds up the group's first n nodes. With no nodes in the input they are of its first type.
func (c *cluster) tallyFirst(g *group, n int) tally {
	seen := min(n, len(g.hosts))
	sum := c.tallyHosts(g.hosts[:seen])
	if n > seen {
		sum = sum.plus(c.tallyNode(orBlank(g.InstanceTypes)[0], g.spot()).times(n - seen))
	}
	return sum
}

func (c *cluster) size(g *group) int {
	if len(c.Snapshot.Kubernetes.Nodes) == 0 {
		return int(g.Desired)
	}
	return len(g.hosts)
}

func (c *cluster) forecast(run *simulation) *forecast.Forecast {
	f := &forecast.Forecast{Phases: c.forecastPhases(run), Notes: c.notes(run)}
	like, packed := binsByGroup(run.likeForLike), binsByGroup(run.consolidated)
	launched := map[*group][]*host{}
	for _, h := range c.hosts {
		if h.pool != nil {
			launched[h.pool.group] = append(launched[h.pool.group], h)
		}
	}
	var total [3]tally
	for _, g := range c.groups {
		today := c.tallyFirst(g, c.size(g)).plus(c.tallyHosts(launched[g]))
		times := [3]tally{today, today, today}
		switch {
		case g.Kept:
		case len(g.pools) == 0 || !c.knowsPods():
			times[1], times[2] = unknownTally, unknownTally
		default:
			floor := c.tallyFirst(g, g.Floor)
			times[1], times[2] = floor.plus(c.tallyBins(like[g])), floor.plus(c.tallyBins(packed[g]))
		}
		f.Groups = append(f.Groups, forecast.Group{Name: g.Name, Outlook: outlook(times)})
		for i := range total {
			total[i] = total[i].plus(times[i])
		}
	}
	if len(c.groups) > 0 {
		f.Outlook = outlook(total)
	}
	if f.LikeForLike.Nodes != nil && !c.standsIn() {
		f.PeakSurge, f.PeakPhase = c.peakSurge(run)
	}
	if c.prices.quoted[unpriced] {
		f.Notes = append(f.Notes, "Costs are unknown where an instance type has no known price.")
	}
	f.PriceSource = c.prices.source(c.Region)
	return f
}

func outlook(times [3]tally) forecast.Outlook {
	return forecast.Outlook{Today: times[0].fleet(), LikeForLike: times[1].fleet(), Consolidated: times[2].fleet()}
}

func binsByGroup(bins []*bin) map[*group][]*bin {
	byGroup := map[*group][]*bin{}
	for _, b := range bins {
		byGroup[b.group] = append(byGroup[b.group], b)
	}
	return byGroup
}

// knowsPods reports whether the input says what runs in the cluster.
func (c *cluster) knowsPods() bool {
	return !c.standsIn() || slices.ContainsFunc(c.tenants, func(t *tenant) bool {
		return slices.ContainsFunc(t.residents, func(r *resident) bool { return r.counted && r.landing != nil })
	})
}

func (c *cluster) peakSurge(run *simulation) (forecast.Fleet, string) {
	var extra, peak tally
	phase := ""
	for _, step := range run.moments {
		extra = extra.plus(c.tallyBins(step.launched))
		if extra.nodes > peak.nodes {
			peak, phase = extra, step.phase
		}
		extra = extra.plus(c.tallyBins(step.removed).plus(c.tallyHosts(step.drained)).times(-1))
	}
	// More nodes may still cost less, but a surge is never shown as a saving.
	peak.microUSD = max(peak.microUSD, 0)
	return peak.fleet(), phase
}

func (c *cluster) notes(run *simulation) []string {
	var notes []string
	switch {
	case !c.knowsPods():
		notes = append(notes, "The input has no pods, and no template that fits a pool, so what follows the move is unknown.")
	case c.standsIn():
		notes = append(notes, "The input has no pods. Templates stand in for them, each in the first pool that it fits, and the surge is unknown.")
	}
	if len(c.Snapshot.Kubernetes.Nodes) == 0 {
		notes = append(notes, "The input has no nodes. Each group is counted at its desired size, and priced as its first instance type.")
	}
	if slices.ContainsFunc(run.likeForLike, func(b *bin) bool { return b.offers[0].blind }) {
		notes = append(notes, "Node counts are unknown for pools whose instance types the input does not describe.")
	}
	homeless := 0
	for _, t := range c.tenants {
		for _, r := range t.residents {
			if r.counted && r.landing == nil {
				homeless++
			}
		}
	}
	if homeless > 0 {
		notes = append(notes, fmt.Sprintf("Left out, for want of a pool that fits: %s.", wording.Count(homeless, "pod")))
	}
	if slices.ContainsFunc(c.groups, func(g *group) bool { return !g.Kept && g.Floor > 0 }) {
		notes = append(notes, "The counts include the nodes that drained groups keep.")
	}
	return notes
}
