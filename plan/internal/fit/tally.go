package fit

import (
	"math"

	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/plan/forecast"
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
	return tally{nodes: 1, microUSD: microUSD(price)}
}

func microUSD(dollars float64) int64 { return int64(math.Round(dollars * 1e6)) }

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
