package fit

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// Progress is what a run knows of the nodes, and their objects do not show.
type Progress struct {
	// Leaving nodes are on their way out, and the pods that they still have will be followed by like ones. Held nodes stay.
	Leaving, Held sets.Set[string]
	// Failed are launches that brought no node.
	Failed []Launch
}

// Batch is some moves that together make the cluster cheaper.
type Batch struct {
	// Nodes are to be emptied and removed.
	Nodes    []string
	Launches []Launch
	// Hosts names the running node that has room for each of their pods, but for those of the launches.
	Hosts map[types.UID]string
	// SavingUSD is what an hour costs less after it, and LeftUSD after all the batches that would follow too.
	SavingUSD, LeftUSD float64
}

// Launch is a new node.
type Launch struct {
	Pool, Zone, CapacityType string
	Taints                   []corev1.Taint
	// Types are the cheapest that holds the pods, and then those that would still save something.
	Types []string
	// Pods are all that it has room for. Some may only stand for work that is to come.
	Pods []*corev1.Pod
}

// Next returns the first moves of the play that replace no more than a batch of the running nodes. It has no nodes if none saves anything.
func (e *Estate) Next(s Scenario, progress Progress) Batch {
	p, whole := e.resume(s, progress), e.resume(s, progress)
	before, origins, running := p.cost(), map[*occupant]*site{}, p.sites()
	for _, s := range running {
		for _, o := range s.pods {
			origins[o] = s
		}
	}
	p.quota = s.AtOnce
	p.settle()
	whole.settle()

	batch := Batch{Hosts: map[types.UID]string{}, SavingUSD: float64(before-p.cost()) / 1e6, LeftUSD: float64(before-min(p.cost(), whole.cost())) / 1e6}
	batch.Nodes = lo.FilterMap(running, func(s *site, _ int) (string, bool) { return s.host.node.Name, s.gone })
	for _, s := range p.sites() {
		if s.host == nil {
			batch.Launches = append(batch.Launches, p.launchOf(s))
			continue
		}
		for _, o := range s.pods {
			if origins[o] != s {
				batch.Hosts[o.pod.UID] = s.host.node.Name
			}
		}
	}
	return batch
}

// resume starts a play in which the leaving nodes have gone, and running ones keep room for their pods.
func (e *Estate) resume(s Scenario, progress Progress) *play {
	p := e.newPlay(s)
	for o := range p.launchPrices {
		if slices.ContainsFunc(progress.Failed, func(l Launch) bool {
			return l.Pool == o.pool.name && l.Zone == o.zone && l.CapacityType == o.capacityType() && slices.Contains(l.Types, o.name)
		}) {
			delete(p.launchPrices, o)
		}
	}
	m := &move{play: p}
	var guests []guest
	for _, s := range p.sites() {
		if s.held = s.held || progress.Held.Has(s.host.node.Name); progress.Leaving.Has(s.host.node.Name) {
			guests = append(guests, m.vacate(s)...)
		}
	}
	for _, g := range hardestFirst(guests) {
		// For one that finds none, Karpenter launches a node when its successor comes.
		m.house(g)
	}
	m.commit()
	return p
}

func (p *play) cost() int64 { return lo.SumBy(p.sites(), func(s *site) int64 { return s.price }) }

func (p *play) launchOf(s *site) Launch {
	used := s.offer.free.minus(s.free)
	offers := filter(s.others, func(o *offer) bool {
		return o.zone == s.offer.zone && o.spot == s.spot && o.architecture == s.architecture && used.beyond(&o.free) < 0 &&
			lo.EveryBy(s.pods, func(pod *occupant) bool { return p.reachOf(pod.placement).allowed[o] })
	})
	slices.SortStableFunc(offers, func(a, b *offer) int { return cmp.Compare(p.launchPrices[a], p.launchPrices[b]) })
	return Launch{
		Pool: s.pool, Zone: s.offer.zone, CapacityType: s.offer.capacityType(), Taints: s.in.taints,
		Types: lo.Map(offers, func(o *offer, _ int) string { return o.name }),
		Pods:  lo.Map(s.pods, func(o *occupant, _ int) *corev1.Pod { return o.pod }),
	}
}

func (o *offer) capacityType() string {
	return lo.Ternary(o.spot, karpv1.CapacityTypeSpot, karpv1.CapacityTypeOnDemand)
}
