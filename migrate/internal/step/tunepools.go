package step

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/equality"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/journal"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/objects"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/progress"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/planfile"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// poolsEvery spaces the lists of NodePools, which are not watched.
const poolsEvery = 3 * time.Second

// tunedRecord holds a tuned, so that a rollback needs nothing of the plan.
const tunedRecord = "tuned"

// tuned is a pool that a tuning changes or creates. It is stored, so its fields may only be added to.
type tuned struct {
	planfile.TunedPool
	Tune plan.Object `json:"tune"`
	Calm plan.Object `json:"calm"`
}

func tunedPools(p *plan.Plan) []tuned {
	formsAfter := func(phase string) map[string]plan.Object { return lo.KeyBy(p.ObjectsAfter(phase), plan.Object.String) }
	tune, calm := formsAfter(planfile.Tune), formsAfter(planfile.Calm)
	return lo.Map(p.Tuning.Pools, func(pool planfile.TunedPool, _ int) tuned {
		return tuned{pool, tune[poolSubject(pool.Name)], calm[poolSubject(pool.Name)]}
	})
}

func (t tuned) forms() objects.Forms {
	return lo.Compact([]*karpv1.NodePool{lo.FromPtr(t.Before).NodePool, t.Tune.NodePool, t.Calm.NodePool})
}

// owner names the tool that alone may write the pool, which may be nil. It may have changed hands since planning.
func (t tuned) owner(live *karpv1.NodePool) string {
	switch {
	case live == nil:
		return t.Owner
	case planfile.IsHandedOver(live):
		return objects.OwnerOf(live)
	}
	return cmp.Or(workload.OwnerOf(live).String(), t.Owner)
}

// reshaping returns what gives a pool the form. Once the round is over, a setting that someone has edited stays.
func (t tuned) reshaping(round *progress.Round, form *karpv1.NodePool) func(*karpv1.NodePool) *karpv1.NodePool {
	return func(pool *karpv1.NodePool) *karpv1.NodePool {
		return t.forms().Give(pool, form, lo.Ternary(round.Over(), t.forms().Edited(pool), nil)...)
	}
}

// formsIn calls visit with each pool of the step, and its form there.
func formsIn(p *plan.Plan, step plan.Step, visit func(tuned, *karpv1.NodePool) error) error {
	forms := lo.KeyBy(step.Objects, plan.Object.String)
	for _, t := range tunedPools(p) {
		if form := forms[poolSubject(t.Name)].NodePool; form != nil {
			if err := visit(t, form); err != nil {
				return err
			}
		}
	}
	return nil
}

var tunePools = Kind{
	Left: func(w *World, phase string, step plan.Step) (plan.Step, bool) {
		step.Objects = lo.Reject(step.Objects, func(o plan.Object, _ int) bool { return w.round.Over() && w.pools[o.NodePool.Name] == nil })
		return step, phase == planfile.Calm || !w.round.Began(planfile.Calm) && !w.savedAfterCalm()
	},
	Diff: diffTunedPools, Do: doTunePools, Lapse: CatchesUp,
}

// savedAfterCalm tells from the pools what saved files have no journal for.
func (w *World) savedAfterCalm() bool {
	return w.saved && lo.EveryBy(tunedPools(w.plan), func(t tuned) bool {
		return w.pools[t.Name] != nil && t.forms().Has(w.pools[t.Name], t.Calm.NodePool)
	})
}

func diffTunedPools(ctx context.Context, w *World, step plan.Step) (changes []plan.Change, err error) {
	err = formsIn(w.plan, step, func(t tuned, form *karpv1.NodePool) error {
		live, notes := w.pools[t.Name], []string{}
		before, imagined := w.tunedPools[t.Name]
		switch {
		case imagined:
		case t.Before != nil && awaitsMigration(live):
			before, imagined, notes = t.Before.NodePool, true, append(notes, "once the migration has taken it through finalize")
		case live != nil:
			before = live
		}
		after, try := form, func() error {
			_, err := objects.Try(ctx, w.live, plan.Object{NodePool: form})
			return cluster.Gone(err)
		}
		if before != nil {
			reshape := t.reshaping(w.round, form)
			after, try = reshape(before), func() error { return objects.TryReshape(ctx, w.live, t.Name, reshape) }
		}
		if w.tunedPools[t.Name] = after; before != nil && equality.Semantic.DeepEqual(before.Spec, after.Spec) {
			return nil
		}
		if owner := t.owner(live); owner != "" {
			notes = append(notes, "yours to commit, since "+owner+" has it")
		} else if w.live != nil && !imagined {
			if err := try(); err != nil {
				return fmt.Errorf("the API server would refuse %s: %w", poolSubject(t.Name), err)
			}
		}
		change, err := poolChange(before, after, notes)
		changes = append(changes, change)
		return err
	})
	return changes, err
}

// poolChange describes a change to a pool, or its creation.
func poolChange(before, after *karpv1.NodePool, notes []string) (plan.Change, error) {
	from, err := plan.Object{NodePool: cmp.Or(before, after)}.Manifest()
	if err != nil {
		return plan.Change{}, err
	}
	to, err := plan.Object{NodePool: after}.Manifest()
	if err != nil {
		return plan.Change{}, err
	}
	change, err := update(poolSubject(after.Name), readable(from), readable(to))
	if change.Note = strings.Join(notes, "; "); before == nil {
		change.Verb, change.Before = "create", ""
	}
	return change, err
}

func awaitsMigration(live *karpv1.NodePool) bool {
	return live == nil || cluster.IsOurs(live) && plan.PhaseOf(live) != plan.Finalize
}

// StaleTuning returns why the plan's pools are not those that it was made for.
func StaleTuning(ctx context.Context, r *run.Run) (stale []run.Obstacle, err error) {
	if r.Round.Over() || r.Round.Earlier() {
		return nil, nil
	}
	pools, err := objects.Pools(ctx, r.Cluster)
	if err != nil {
		return nil, err
	}
	again := lo.Ternary(r.Round.Begun(), "roll the tuning back, and run optimize again", "run optimize again")
	for _, t := range tunedPools(r.Plan) {
		live, subject := pools[t.Name], poolSubject(t.Name)
		add := func(fix, what string) { stale = append(stale, run.Obstacle{What: what, Fix: fix}) }
		switch {
		case t.Before == nil && live == nil:
		case live == nil:
			add("if the migration makes it, apply that through finalize first; if not, "+again, subject+" does not exist")
		case live.DeletionTimestamp != nil:
			add(again, subject+" is being deleted")
		case t.Before == nil && !r.Round.Begun() && !t.forms().Has(live, t.Tune.NodePool) && !t.forms().Has(live, t.Calm.NodePool):
			add(again, "stale plan: "+subject+" has been created since")
		case t.Before != nil && awaitsMigration(live) && !t.forms().Has(live, t.Tune.NodePool) && !t.forms().Has(live, t.Calm.NodePool):
			add("apply the migration through finalize first", subject+" has not passed finalize")
		case len(t.forms().Edited(live)) > 0:
			add("take that edit back, or "+again, fmt.Sprintf("stale plan: someone has changed the %s of %s", wording.List(t.forms().Edited(live)), subject))
		}
	}
	return stale, nil
}

func doTunePools(ctx context.Context, r *run.Run, step plan.Step) error {
	pools, err := objects.Pools(ctx, r.Cluster)
	if err == nil {
		err = recordTuning(ctx, r)
	}
	if err != nil {
		return err
	}
	var owed []commit
	err = formsIn(r.Plan, step, func(t tuned, form *karpv1.NodePool) (err error) {
		reshape, changed := t.reshaping(r.Round, form), false
		if owner := t.owner(pools[t.Name]); owner != "" {
			owed = append(owed, commit{t.Name, owner, form, reshape, "`karpenter-migrate manifests PLAN --phase " + r.Phase + "` prints"})
			return nil
		}
		if pools[t.Name] == nil && t.Before == nil {
			// The form that it remembers is the one that it keeps. Nothing runs there yet.
			if _, err := objects.Apply(ctx, r.Cluster, t.Calm); err != nil {
				return err
			}
		}
		changed, err = objects.Reshape(ctx, r.Cluster, t.Name, reshape)
		if changed {
			r.Say("applied %s", poolSubject(t.Name))
		}
		if live := pools[t.Name]; changed && r.Phase == planfile.Calm && !cluster.IsOurs(cmp.Or(live, form)) {
			r.Warn("no plan made %s; if it has a source, such as Terraform, put there the form that `manifests` prints", poolSubject(t.Name))
		}
		return err
	})
	if err != nil {
		return err
	}
	err = awaitOwners(ctx, r, owed, func() error { return nil })
	if err == nil {
		err = awaitReady(ctx, r, step.Objects)
	}
	if err == nil && r.Phase == planfile.Tune {
		err = askForDiversions(ctx, r)
	}
	return err
}

func recordTuning(ctx context.Context, r *run.Run) error {
	var records []journal.Record
	for _, t := range tunedPools(r.Plan) {
		record, err := journal.NewRecord(r.Journal.PerRound(tunedRecord), poolSubject(t.Name), planfile.Tune, t)
		if err != nil {
			return err
		}
		if records = append(records, record); t.Before == nil {
			records = append(records, journal.Record{Kind: journal.ObjectRecord, Subject: record.Subject, Phase: planfile.Tune})
		}
	}
	return r.Journal.Add(ctx, records...)
}

// commit is a change to a pool that its owner has to make.
type commit struct {
	pool, owner string
	// form is what to create if the pool is absent. It is nil if there is no need to.
	form    *karpv1.NodePool
	reshape func(*karpv1.NodePool) *karpv1.NodePool
	// printed says what prints the whole pool, if anything does.
	printed string
}

// awaitOwners asks for the commits, and waits until they have arrived. It calls meanwhile before each look.
func awaitOwners(ctx context.Context, r *run.Run, commits []commit, meanwhile func() error) error {
	if len(commits) == 0 {
		return nil
	}
	var obstacles []run.Obstacle
	var listed time.Time
	return r.Await(ctx, "the owners of the pools", func(*cluster.View) ([]run.Obstacle, error) {
		if time.Since(listed) < poolsEvery {
			return obstacles, nil
		}
		obstacles, listed = nil, time.Now()
		if err := meanwhile(); err != nil {
			return nil, err
		}
		pools, err := objects.Pools(ctx, r.Cluster)
		if err != nil {
			return nil, err
		}
		for _, c := range commits {
			live, subject := pools[c.pool], poolSubject(c.pool)
			if live == nil {
				if c.form != nil {
					obstacles = append(obstacles, r.Ask(subject, c.owner, subject+", which "+c.printed)...)
				}
				continue
			}
			if wanted := c.reshape(live); !equality.Semantic.DeepEqual(live.Spec, wanted.Spec) {
				patch, err := objects.TuningPatch(live, wanted)
				if err != nil {
					return nil, err
				}
				whole := lo.Ternary(c.printed == "", "", subject+" as "+c.printed+" it, or ")
				obstacles = append(obstacles, r.Ask(subject, c.owner, fmt.Sprintf("%sthis merge patch to %s: %s", whole, subject, patch))...)
			}
		}
		return obstacles, nil
	})
}

// Uncommitted returns the tuning's diversions that their workloads have yet to get.
func Uncommitted(p *plan.Plan, view *cluster.View) []planfile.Diversion {
	return lo.Filter(p.Tuning.Diversions, func(d planfile.Diversion, _ int) bool {
		w := view.Workloads.Get(d.Workload)
		return w != nil && !d.In(&w.Template.Spec)
	})
}

// askForDiversions names what the user has yet to commit. Nothing waits for that: the pools are no worse without it.
func askForDiversions(ctx context.Context, r *run.Run) error {
	view, err := r.Cluster.View(ctx)
	if err != nil {
		return err
	}
	for _, d := range Uncommitted(r.Plan, view) {
		r.Report(run.Event{Level: run.Request, Message: fmt.Sprintf(
			"The new pools exist. In the source of %s, add to its pod template %s. This run does not wait for that.", d.Workload, d.Patch())})
	}
	return nil
}
