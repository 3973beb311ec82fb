package fit

import (
	"cmp"
	"math"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/karpenter/pkg/utils/resources"
)

// move is a trial of finding pods other nodes. It changes the play at once, until it is undone or committed.
type move struct {
	*play
	// mostClaims bounds the new nodes, and each must cost less than budget.
	mostClaims int
	budget     int64
	// keepsCommitment is set when it removes a node that is paid for anyway, so that only another such can take its place.
	keepsCommitment bool

	vacated []*site
	seated  []seating
	claims  []*claim
}

// guest is a pod that is leaving a site.
type guest struct {
	*occupant
	from *site
	// architecture is the one that it has to keep, if any.
	architecture string
	keepsZone    bool
}

// seating is a guest on its new site.
type seating struct {
	guest
	to *site
}

// suits reports whether the pod may go to such a node. What the input does not show rules nothing out.
func (g guest) suits(zone, architecture string) bool {
	return (!g.keepsZone || mayBeSame(g.from.zone, zone)) && mayBeSame(g.architecture, architecture)
}

func mayBeSame(a, b string) bool { return a == b || a == "" || b == "" }

// claim is a new node, which keeps every offer that holds its pods until it is launched as the cheapest.
type claim struct {
	pool   *pool
	offers []*offer
	used   amounts
	pods   []*occupant
	// zone is its first pod's, which it keeps unless another pod has to be elsewhere.
	zone string
}

// reach is where the pods of one placement may go.
type reach struct {
	pools []*pool
	// launchable holds each pool's offers that can be launched, and allowed all that the placement accepts.
	launchable map[*pool][]*offer
	allowed    map[*offer]bool
	hosts      map[*host]bool
}

// hardestFirst puts first the pods that are bound to a zone, whose room the others would take, and then the largest.
func hardestFirst(guests []guest) []guest {
	freedom := func(g guest) int { return lo.Ternary(g.keepsZone || g.spreads, 0, 1) }
	slices.SortStableFunc(guests, func(a, b guest) int {
		return cmp.Or(freedom(a)-freedom(b), cmp.Compare(b.requests[cpu], a.requests[cpu]), cmp.Compare(b.requests[memory], a.requests[memory]))
	})
	return guests
}

func (p *play) reachOf(wanted *placement) *reach {
	if r := p.reaches[wanted]; r != nil {
		return r
	}
	r := &reach{launchable: map[*pool][]*offer{}, allowed: map[*offer]bool{}, hosts: map[*host]bool{}}
	for _, in := range p.pools {
		offers := wanted.offersOf(in)
		// The placement outlives the play's pools.
		delete(wanted.matches, in)
		if len(offers) == 0 {
			continue
		}
		r.pools = append(r.pools, in)
		for _, o := range offers {
			r.allowed[o] = true
			if p.launchPrices[o] > 0 {
				r.launchable[in] = append(r.launchable[in], o)
			}
		}
	}
	p.reaches[wanted] = r
	return r
}

func (r *reach) admits(s *site, wanted *placement) bool {
	if s.host == nil {
		return r.allowed[s.offer]
	}
	admits, known := r.hosts[s.host]
	if !known {
		admits = s.host.admits(wanted)
		r.hosts[s.host] = admits
	}
	return admits
}

func (p *play) open(s *site) {
	p.lanes[s.in] = append(p.lanes[s.in], s)
	p.charge(s, true)
}

func (p *play) charge(s *site, running bool) {
	used := p.used[s.in]
	if s.gone = !running; running {
		p.used[s.in] = usage{used.plus(s.capacity), used.nodes + 1}
	} else {
		p.used[s.in] = usage{used.minus(s.capacity), used.nodes - 1}
	}
}

func (p *play) count(o *occupant, zone string, change int) {
	if o.spreads {
		p.inZone[zoneOf{o.tenant, zone}] += change
	}
}

func (p *play) seat(o *occupant, s *site) {
	s.pods, s.free = append(s.pods, o), s.free.minus(o.requests)
}

func (p *play) unseat(o *occupant, s *site) {
	s.pods, s.free = lo.Without(s.pods, o), s.free.plus(o.requests)
}

func (m *move) vacate(s *site) []guest {
	m.charge(s, false)
	m.vacated = append(m.vacated, s)
	return lo.Map(s.pods, func(o *occupant, _ int) guest { return guest{o, s, s.architecture, o.rooted} })
}

// house finds the pod a node as Karpenter does: one that runs, then one that the move launches anyway, then one more.
func (m *move) house(g guest) bool {
	r := m.reachOf(g.placement)
	if s := m.roomFor(g, r); s != nil {
		m.seat(g.occupant, s)
		m.seated = append(m.seated, seating{g, s})
		m.count(g.occupant, g.from.zone, -1)
		m.count(g.occupant, s.zone, 1)
		return true
	}
	// A new node's zone is open until it is launched, so it could not be counted.
	g.keepsZone = g.keepsZone || g.spreads
	if slices.ContainsFunc(m.claims, func(c *claim) bool { return m.take(c, g, r) }) {
		return true
	}
	if len(m.claims) == m.mostClaims {
		return false
	}
	for _, in := range r.pools {
		allowed := m.limitOf(in)
		offers := filter(r.launchable[in], func(o *offer) bool { return g.suits(o.zone, o.architecture) && allowed(o) })
		if !slices.ContainsFunc(offers, g.fitsOn) {
			continue
		}
		// The first pool that fits gets the node, even if another would be cheaper.
		c := &claim{pool: in, zone: g.from.zone, offers: filter(offers, func(o *offer) bool {
			return m.launchPrices[o] < m.budget && (!m.keepsCommitment || m.isCommitted(o.name, o.spot))
		})}
		if !m.take(c, g, r) {
			return false
		}
		m.claims = append(m.claims, c)
		return true
	}
	return false
}

// roomFor returns a site with room, in the pod's own zone if there is one. One that spreads goes only to a zone with fewer of its kind.
func (m *move) roomFor(g guest, r *reach) (elsewhere *site) {
	for i := range len(r.pools) + 1 {
		for _, s := range m.lanes[lo.NthOrEmpty(r.pools, i)] {
			if g.requests[cpu] > s.free[cpu] || s.gone || s.closed || g.requests.beyond(&s.free) >= 0 || elsewhere != nil && s.zone != g.from.zone ||
				!g.suits(s.zone, s.architecture) || !r.admits(s, g.placement) || !m.mayJoin(g.occupant, s.pods) || s.host == nil && g.disagreesWith(s.pods) {
				continue
			}
			if s.zone == g.from.zone {
				return s
			}
			if !g.spreads || m.inZone[zoneOf{g.tenant, s.zone}] < m.inZone[zoneOf{g.tenant, g.from.zone}] {
				elsewhere = s
			}
		}
	}
	return elsewhere
}

// mayJoin applies the rules about sharing a node. Karpenter takes a soft one as required, and launches a node for it.
func (m *move) mayJoin(o *occupant, others []*occupant) bool {
	if len(o.foes) > 0 && slices.ContainsFunc(others, func(other *occupant) bool { return o.foes[other.tenant] }) {
		return false
	}
	most := o.perNode
	if o.wishes != nil && o.wishes.perNode > 0 && !m.IgnoresPreferences && m.scenario.Lifted != SoftAntiAffinity {
		most = min(most, o.wishes.perNode)
	}
	if most == math.MaxInt32 {
		return true
	}
	clash, _ := o.portClash(lo.Map(others, func(other *occupant, _ int) *shape { return other.shape }))
	return clash == nil && lo.CountBy(others, func(other *occupant) bool { return other.tenant == o.tenant }) < most
}

// disagreesWith reports whether one of the pods selects another value of some label. A pool that leaves it open suits both, and no one node does.
func (o *occupant) disagreesWith(others []*occupant) bool {
	for key, value := range o.spec.NodeSelector {
		if slices.ContainsFunc(others, func(other *occupant) bool { return lo.ValueOr(other.spec.NodeSelector, key, value) != value }) {
			return true
		}
	}
	return false
}

// limitOf returns the test of whether the pool's limits allow one more node.
func (m *move) limitOf(in *pool) func(*offer) bool {
	limits, used := in.NodePool.Spec.Limits, m.used[in]
	left := amountsOf(corev1.ResourceList(limits)).minus(used.amounts)
	for i, name := range offered {
		if !lo.HasKey(limits, name) {
			left[i] = plenty
		}
	}
	nodes, counted := limits[resources.Node]
	return func(o *offer) bool { return (!counted || used.nodes < nodes.Value()) && o.size.beyond(&left) < 0 }
}

func (m *move) take(c *claim, g guest, r *reach) bool {
	if g.unoffered != "" || !m.mayJoin(g.occupant, c.pods) || g.disagreesWith(c.pods) {
		return false
	}
	used := c.used.plus(g.requests)
	offers := filter(c.offers, func(o *offer) bool {
		return used.beyond(&o.free) < 0 && r.allowed[o] && g.suits(o.zone, o.architecture)
	})
	if len(offers) == 0 || !c.pool.hasVariety(offers) {
		return false
	}
	c.offers, c.used, c.pods = offers, used, append(c.pods, g.occupant)
	return true
}

func (m *move) undo() {
	for _, g := range m.seated {
		m.unseat(g.occupant, g.to)
		m.count(g.occupant, g.to.zone, -1)
		m.count(g.occupant, g.from.zone, 1)
	}
	for _, s := range m.vacated {
		m.charge(s, true)
	}
}

func (m *move) commit() {
	for _, s := range m.vacated {
		m.lanes[s.in] = lo.Without(m.lanes[s.in], s)
	}
	for _, g := range m.seated {
		m.moved[g.resident] = g.ref
	}
	for _, c := range m.claims {
		o := slices.MinFunc(c.offers, func(a, b *offer) int {
			return cmp.Or(m.prices.compare(a, b), lo.Ternary(b.zone == c.zone, 1, 0)-lo.Ternary(a.zone == c.zone, 1, 0))
		})
		s := &site{in: c.pool, offer: o, others: c.offers, architecture: o.architecture, free: o.free, price: m.tallyNode(o.name, o.spot).microUSD}
		s.node = node{instance: instance{typeName: o.name, spot: o.spot}, pool: c.pool.name, zone: cmp.Or(o.zone, c.zone), capacity: o.size}
		m.open(s)
		for _, pod := range c.pods {
			m.seat(pod, s)
			m.moved[pod.resident] = pod.ref
		}
	}
}
