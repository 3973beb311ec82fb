package fit

import (
	"cmp"
	"maps"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	resourcehelper "k8s.io/component-helpers/resource"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/plan/forecast"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/podspec"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// Pin is a kind of rule that keeps a node running.
type Pin string

// The kinds of pin. The first two keep Karpenter off a node; the third makes it give pods a node each.
const (
	DoNotDisrupt     Pin = "do-not-disrupt"
	TightPDB         Pin = "tight-pdb"
	SoftAntiAffinity Pin = "soft-anti-affinity"
)

// Estate is a cluster's nodes and their pods, as they are once the input's groups have moved like for like.
type Estate struct {
	// Headroom is what of Today only the groups' minimum sizes keep.
	Today, Headroom forecast.Fleet
	// Unpriced lists the instance types that have no known price. Their nodes count for nothing.
	Unpriced []string
	// Stranded lists the groups that keep nodes, since it is unknown what their pods would take.
	Stranded []string

	cluster *cluster
	nodes   []*node
	lacks   func(instanceType, zone string) bool
}

// node is one of today's nodes, or one that the migration launches.
type node struct {
	instance
	// pool is empty for a node that Karpenter does not manage, and host nil for one that is yet to be launched.
	pool, zone string
	host       *host
	capacity   amounts
	// room is what the DaemonSets leave.
	room amounts
	pods []*occupant
	// closed nodes are cordoned or unwell, so they take no pod and are left alone. held ones have do-not-disrupt.
	closed, held bool
}

// occupant is a pod on a node.
type occupant struct {
	*resident
	tenant *tenant
	// tight is set when its PDBs never let it be evicted.
	tight bool
	// rooted pods keep their zone. stuck ones can run on no other node, have to move with another, or would get no replacement.
	rooted, stuck bool
	// spreads is set if it would like its workload spread over zones, and does not insist.
	spreads bool
	ties
}

// NewEstate plays the migration through, and adds the nodes that take no part in it.
func NewEstate(in Input) *Estate {
	c := newCluster(in)
	c.checkPlacements()
	bins := c.simulate().likeForLike
	e := &Estate{cluster: c, lacks: c.lacking()}
	stranded := c.strandedGroups(bins)
	bins = filter(bins, func(b *bin) bool { return !stranded[b.group] })
	e.Headroom = c.headroom(bins, stranded).fleet()

	seat, placed := c.seater(), map[*corev1.Pod]bool{}
	for _, b := range bins {
		o := b.offers[0]
		n := &node{instance: b.instance(), pool: o.pool.name, zone: o.zone, capacity: o.size, room: o.free}
		for _, r := range b.pods {
			n.pods, placed[r.pod] = append(n.pods, seat(cmp.Or(r.plain, r))), true
		}
		e.nodes = append(e.nodes, n)
	}
	e.addPods(e.addHosts(stranded), placed, seat)
	e.keepTwoZones()
	return e
}

// addHosts adds the nodes that outlast the migration, and returns by name those that keep their pods.
func (e *Estate) addHosts(stranded map[*group]bool) map[string]*node {
	c, byName := e.cluster, map[string]*node{}
	var today tally
	for _, live := range c.Snapshot.Kubernetes.Nodes {
		if kind := live.Labels["eks.amazonaws.com/compute-type"]; kind == "fargate" || kind == "hybrid" {
			continue
		}
		h := c.hosts[live.Name]
		n := &node{
			instance: h.instance(), host: h, pool: live.Labels[karpv1.NodePoolLabelKey], zone: h.zone(),
			capacity: amountsOf(live.Status.Capacity), room: amountsOf(live.Status.Allocatable),
			closed: live.Spec.Unschedulable || h.drained() || len(podspec.HardTaints(live.Spec.Taints)) > len(h.taints),
			held:   live.Annotations[karpv1.DoNotDisruptAnnotationKey] == "true",
		}
		cost := c.tallyNode(n.typeName, n.spot)
		if cost.unpriced > 0 {
			e.Unpriced = append(e.Unpriced, cmp.Or(n.typeName, "(no label)"))
		}
		today = today.plus(tally{nodes: 1, microUSD: cost.microUSD})
		switch {
		case stranded[h.group]:
			e.Stranded = append(e.Stranded, h.group.Name)
		case h.pool != nil, h.drained() && slices.Index(h.group.hosts, h) >= h.group.Floor:
			continue
		case !h.drained():
			byName[live.Name] = n
		}
		e.nodes = append(e.nodes, n)
	}
	e.Today, e.Unpriced, e.Stranded = today.fleet(), lo.Uniq(e.Unpriced), lo.Uniq(e.Stranded)
	return byName
}

func (e *Estate) addPods(nodes map[string]*node, placed map[*corev1.Pod]bool, seat func(*resident) *occupant) {
	c := e.cluster
	for _, w := range c.Workloads.All {
		t := c.peers.tenants[w]
		shapeOf := c.shaper(t)
		for _, pod := range w.Pods {
			switch n := nodes[pod.Spec.NodeName]; {
			case n == nil || placed[pod] || pod.DeletionTimestamp != nil:
			case t == nil:
				requests := amountsOf(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}))
				requests[podSlots] = 1
				n.room = n.room.minus(requests)
			default:
				n.pods = append(n.pods, seat(c.residentOf(t, pod, shapeOf(pod.Labels, &pod.Spec))))
			}
		}
	}
}

// seater returns a function that works out what holds a pod where it is.
func (c *cluster) seater() func(*resident) *occupant {
	budgets, matched := map[*corev1.Pod][]*policyv1.PodDisruptionBudget{}, map[*policyv1.PodDisruptionBudget]int32{}
	for _, t := range c.tenants {
		for _, pdb := range t.PDBs {
			selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector)
			for _, pod := range t.Pods {
				if err == nil && selector.Matches(labels.Set(pod.Labels)) {
					budgets[pod] = append(budgets[pod], pdb)
					matched[pdb]++
				}
			}
		}
	}
	tied := c.ties()
	return func(r *resident) *occupant {
		t, own := c.peers.tenants[c.Workloads.Get(r.ref)], budgets[r.pod]
		o := &occupant{resident: r, tenant: t, ties: tied[t]}
		o.rooted = t.Stateful() || len(r.volumes) > 0 || o.toZone || insistsOnZones(r.spec)
		o.spreads = r.wishes != nil && (r.wishes.zoneSkew > 0 || r.wishes.everyZone)
		// The Eviction API refuses a pod that has two.
		o.tight = len(own) > 1 || len(own) == 1 && workload.AllowedDisruptions(own[0], matched[own[0]]) == 0
		o.stuck = t.DrainMove() == workload.Remove || r.refused(t) != nil || slices.ContainsFunc(r.volumes, (*volume).isLocal) || o.toNode
		return o
	}
}

// pins returns the kinds of rule by which the pod keeps a node running.
func (o *occupant) pins() (pins []Pin) {
	if o.doNotDisrupt {
		pins = append(pins, DoNotDisrupt)
	}
	if o.tight {
		pins = append(pins, TightPDB)
	}
	if o.wishes != nil && o.wishes.perNode > 0 && o.wishes.perNode < o.perNode && len(o.tenant.Pods) > o.wishes.perNode {
		pins = append(pins, SoftAntiAffinity)
	}
	return pins
}

// Usage is what runs on one pool.
type Usage struct {
	Nodes int
	// Types and Zones are those of its nodes, sorted.
	Types, Zones []string
	Lodgers      []Lodger
}

// Lodger is a workload with pods on a pool.
type Lodger struct {
	*workload.Workload
	// Held is DoNotDisrupt or TightPDB, if that keeps Karpenter off some pod's node.
	Held     Pin
	OnDemand bool
}

// Usage returns what runs on each pool that has nodes.
func (e *Estate) Usage() map[string]Usage {
	managed := filter(e.nodes, func(n *node) bool { return n.pool != "" })
	return lo.MapValues(lo.GroupBy(managed, func(n *node) string { return n.pool }), func(nodes []*node, _ string) Usage {
		types, zones, lodgers := map[string]bool{}, map[string]bool{}, map[*tenant]Lodger{}
		for _, n := range nodes {
			types[n.typeName], zones[n.zone] = true, true
			for _, o := range n.pods {
				held := lo.FirstOrEmpty(lo.Without(o.pins(), SoftAntiAffinity))
				lodgers[o.tenant] = Lodger{o.tenant.Workload, cmp.Or(lodgers[o.tenant].Held, held), lodgers[o.tenant].OnDemand || !n.spot}
			}
		}
		return Usage{
			Nodes: len(nodes), Types: slices.Sorted(maps.Keys(types)), Zones: slices.Sorted(maps.Keys(zones)),
			Lodgers: slices.SortedFunc(maps.Values(lodgers), func(a, b Lodger) int { return cmp.Compare(a.Ref.String(), b.Ref.String()) }),
		}
	})
}

// Price returns the hourly price of a type, if one is known that can be set beside the others.
func (e *Estate) Price(instanceType string, spot bool) (float64, bool) {
	return e.cluster.prices.comparable(instanceType, spot)
}

// PriceSource says where the prices that have been used so far come from.
func (e *Estate) PriceSource() string { return e.cluster.prices.source(e.cluster.Region) }
