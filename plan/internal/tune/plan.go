package tune

import (
	"fmt"
	"maps"
	"slices"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/nodepool"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/forecast"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/fit"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/review"
	"github.com/karpentermigrate/karpenter-migrate/plan/planfile"
	"github.com/karpentermigrate/karpenter-migrate/plan/savings"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// Plan returns the plan that pulls the report's chosen levers, or else its recommended ones. It is nil if they change no pool.
func (s *Study) Plan(r *savings.Report) (*planfile.Plan, error) {
	choice := lo.FromPtrOr(r.Chosen, r.Recommended)
	if len(choice.Levers) == 0 {
		return nil, nil
	}
	t := s.try(choice.Levers...)
	if len(t.forms) == 0 {
		return nil, nil
	}
	migration, tuning := s.Decision.Plan(), &planfile.Tuning{Levers: choice.Levers, Committed: s.Config.Optimize.Committed, Diversions: t.diversions}
	validator, existing := nodepool.NewValidator(s.Snapshot.Kubernetes.CRDs), lo.KeyBy(s.pools, func(p *pool) string { return p.name })
	var wide, calm []planfile.Object
	for _, name := range slices.Sorted(maps.Keys(t.forms)) {
		p := lo.ValueOr(existing, name, t.sources[name])
		tuned := planfile.TunedPool{Name: name, Owner: p.owner.String()}
		if p.name == name {
			tuned.Before = &planfile.Object{NodePool: p.before}
		}
		tuning.Pools = append(tuning.Pools, tuned)
		forms := []*karpv1.NodePool{s.tuning(t.forms[name]), s.calm(t.forms[name])}
		for i, form := range forms {
			metav1.SetMetaDataAnnotation(&form.ObjectMeta, planfile.TunedAnnotation, []string{planfile.Tune, planfile.Calm}[i])
			if err := validator.Validate(form); err != nil {
				return nil, fmt.Errorf("the NodePool %s would not be valid: %w", name, err)
			}
		}
		wide, calm = append(wide, planfile.Object{NodePool: forms[0]}), append(calm, planfile.Object{NodePool: forms[1]})
	}
	p := &planfile.Plan{
		Cluster: migration.Cluster, Settings: migration.Settings, Karpenter: migration.Karpenter, Tuning: tuning,
		Groups: []planfile.Group{}, Workloads: t.workloads(), Phases: phases(wide, calm, choice), Forecast: s.forecast(r, t.Outcome),
	}
	p.Settings.Only, p.Settings.Pace.BatchNodes = nil, s.batchNodes()
	found := review.Waive(t.findings(), s.Config.Waive)
	// The config's other waivers are the migration's.
	p.Findings = finding.Merge(slices.DeleteFunc(found, func(f finding.Finding) bool { return f.Code == "waiver-unused" }))
	return p, p.Seal()
}

func phases(wide, calm []planfile.Object, choice savings.Choice) []planfile.Phase {
	const undo = "Gives the pools their earlier settings."
	pools := wording.Count(len(wide), "NodePool")
	return []planfile.Phase{{
		Name: planfile.Tune, Summary: "Nodes are replaced with fewer and cheaper ones.", Gate: "No further replacement is worth its restarts.", Undo: undo,
		Steps: []planfile.Step{
			{Kind: planfile.TunePools, Objects: wide, Undo: undo,
				Summary: fmt.Sprintf("Change %s (%s), and let Karpenter remove only empty nodes meanwhile.", pools, wording.List(choice.Levers))},
			{Kind: planfile.ReplaceNodes, Pools: lo.Map(wide, func(o planfile.Object, _ int) string { return o.NodePool.Name }),
				Summary: "Drain nodes into spare room and onto cheaper ones, a batch at a time.", Undo: "Uncordons the nodes that are left."},
		},
	}, {
		Name: planfile.Calm, Summary: "The pools get the calm settings that they keep.", Gate: "The pools have those settings.", Undo: undo,
		Steps: []planfile.Step{{Kind: planfile.TunePools, Objects: calm, Undo: undo, Summary: fmt.Sprintf("Turn consolidation on in %s, with the lasting limits.", pools)}},
	}}
}

func (t *trial) workloads() []planfile.Workload {
	planned := []planfile.Workload{}
	for _, w := range t.Workloads.All {
		if t.Restarted[w.Ref] > 0 {
			planned = append(planned, planfile.Workload{Ref: w.Ref, Replicas: w.Replicas, Move: w.DrainMove(), RestartsIn: []string{planfile.Tune}, Owner: w.Owner().String()})
		}
	}
	return planned
}

// forecast has a row for each pool. Its today is the cost when the plan starts.
func (s *Study) forecast(r *savings.Report, end fit.Outcome) *forecast.Forecast {
	start := s.start().Fleet
	f := &forecast.Forecast{
		PriceSource: r.PriceSource, Notes: r.Notes, Outlook: forecast.Outlook{Today: start, LikeForLike: start, Consolidated: end.Fleet},
		Phases: []forecast.Phase{{Name: planfile.Tune, Restarts: restarts(end)}, {Name: planfile.Calm, Restarts: new(0)}},
	}
	for _, price := range s.Snapshot.Prices {
		f.Prices = append(f.Prices, forecast.Price(price))
	}
	for _, p := range s.poolsAt(end) {
		f.Groups = append(f.Groups, forecast.Group{Name: p.Name, Outlook: forecast.Outlook{Today: p.Before, LikeForLike: p.Before, Consolidated: p.After}})
	}
	return f
}

func (t *trial) findings() (found []finding.Finding) {
	exposed := map[workload.Ref]bool{}
	for _, p := range t.tunable() {
		if p.planned {
			found = append(found, finding.New("tuning-before-migration", p.subject(), "The migration has yet to take this pool through finalize."))
		}
		if p.owner.Tool != "" {
			found = append(found, finding.New("tuning-pool-owned", p.subject(), "It belongs to %s, which would undo a change that it did not make.", p.owner).WithDetail("%s", p.owner))
		}
		for _, l := range p.Lodgers {
			if harm := harmOfEviction(l); harm != "" && !exposed[l.Ref] && !fit.Consolidates(p.before) {
				exposed[l.Ref] = true
				found = append(found, finding.New("tuning-evicts-unprotected", l.Ref.String(), "Karpenter may evict it once pool %s consolidates, and %s.", p.name, harm).WithDetail("%s", harm))
			}
		}
	}
	for _, d := range t.diversions {
		patch := d.Patch()
		found = append(found, finding.New("tuning-needs-commit", d.Workload.String(), "It runs on the new pools only once its pod template has %s.", patch).WithDetail("%s", patch))
	}
	return append(found, t.strays()...)
}

// harmOfEviction leaves out the pods whose work would be lost: those hold the whole pool back.
func harmOfEviction(l fit.Lodger) string {
	switch move := l.DrainMove(); {
	case l.Held != "", move == workload.Wait, move == workload.Remove, move == workload.Stay:
		return ""
	case move != workload.Evict:
		return "its one replica would be down until it has started again"
	case len(l.PDBs) == 0:
		return "no PDB keeps its replicas from going at once"
	}
	return ""
}

// strays finds the workloads that a new pool's taint does not keep off.
func (t *trial) strays() (found []finding.Finding) {
	for _, name := range slices.Sorted(maps.Keys(t.sources)) {
		for _, w := range t.Workloads.All {
			sent := slices.ContainsFunc(t.diversions, func(d planfile.Diversion) bool { return d.Workload == w.Ref })
			if !sent && !w.PerNode() && workload.PoolAdmits(t.forms[name], &w.Template.Spec) {
				found = append(found, finding.New("tuning-pool-open-to-others", w.Ref.String(), "It tolerates the taint of the new pool %s, and could land there.", name).WithDetail("pool %s", name))
			}
		}
	}
	return found
}
