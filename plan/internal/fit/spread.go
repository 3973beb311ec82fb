package fit

import (
	"fmt"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/karpentermigrate/karpenter-migrate/plan/planfile"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// spreadCeilings returns what a hard spread constraint allows, as the workload
// moves and afterwards. It sets a ceiling only where the emptiest domain can never fill.
func (c *cluster) spreadCeilings(t *tenant, spread *corev1.TopologySpreadConstraint) []*ceiling {
	// Each new node is an empty domain of its own.
	if spread.TopologyKey == corev1.LabelHostname {
		return nil
	}
	s := &spreading{cluster: c, tenant: t, TopologySpreadConstraint: spread, placement: t.residents[0].placement}
	if t.Shift == "" {
		return []*ceiling{s.ceiling(planfile.Drain, func(*host) bool { return true })}
	}
	// A shifted pod may stay in the domain of a node that is yet to be drained, so only the others can hold it back.
	return []*ceiling{
		s.ceiling(t.Shift, func(h *host) bool { return !h.drained() }),
		s.ceiling(planfile.Finalize, func(h *host) bool { return !h.drained() || h.group.Floor > 0 }),
	}
}

// spreading is one workload's hard spread constraint.
type spreading struct {
	*cluster
	*corev1.TopologySpreadConstraint
	tenant    *tenant
	placement *placement
}

func (s *spreading) honorsAffinity() bool {
	return ptr.Deref(s.NodeAffinityPolicy, corev1.NodeInclusionPolicyHonor) == corev1.NodeInclusionPolicyHonor
}

func (s *spreading) honorsTaints() bool {
	return ptr.Deref(s.NodeTaintsPolicy, corev1.NodeInclusionPolicyIgnore) == corev1.NodeInclusionPolicyHonor
}

// counted returns each domain that the skew is measured against, and who brings it in.
func (s *spreading) counted(present func(*host) bool) map[string]string {
	domains := map[string]string{}
	key := workload.NormalizedLabel(s.TopologyKey)
	// Karpenter counts the domains of every pool, whether or not the pod selects that pool.
	for domain, pools := range s.poolsByDomain(key) {
		if !slices.ContainsFunc(s.placement.alternatives, func(wanted scheduling.Requirements) bool { return wanted.Get(key).Has(domain) }) {
			continue
		}
		if i := slices.IndexFunc(pools, func(p *pool) bool { return !s.honorsTaints() || p.taints.Tolerates(s.placement.tolerations) == nil }); i >= 0 {
			domains[domain] = "pool " + pools[i].name
		}
	}
	for domain, hosts := range s.hostsByDomain(s.TopologyKey) {
		if domains[domain] != "" {
			continue
		}
		if i := slices.IndexFunc(hosts, func(h *host) bool { return present(h) && s.counts(h) }); i >= 0 {
			domains[domain] = "node " + hosts[i].node.Name
		}
	}
	return domains
}

func (s *spreading) counts(h *host) bool {
	// A cordon is a taint as well.
	if s.honorsTaints() && (h.drained() || h.taints.Tolerates(s.placement.tolerations) != nil) {
		return false
	}
	return !s.honorsAffinity() || s.placement.selects(h.node)
}

func (s *spreading) ceiling(phase string, present func(*host) bool) *ceiling {
	t := s.tenant
	counted := s.counted(present)
	usable, known := s.reach(t, s.TopologyKey, func(found sets.Set[string]) bool { return found.HasAll(slices.Collect(maps.Keys(counted))...) })
	if !known {
		return nil
	}
	if len(usable) == 0 {
		return keyMissing("fit-spread", "spread", s.TopologyKey, t)
	}
	rule := ruleOfSpread(s.TopologySpreadConstraint)
	self, others := s.peers.find(t.Workload, rule)
	if !self {
		return nil
	}
	peers := s.countByDomain(s.TopologyKey, others...)
	lowest, why := s.stuckMinimum(counted, usable, peers)
	if why == nil {
		return s.volumeCeiling(phase, usable, peers)
	}
	limit := &ceiling{rejection: why, phase: phase}
	for domain := range usable {
		limit.pods += max(lowest+int(s.MaxSkew)-peers[domain], 0)
	}
	limit.countsOldPods = !rule.perRevision()
	return limit
}

// stuckMinimum returns the count that the emptiest domain cannot rise above, and why; nil if it can.
func (s *spreading) stuckMinimum(counted map[string]string, usable sets.Set[string], peers map[string]int) (int, *rejection) {
	lead := fmt.Sprintf("its spread over %s (maxSkew %d)", s.TopologyKey, s.MaxSkew)
	if all := usable.Union(sets.KeySet(counted)); len(all) < int(ptr.Deref(s.MinDomains, 1)) {
		return 0, reject("fit-spread", "%s has minDomains %d, and there will be only %s", lead, *s.MinDomains, wording.List(sets.List(all))).
			withFix("Lower minDomains to %d, or give the group more domains and plan again.", len(all))
	}
	lowest, emptiest := math.MaxInt, ""
	for _, domain := range sets.List(sets.KeySet(counted).Difference(usable)) {
		if peers[domain] < lowest {
			lowest, emptiest = peers[domain], domain
		}
	}
	if lowest == math.MaxInt {
		return 0, nil
	}
	return lowest, reject("fit-spread", "%s counts %s because of %s, but it can get new nodes only in %s", lead, emptiest, counted[emptiest], wording.List(sets.List(usable))).
		withFix("Add a required node affinity for %s In %v, with nodeAffinityPolicy left at Honor; or set whenUnsatisfiable to ScheduleAnyway.", s.TopologyKey, sets.List(usable))
}

// volumeCeiling is for pods that their volumes hold in a skew which the constraint would not let them return to.
func (s *spreading) volumeCeiling(phase string, usable sets.Set[string], peers map[string]int) *ceiling {
	if workload.NormalizedLabel(s.TopologyKey) != corev1.LabelTopologyZone {
		return nil
	}
	held := map[string]int{}
	for _, r := range s.tenant.residents {
		if r.host == nil || !r.counted {
			continue
		}
		if zones := zonesOf(r.landing.anyZone); len(zones) > 1 || !slices.ContainsFunc(r.volumes, func(v *volume) bool { return v.bound }) {
			return nil
		}
		held[r.host.zone()]++
	}
	today := s.countByDomain(s.TopologyKey, s.tenant.Workload)
	zones := sets.List(usable)
	emptiest := slices.MinFunc(zones, func(a, b string) int { return today[a] + peers[a] - today[b] - peers[b] })
	for _, zone := range zones {
		if excess := today[zone] + peers[zone] - today[emptiest] - peers[emptiest] - int(s.MaxSkew); excess > 0 && held[zone] > 0 {
			return &ceiling{phase: phase, pods: int(s.tenant.Replicas) - min(excess, held[zone]), rejection: reject("fit-spread",
				"volumes hold %s in %s while %s has %d, so its spread (maxSkew %d) will not let an evicted pod return",
				wording.Count(held[zone], "pod"), zone, emptiest, today[emptiest]+peers[emptiest], s.MaxSkew).
				withFix("Raise maxSkew to %d, or set whenUnsatisfiable to ScheduleAnyway.", int(s.MaxSkew)+excess)}
		}
	}
	return nil
}

// poolsByDomain groups the pools by the values that their nodes can have for a topology key.
func (c *cluster) poolsByDomain(key string) map[string][]*pool {
	if c.poolDomains[key] == nil {
		c.poolDomains[key] = map[string][]*pool{}
		for _, p := range c.pools {
			for domain := range domainsOf(p.offers(), key) {
				c.poolDomains[key][domain] = append(c.poolDomains[key][domain], p)
			}
		}
	}
	return c.poolDomains[key]
}
