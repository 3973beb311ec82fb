package fit

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/plan/forecast"
	"github.com/karpentermigrate/karpenter-migrate/plan/planfile"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// typesForSpotToSpot is how many cheaper types Karpenter wants before it replaces one spot node with another.
const typesForSpotToSpot = 15

// mostInAMove bounds the nodes of one move. Trying three or five at once saved no more on any cluster that was tried.
const mostInAMove = 2

// Scenario is one form of the pools, and of the workloads' rules.
type Scenario struct {
	Pools []Pool
	// Tuned names the pools whose nodes may be replaced, and AtOnce is how many in one move.
	Tuned      map[string]bool
	AtOnce     int
	Diversions []planfile.Diversion
	// Lifted is a kind of rule that no workload is taken to have.
	Lifted Pin
	// Spared are the workloads whose pods keep their nodes, whatever their rules say.
	Spared map[workload.Ref]bool
	// Committed are the families that are paid for whether they run or not.
	Committed  []string
	SpotToSpot bool
}

// Outcome is where consolidation stops.
type Outcome struct {
	forecast.Fleet
	Pools map[string]forecast.Fleet
	// Types counts each pool's nodes by instance type.
	Types map[string]map[string]int
	// Spot counts each pool's spot nodes.
	Spot map[string]int
	// Restarted counts each workload's pods that move, once or more.
	Restarted map[workload.Ref]int
	// Pinned has, for each workload with such a rule, the nodes that it is on.
	Pinned map[Pin]map[workload.Ref]forecast.Fleet
}

// OnDemand counts the pool's nodes that are not spot.
func (o Outcome) OnDemand(pool string) int { return lo.FromPtr(o.Pools[pool].Nodes) - o.Spot[pool] }

// Family returns the part of an instance type's name before its size.
func Family(instanceType string) string {
	family, _, _ := strings.Cut(instanceType, ".")
	return family
}

// play replaces nodes move by move. As in Karpenter's consolidation, each move has to pay by itself
// and may launch only one node, so the cluster is cheaper wherever it stops.
type play struct {
	*cluster
	scenario Scenario
	// launchPrices holds the offers that have a price, an image, and the type in their zone.
	launchPrices map[*offer]int64
	// lanes holds the sites by pool. Under nil are those that Karpenter does not manage.
	lanes   map[*pool][]*site
	used    map[*pool]usage
	reaches map[*placement]*reach
	moved   map[*resident]workload.Ref
	// inZone counts the pods that spread. One that is moving counts where it was.
	inZone map[zoneOf]int
	// quota is how many more of the running nodes it may replace.
	quota int
}

type zoneOf struct {
	tenant *tenant
	zone   string
}

// site is a node in a play.
type site struct {
	node
	in *pool
	// offer is set if host is not. others are those that its move would pay for too.
	offer        *offer
	others       []*offer
	architecture string
	free         amounts
	// price is in millionths of a dollar.
	price int64
	gone  bool
}

// usage is what a pool's nodes count against its limits.
type usage struct {
	amounts
	nodes int64
}

// Settle returns what the nodes cost once no move saves any more.
func (e *Estate) Settle(s Scenario) Outcome { return e.play(s).outcome() }

func (e *Estate) play(s Scenario) *play {
	p := e.newPlay(s)
	p.divert()
	p.settle()
	return p
}

func (p *play) settle() {
	type lane struct{ pool, zone string }
	for changed := true; changed; {
		changed = p.useSpareRoom()
		for _, alike := range lo.PartitionBy(p.candidates(), func(s *site) lane { return lane{s.pool, s.zone} }) {
			for i := range alike {
				changed = p.replaceFirst(alike[i:]) || changed
			}
		}
	}
}

func (e *Estate) newPlay(s Scenario) *play {
	c := *e.cluster
	c.Pools, c.pools, c.placements = s.Pools, nil, map[string]*placement{}
	diversions := lo.KeyBy(s.Diversions, func(d planfile.Diversion) workload.Ref { return d.Workload })
	c.daemons = lo.Map(c.daemons, func(daemon *shape, _ int) *shape { return c.diverted(daemon, diversions[daemon.ref]) })
	c.addPools()
	p := &play{
		cluster: &c, scenario: s, lanes: map[*pool][]*site{}, used: map[*pool]usage{}, reaches: map[*placement]*reach{},
		moved: map[*resident]workload.Ref{}, launchPrices: map[*offer]int64{}, inZone: map[zoneOf]int{}, quota: math.MaxInt,
	}
	for _, in := range c.pools {
		for _, m := range filter(in.machines, func(m *machine) bool { return !m.blind && m.boots() }) {
			for _, o := range m.offers {
				if price, priced := c.prices.comparable(o.name, o.spot); priced && !e.lacks(o.name, o.zone) {
					p.launchPrices[o] = microUSD(price)
				}
			}
		}
	}
	pools := lo.KeyBy(c.pools, func(p *pool) string { return p.name })
	for _, n := range e.nodes {
		s := &site{node: *n, in: pools[n.pool], free: n.room, price: c.tallyNode(n.typeName, n.spot).microUSD}
		if s.pods = nil; n.host == nil {
			s.offer, _ = lo.Find(s.in.offers(), func(o *offer) bool { return o.name == n.typeName && o.zone == n.zone && o.spot == n.spot })
		}
		if s.offer != nil {
			s.architecture = s.offer.architecture
		} else if n.host != nil {
			s.architecture = n.host.node.Labels[corev1.LabelArchStable]
		}
		p.open(s)
		for _, o := range n.pods {
			p.seat(o, s)
			p.count(o, s.zone, 1)
		}
	}
	return p
}

func (c *cluster) diverted(s *shape, d planfile.Diversion) *shape {
	if len(d.Tolerations) == 0 {
		return s
	}
	sent := *s
	sent.placement = c.placementOf(&corev1.PodSpec{
		NodeSelector: lo.Assign(s.spec.NodeSelector, d.NodeSelector), Tolerations: slices.Concat(s.spec.Tolerations, d.Tolerations), Affinity: s.spec.Affinity,
	})
	return &sent
}

// divert restarts the pods that the scenario sends to other pools.
func (p *play) divert() {
	diversions := lo.KeyBy(p.scenario.Diversions, func(d planfile.Diversion) workload.Ref { return d.Workload })
	shapes := map[*shape]*shape{}
	var guests []guest
	for _, s := range p.sites() {
		for _, o := range slices.Clone(s.pods) {
			d, sent := diversions[o.ref]
			if !sent || s.in == nil {
				continue
			}
			if shapes[o.shape] == nil {
				shapes[o.shape] = p.diverted(o.shape, d)
			}
			copied := new(*o)
			copied.resident = new(*o.resident)
			copied.shape = shapes[o.shape]
			p.unseat(o, s)
			guests = append(guests, guest{copied, s, "", o.rooted})
		}
	}
	m := &move{play: p, mostClaims: math.MaxInt, budget: math.MaxInt64}
	for _, g := range hardestFirst(guests) {
		// One that no new node can take costs what it did.
		if !m.house(g) {
			p.seat(g.occupant, g.from)
		}
	}
	m.commit()
}

func (p *play) sites() []*site {
	all := slices.Clone(p.lanes[nil])
	for _, in := range p.pools {
		all = append(all, p.lanes[in]...)
	}
	return all
}

// candidates returns the nodes that may be replaced, those that cost the most for each pod first.
func (p *play) candidates() []*site {
	worth := map[*site]float64{}
	all := filter(p.sites(), p.mayDisrupt)
	for _, s := range all {
		worth[s] = float64(s.price) / float64(1+len(s.pods))
	}
	slices.SortStableFunc(all, func(a, b *site) int { return cmp.Compare(worth[b], worth[a]) })
	return all
}

func (p *play) mayDisrupt(s *site) bool {
	lifted := p.scenario.Lifted
	return p.scenario.Tuned[s.pool] && s.in != nil && !s.gone && !s.closed && s.price > 0 && (!s.held || lifted == DoNotDisrupt) &&
		!slices.ContainsFunc(s.pods, func(o *occupant) bool {
			return o.stuck || p.scenario.Spared[o.ref] || o.doNotDisrupt && lifted != DoNotDisrupt || o.tight && lifted != TightPDB
		})
}

// useSpareRoom removes the nodes whose pods fit on the others, the dearest first. So a cheap node that has just been launched is filled, and not replaced again.
func (p *play) useSpareRoom() (changed bool) {
	for _, s := range slices.SortedStableFunc(slices.Values(p.candidates()), func(a, b *site) int { return cmp.Compare(b.price, a.price) }) {
		if !p.mayDisrupt(s) || p.quota == 0 && s.host != nil {
			continue
		}
		if m := p.try([]*site{s}, 0); m != nil {
			m.commit()
			p.quota, changed = p.quota-lo.Ternary(s.host != nil, 1, 0), true
		}
	}
	return changed
}

// replaceFirst replaces the first of the sites, together with as many of those after it as saves the most for each.
func (p *play) replaceFirst(sites []*site) bool {
	var best []*site
	var most int64
	running := 0
	for i, s := range sites[:min(len(sites), p.scenario.AtOnce, mostInAMove)] {
		// A node may have gone, or have got a pod that holds it, since it was listed.
		if running += lo.Ternary(s.host != nil, 1, 0); running > p.quota || !p.mayDisrupt(s) {
			break
		}
		if m := p.try(sites[:i+1], 1); m != nil {
			if saving := m.saving() / int64(i+1); saving >= most {
				best, most = sites[:i+1], saving
			}
			m.undo()
		}
	}
	if best != nil {
		p.quota -= lo.CountBy(best, func(s *site) bool { return s.host != nil })
		p.try(best, 1).commit()
	}
	return best != nil
}

func (m *move) saving() int64 {
	return lo.SumBy(m.vacated, func(s *site) int64 { return s.price }) -
		lo.SumBy(m.claims, func(c *claim) int64 { return m.launchPrices[slices.MinFunc(c.offers, m.prices.compare)] })
}

// try moves the sites' pods to other nodes and to at most that many new ones, and returns nil unless that is cheaper.
func (p *play) try(sites []*site, mostClaims int) *move {
	m := &move{play: p, mostClaims: mostClaims}
	var guests []guest
	for _, s := range sites {
		// A price from another list, such as on-demand for a spot node, would pay for a replacement that saves nothing.
		if _, comparable := p.prices.comparable(s.typeName, s.spot); comparable {
			m.budget += s.price
		}
		m.keepsCommitment = m.keepsCommitment || p.isCommitted(s.typeName, s.spot)
		guests = append(guests, m.vacate(s)...)
	}
	if lo.EveryBy(hardestFirst(guests), m.house) && (len(m.claims) == 0 || p.mayLaunch(m.claims[0], sites)) {
		return m
	}
	m.undo()
	return nil
}

func (p *play) isCommitted(instanceType string, spot bool) bool {
	return !spot && slices.Contains(p.scenario.Committed, Family(instanceType))
}

// mayLaunch applies Karpenter's rules against swapping like for like.
func (p *play) mayLaunch(c *claim, sites []*site) bool {
	if lo.EveryBy(sites, func(s *site) bool { return s.spot }) && c.pool.requirements.Get(karpv1.CapacityTypeLabelKey).Has(karpv1.CapacityTypeSpot) {
		c.offers = filter(c.offers, func(o *offer) bool { return o.spot })
		types := len(lo.UniqBy(c.offers, func(o *offer) string { return o.name }))
		if !p.scenario.SpotToSpot || types < lo.Ternary(len(sites) == 1, typesForSpotToSpot, 1) {
			return false
		}
	}
	cheapest := p.launchPrices[slices.MinFunc(c.offers, p.prices.compare)]
	return len(sites) == 1 || !slices.ContainsFunc(sites, func(s *site) bool {
		return s.price <= cheapest && slices.ContainsFunc(c.offers, func(o *offer) bool { return o.name == s.typeName })
	})
}

func (p *play) outcome() Outcome {
	var total tally
	pools, pinned := map[string]tally{}, map[Pin]map[workload.Ref]tally{DoNotDisrupt: {}, TightPDB: {}, SoftAntiAffinity: {}}
	out := Outcome{Types: map[string]map[string]int{}, Spot: map[string]int{}, Restarted: lo.CountValues(lo.Values(p.moved))}
	for _, s := range p.sites() {
		cost := tally{nodes: 1, microUSD: s.price}
		if total = total.plus(cost); s.in == nil {
			continue
		}
		if pools[s.pool] = pools[s.pool].plus(cost); out.Types[s.pool] == nil {
			out.Types[s.pool] = map[string]int{}
		}
		out.Types[s.pool][s.typeName]++
		out.Spot[s.pool] += lo.Ternary(s.spot, 1, 0)
		for _, o := range lo.UniqBy(filter(s.pods, func(o *occupant) bool { return len(o.pins()) > 0 }), func(o *occupant) *tenant { return o.tenant }) {
			for _, pin := range o.pins() {
				pinned[pin][o.ref] = pinned[pin][o.ref].plus(cost)
			}
		}
	}
	if p.IgnoresPreferences {
		delete(pinned, SoftAntiAffinity)
	}
	out.Fleet, out.Pools = total.fleet(), fleets(pools)
	out.Pinned = lo.MapValues(pinned, func(tallies map[workload.Ref]tally, _ Pin) map[workload.Ref]forecast.Fleet { return fleets(tallies) })
	return out
}

func fleets[K comparable](tallies map[K]tally) map[K]forecast.Fleet {
	return lo.MapValues(tallies, func(t tally, _ K) forecast.Fleet { return t.fleet() })
}
