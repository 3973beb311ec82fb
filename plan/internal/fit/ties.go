package fit

import (
	"cmp"
	"maps"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/plan/internal/podspec"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// ties are what the required rules between pods mean for a workload, whether they are its own or another's.
type ties struct {
	// toNode is set if its pods share their nodes for a reason, and toZone if a rule concerns more than one node.
	toNode, toZone bool
	// foes are the other workloads that it may not share a node with.
	foes map[*tenant]bool
}

func (c *cluster) ties() map[*tenant]ties {
	all := map[*tenant]ties{}
	tie := func(t, other *tenant, key string, apart bool) {
		own := all[t]
		switch {
		case key != corev1.LabelHostname:
			own.toZone = true
		case !apart:
			own.toNode = true
		case other != t:
			own.foes = lo.CoalesceMapOrEmpty(own.foes)
			own.foes[other] = true
		}
		all[t] = own
	}
	for _, t := range filter(c.tenants, func(t *tenant) bool { return len(t.Pods) > 0 }) {
		together := podspec.AffinityTerms(&t.Pods[0].Spec)
		for i, term := range slices.Concat(together, podspec.AntiAffinityTerms(&t.Pods[0].Spec)) {
			apart := i >= len(together)
			tie(t, t, term.TopologyKey, apart)
			_, others := c.peers.find(t.Workload, ruleOfTerm(&term))
			for _, w := range others {
				if other := c.peers.tenants[w]; other != nil {
					tie(t, other, term.TopologyKey, apart)
					tie(other, t, term.TopologyKey, apart)
				}
			}
		}
	}
	return all
}

// keepTwoZones roots a pod of each workload in each of two zones, so that it still outlasts the loss of one.
func (e *Estate) keepTwoZones() {
	firstIn := map[*tenant]map[string]*occupant{}
	for _, n := range e.nodes {
		for _, o := range n.pods {
			if firstIn[o.tenant] == nil {
				firstIn[o.tenant] = map[string]*occupant{}
			}
			firstIn[o.tenant][n.zone] = cmp.Or(firstIn[o.tenant][n.zone], o)
		}
	}
	for t, first := range firstIn {
		// All workloads keep the same two where they can, so that a small pool can give up the third.
		if zones := slices.Sorted(maps.Keys(first)); len(zones) > 1 && t.DrainMove() != workload.Wait && !first[zones[0]].spreads {
			first[zones[0]].rooted, first[zones[1]].rooted = true, true
		}
	}
}

// insistsOnZones reports whether the pod has a hard spread over more than nodes. Whatever the order of the evictions, only its own zone is sure to take it.
func insistsOnZones(spec *corev1.PodSpec) bool {
	return slices.ContainsFunc(spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable == corev1.DoNotSchedule && c.TopologyKey != corev1.LabelHostname
	})
}
