package tune

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/plan/config"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/fit"
	"github.com/karpentermigrate/karpenter-migrate/plan/planfile"
	"github.com/karpentermigrate/karpenter-migrate/plan/savings"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// lever is one way to save.
type lever struct {
	summary, risk string
	// onRequest levers are never recommended.
	onRequest bool
	pull      func(*draft) effect
}

var levers = map[string]lever{
	savings.Consolidate: {
		summary: "Pack the pods onto fewer nodes", pull: (*draft).consolidate,
		risk: "Low: pods move as in a drain, with room ready first. Afterwards Karpenter evicts as it consolidates, and there is less spare room for a burst.",
	},
	savings.Sizes: {
		summary: "Allow other sizes of the same families", pull: (*draft).sizes,
		risk: "Low: small nodes have less network and disk bandwidth, and a large one takes more pods with it.",
	},
	savings.Families: {
		summary: "Allow cheaper or better-shaped families, none older", pull: (*draft).families,
		risk: "Medium: processors may be another maker's, and pods that use more than they request find less to spare.",
	},
	savings.Merge: {
		summary: "Make one pool of those that nothing tells apart", pull: (*draft).merge,
		risk: "Low: the pools share one limit and one budget, and new nodes carry the remaining pool's tags.",
	},
	savings.Spot: {
		summary: "Run replicated, stateless workloads on spot nodes", pull: (*draft).spot, onRequest: true,
		risk: "High: AWS takes a node back at two minutes' notice, whatever its pods' PDBs say.",
	},
	savings.ARM64: {
		summary: "Run the workloads that the config names on Graviton", pull: (*draft).arm64, onRequest: true,
		risk: "High: every image on those nodes, sidecars and DaemonSets included, must be built for arm64.",
	},
}

// effect is what pulling a lever did.
type effect struct {
	pools, workloads []string
	heldBack         []savings.Hold
	// idle says why it did nothing. unknown is set if that is for want of data.
	idle    string
	unknown bool
}

func (e *effect) hold(subject, format string, args ...any) {
	e.heldBack = append(e.heldBack, savings.Hold{Subject: subject, Reason: fmt.Sprintf(format, args...)})
}

// draft is the pools as some levers leave them.
type draft struct {
	*Study
	// forms holds the pools that change, and those that are new.
	forms map[string]*karpv1.NodePool
	// sources gives the pool that each new one is a copy of.
	sources    map[string]*pool
	diversions []planfile.Diversion
}

// trial is a draft, and where it leads.
type trial struct {
	*draft
	effects map[string]effect
	fit.Outcome
}

// try pulls consolidate and the named levers.
func (s *Study) try(names ...string) *trial {
	names = inOrder(append(slices.Clone(names), savings.Consolidate))
	key := strings.Join(names, " ")
	if t := s.trials[key]; t != nil {
		return t
	}
	t := &trial{draft: &draft{Study: s, forms: map[string]*karpv1.NodePool{}, sources: map[string]*pool{}}, effects: map[string]effect{}}
	for _, name := range names {
		t.effects[name] = levers[name].pull(t.draft)
	}
	if idle, found := lo.Find(names[1:], func(name string) bool { return len(t.effects[name].pools) == 0 }); found {
		t.Outcome = s.try(lo.Without(names, idle)...).Outcome
	} else {
		t.Outcome = s.estate.Settle(t.scenario())
		// Work that ends is waited for. It is the work after it that lands on the cheaper nodes.
		maps.DeleteFunc(t.Restarted, func(ref workload.Ref, _ int) bool { return s.waitsFor(s.Workloads.Get(ref)) })
	}
	s.trials[key] = t
	return t
}

// waitsFor reports whether apply lets the workload's pods run to their end.
func (s *Study) waitsFor(w *workload.Workload) bool {
	return w.DrainMove() == workload.Wait && !config.Allows(s.Config.Consent, config.InterruptJob, w.Ref.String())
}

// whyStays says why the config keeps a drain from moving the workload, or returns "".
func (s *Study) whyStays(w *workload.Workload) string {
	allows := func(harm config.Harm) bool { return config.Allows(s.Config.Consent, harm, w.Ref.String()) }
	switch move := w.DrainMove(); {
	case move == workload.Stay:
		return "the config says that it stays where it is"
	case (move == workload.Restart || move == workload.Evict && w.SoleDuty() != "") && !allows(config.Downtime):
		return fmt.Sprintf("it would be down while it moves; add a replica, or consent to %s in the config", config.Downtime)
	case slices.ContainsFunc(w.Pods, w.UpgradesOnEviction) && !allows(config.ApplyStagedUpdate):
		return fmt.Sprintf("it would come back upgraded; finish its staged update, or consent to %s in the config", config.ApplyStagedUpdate)
	}
	return ""
}

// unlessWorkEnds is where the trial leads if none of the pods that apply waits for comes to its end.
func (t *trial) unlessWorkEnds() fit.Outcome {
	scenario, waits := t.scenario(), false
	for _, p := range t.tunable() {
		for _, l := range p.Lodgers {
			if l.Held == "" && t.waitsFor(l.Workload) {
				scenario.Spared[l.Ref], waits = true, true
			}
		}
	}
	if !waits {
		return t.Outcome
	}
	return t.estate.Settle(scenario)
}

// batchNodes is how many nodes are replaced at a time. A share is one of the nodes that may be.
func (s *Study) batchNodes() int {
	return s.Config.Pace.BatchOf(lo.SumBy(s.tunable(), func(p *pool) int { return p.Nodes }))
}

func (d *draft) scenario() fit.Scenario {
	scenario := fit.Scenario{
		Tuned: map[string]bool{}, AtOnce: d.batchNodes(), Diversions: d.diversions, Spared: map[workload.Ref]bool{},
		Committed: d.Config.Optimize.Committed, SpotToSpot: d.spotToSpot(),
	}
	add := func(name string, like *pool) {
		form := like.before
		if d.forms[name] != nil {
			form, scenario.Tuned[name] = d.forms[name], true
		}
		scenario.Pools = append(scenario.Pools, fit.Pool{NodePool: form, Class: like.class, Zones: like.Zones})
	}
	for _, p := range d.pools {
		add(p.name, p)
		for _, l := range p.Lodgers {
			scenario.Spared[l.Ref] = d.whyStays(l.Workload) != ""
		}
	}
	for _, name := range slices.Sorted(maps.Keys(d.sources)) {
		add(name, d.sources[name])
	}
	return scenario
}

func (s *Study) tunable() []*pool {
	return lo.Filter(s.pools, func(p *pool, _ int) bool { return p.tunable() })
}

func (d *draft) consolidate() (e effect) {
	for _, name := range slices.Sorted(maps.Keys(d.apart)) {
		e.hold("NodePool/"+name, "%s", d.apart[name])
	}
	for _, p := range d.pools {
		if e.heldBack = append(e.heldBack, p.holds...); !p.tunable() {
			continue
		}
		d.forms[p.name], e.pools = p.before.DeepCopy(), append(e.pools, p.name)
		e.holdPinners(p)
		for _, l := range p.Lodgers {
			if why := d.whyStays(l.Workload); l.Held == "" && why != "" {
				e.hold(l.Ref.String(), "%s", why)
			}
		}
	}
	if len(e.pools) == 0 {
		e.idle = "No pool that may be changed has nodes."
	}
	return e
}

// holdPinners names the workloads that hold some of the pool's nodes.
func (e *effect) holdPinners(p *pool) {
	reasons := map[fit.Pin]string{fit.DoNotDisrupt: "do-not-disrupt keeps its nodes", fit.TightPDB: "its PDB allows no eviction"}
	for _, l := range p.Lodgers {
		switch {
		case l.Held != "":
			e.hold(l.Ref.String(), "%s", reasons[l.Held])
		case l.DrainMove() == workload.Remove:
			e.hold(l.Ref.String(), "nothing would replace it")
		}
	}
}
