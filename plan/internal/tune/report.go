package tune

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/samber/lo"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/plan/config"
	"github.com/karpentermigrate/karpenter-migrate/plan/forecast"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/fit"
	"github.com/karpentermigrate/karpenter-migrate/plan/savings"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// worthwhile is the share of the cost that a lever has to save to be recommended. Less is within the error of the play.
const worthwhile = 0.005

// overdueShare is how much of a pool's cost consolidation has to save before it is odd that Karpenter has not.
const overdueShare = 0.1

var pinFixes = map[fit.Pin]string{
	fit.DoNotDisrupt:     "Give those that can restart a PDB instead, and the rest a pool of their own.",
	fit.TightPDB:         "Let each PDB allow one eviction, and give no pod two.",
	fit.SoftAntiAffinity: "Ask for a spread with a maxSkew of 2 or more, or run Karpenter with PREFERENCE_POLICY=Ignore.",
}

// Report tries each lever. With levers named, it also says where those lead.
func (s *Study) Report(chosen []string) *savings.Report {
	r := &savings.Report{Cluster: s.Groups.Cluster.Name, Pins: []savings.Pin{}, Notes: []string{}}
	if k := s.Snapshot.Kubernetes; len(k.Nodes) == 0 || len(k.Pods) == 0 {
		return s.unknownReport(r)
	}
	r.Today = s.estate.Today
	if s.moving {
		r.Moved = new(s.start().Fleet)
	}
	if lo.FromPtr(s.estate.Headroom.Nodes) > 0 {
		r.Headroom = &s.estate.Headroom
	}
	recommended := s.recommend()
	for _, name := range savings.Names() {
		r.Levers = append(r.Levers, s.describe(name, recommended))
	}
	if r.Recommended = s.choice(recommended); len(chosen) > 0 {
		r.Chosen = new(s.choice(chosen))
	}
	r.Pins, r.Notes, r.PriceSource = s.pins(s.try(recommended...)), s.notes(chosen, recommended), s.estate.PriceSource()
	return r
}

func (s *Study) unknownReport(r *savings.Report) *savings.Report {
	const why = "The input lacks the nodes or the pods. Add the output of `kubectl get nodes,pods -A -o json`, or run optimize with --cluster."
	if len(s.Snapshot.Kubernetes.Nodes) > 0 {
		r.Today, r.PriceSource = s.estate.Today, s.estate.PriceSource()
	}
	for _, name := range savings.Names() {
		r.Levers = append(r.Levers, savings.Lever{Name: name, Summary: levers[name].summary, Risk: levers[name].risk, Pools: []string{}, HeldBack: []savings.Hold{}})
	}
	r.Recommended, r.Notes = savings.Choice{Levers: []string{}, Steps: []savings.Step{}, Pools: []savings.Pool{}}, []string{why}
	return r
}

// start is the cost before any lever.
func (s *Study) start() fit.Outcome {
	if s.trials[""] == nil {
		untouched := &draft{Study: s}
		s.trials[""] = &trial{draft: untouched, Outcome: s.estate.Settle(untouched.scenario())}
	}
	return s.trials[""].Outcome
}

func (s *Study) outcome(names []string) fit.Outcome {
	if len(names) == 0 {
		return s.start()
	}
	return s.try(names...).Outcome
}

// recommend returns the cheapest set of levers in which each is worth its while. Some save only together.
func (s *Study) recommend() []string {
	sets := [][]string{{savings.Consolidate}}
	for _, name := range savings.Names()[1:] {
		if !levers[name].onRequest {
			sets = append(sets, lo.Map(sets, func(set []string, _ int) []string { return append(slices.Clone(set), name) })...)
		}
	}
	score := func(set []string) float64 {
		return *s.outcome(set).HourlyUSD + float64(len(set))*worthwhile**s.start().HourlyUSD
	}
	return slices.MinFunc(append([][]string{{}}, sets...), func(a, b []string) int { return cmp.Compare(score(a), score(b)) })
}

func monthly(from, to forecast.Fleet) *float64 {
	return new(math.Round((*from.HourlyUSD-*to.HourlyUSD)*savings.HoursPerMonth*100) / 100)
}

func restarts(o fit.Outcome) *int { return new(lo.Sum(lo.Values(o.Restarted))) }

func (s *Study) describe(name string, recommended []string) savings.Lever {
	alone := s.try(name)
	e := alone.effects[name]
	l := savings.Lever{
		Name: name, Summary: levers[name].summary, Risk: levers[name].risk, Recommended: slices.Contains(recommended, name),
		Pools: append([]string{}, e.pools...), Workloads: e.workloads, HeldBack: append([]savings.Hold{}, lo.Uniq(e.heldBack)...), Idle: e.idle,
	}
	if e.unknown {
		return l
	}
	base, before := []string{savings.Consolidate}, lo.Union(recommended, []string{savings.Consolidate})
	if name == savings.Consolidate {
		base, before = nil, nil
	} else if l.Recommended {
		before = recommended[:slices.Index(recommended, name)]
	}
	l.AloneMonthlyUSD = monthly(s.outcome(base).Fleet, alone.Fleet)
	l.CombinedMonthlyUSD = monthly(s.outcome(before).Fleet, s.try(append(slices.Clone(before), name)...).Fleet)
	if l.Restarts = new(0); len(e.pools) > 0 {
		l.Restarts = restarts(alone.Outcome)
	}
	return l
}

// inOrder returns the levers in the order in which they are pulled, with the one that they all include.
func inOrder(names []string) []string {
	return lo.Filter(savings.Names(), func(name string, _ int) bool {
		return slices.Contains(names, name) || name == savings.Consolidate && len(names) > 0
	})
}

func (s *Study) choice(names []string) savings.Choice {
	names = inOrder(names)
	end := s.outcome(names)
	c := savings.Choice{
		Fleet: end.Fleet, Levers: names, MonthlySavingUSD: monthly(s.estate.Today, end.Fleet), Restarts: restarts(end),
		Steps: []savings.Step{}, Pools: s.poolsAt(end),
	}
	if len(names) > 0 {
		c.DeferredMonthlyUSD = max(*monthly(s.try(names...).unlessWorkEnds().Fleet, end.Fleet), 0)
	}
	for i, name := range names {
		c.Steps = append(c.Steps, savings.Step{Lever: name, Fleet: s.outcome(names[:i+1]).Fleet})
	}
	return c
}

func (s *Study) poolsAt(end fit.Outcome) []savings.Pool {
	none := forecast.Fleet{Nodes: new(0), HourlyUSD: new(0.0)}
	return lo.Map(slices.Sorted(slices.Values(lo.UniqKeys(s.start().Pools, end.Pools))), func(name string, _ int) savings.Pool {
		return savings.Pool{Name: name, Before: lo.ValueOr(s.start().Pools, name, none), After: lo.ValueOr(end.Pools, name, none), Types: end.Types[name]}
	})
}

func (s *Study) pins(t *trial) []savings.Pin {
	pins := []savings.Pin{}
	for _, kind := range slices.Sorted(maps.Keys(t.Pinned)) {
		if len(t.Pinned[kind]) == 0 {
			continue
		}
		scenario := t.scenario()
		scenario.Lifted = kind
		pin := savings.Pin{Kind: string(kind), Fix: pinFixes[kind], MonthlyUSD: max(*monthly(t.Fleet, s.estate.Settle(scenario).Fleet), 0)}
		for ref, fleet := range t.Pinned[kind] {
			pin.Workloads = append(pin.Workloads, savings.Pinner{Subject: ref.String(), Fleet: fleet})
		}
		slices.SortFunc(pin.Workloads, func(a, b savings.Pinner) int {
			return cmp.Or(cmp.Compare(*b.HourlyUSD, *a.HourlyUSD), cmp.Compare(a.Subject, b.Subject))
		})
		pins = append(pins, pin)
	}
	return pins
}

func (s *Study) notes(chosen, recommended []string) []string {
	notes := []string{}
	note := func(applies bool, format string, args ...any) {
		if applies {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	undescribed := lo.Uniq(lo.FlatMap(s.pools, func(p *pool, _ int) []string {
		return lo.Filter(p.Types, func(name string, _ int) bool { return s.labelsOf(p, name) == nil })
	}))
	hasSpot := slices.Contains(chosen, savings.Spot) || slices.ContainsFunc(s.pools, func(p *pool) bool {
		return slices.ContainsFunc(p.Lodgers, func(l fit.Lodger) bool { return !l.OnDemand })
	})
	note(len(s.estate.Stranded) > 0, "These groups count as they are today, since it is unknown what their pods would take: %s. `plan` says why.", wording.List(s.estate.Stranded))
	note(len(undescribed) > 0, "The input does not describe %s. Add the output of `aws ec2 describe-instance-types`, or run optimize with --cluster.", wording.List(undescribed))
	note(len(s.estate.Unpriced) > 0, "Nodes of these types have no known price, and count for nothing: %s. A scan that may call pricing:GetProducts reads it.", wording.List(s.estate.Unpriced))
	start, end := s.start(), s.outcome(lo.CoalesceSliceOrEmpty(chosen, recommended))
	poolsThat := func(keep func(*pool) bool) []string {
		return lo.FilterMap(s.tunable(), func(p *pool, _ int) (string, bool) { return p.name, keep(p) })
	}
	toSpot := poolsThat(func(p *pool) bool { return end.Spot[p.name] > 0 && end.OnDemand(p.name) < start.OnDemand(p.name) })
	overdue := poolsThat(func(p *pool) bool {
		return !p.planned && fit.Consolidates(p.before) && p.before.Spec.Disruption.ConsolidationPolicy != karpv1.ConsolidationPolicyBalanced &&
			lo.FromPtr(s.try().Pools[p.name].HourlyUSD) < (1-overdueShare)*lo.FromPtr(start.Pools[p.name].HourlyUSD)
	})
	overpriced := poolsThat(func(p *pool) bool {
		return start.Spot[p.name] > 0 && slices.ContainsFunc(p.Types, func(name string) bool { _, priced := s.estate.Price(name, true); return !priced })
	})
	note(len(overpriced) > 0, "The input has no spot prices for these pools, so their nodes and their saving count at on-demand prices, which is too high: %s. "+
		"Run optimize with --cluster, or on a scan that may call ec2:DescribeSpotPriceHistory.", wording.List(overpriced))
	note(len(toSpot) > 0, "Part of the saving is pods that go from on-demand to spot nodes, which these pools allow already: %s. "+
		"A pod that must not needs a selector on karpenter.sh/capacity-type.", wording.List(toSpot))
	note(len(overdue) > 0, "These pools consolidate already, and Karpenter has not taken the saving: %s. Pods that come and go within consolidateAfter, "+
		"a budget, or a rule between workloads may stop it; `kubectl get events -A --field-selector reason=Unconsolidatable` says.", wording.List(overdue))
	note(hasSpot && !s.spotToSpot(), "Spot-to-spot consolidation is off, so Karpenter removes spot nodes but never replaces one with a cheaper one. "+
		"Its chart turns it on with settings.featureGates.spotToSpotConsolidation.")
	note(slices.Contains(chosen, savings.Spot) && s.ControllerSettings["INTERRUPTION_QUEUE"] == "",
		"The input shows no interruption queue for Karpenter. Without one, a spot node's pods get no warning; set the chart's settings.interruptionQueue.")
	note(len(s.Config.Optimize.Committed) == 0, "Prices are list prices. If a Savings Plan or a reservation pays for a family, name it in the config's optimize.committed.")
	for _, pattern := range s.Config.Optimize.ARM64 {
		only := config.Optimize{ARM64: []string{pattern}}
		note(!slices.ContainsFunc(s.Workloads.All, func(w *workload.Workload) bool { return only.BuiltForARM(w.Ref.String()) }),
			"In the config, optimize.arm64 has %q, which matches no workload.", pattern)
	}
	return notes
}
