package step

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/samber/lo"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/journal"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

// plannedLaunch returns the lasting forms of a pool and of its class. They are empty for a pool of the user's.
func plannedLaunch(p *plan.Plan, name string) (pool, class plan.Object) {
	all := p.ObjectsAfter(plan.Finalize)
	pool, found := lo.Find(all, func(object plan.Object) bool { return object.NodePool != nil && object.NodePool.Name == name })
	if found {
		class, _ = lo.Find(all, func(object plan.Object) bool {
			return object.NodeClass != nil && object.NodeClass.Name == pool.NodePool.Spec.Template.Spec.NodeClassRef.Name
		})
	}
	return pool, class
}

// fingerprint covers what decides which nodes a pool launches, and is the same for all its forms.
func fingerprint(pool, class plan.Object) string {
	var launch []any
	if pool.NodePool != nil {
		launch = append(launch, withoutMigrationTaint(pool.NodePool).Spec.Template)
	}
	if class.NodeClass != nil {
		launch = append(launch, class.NodeClass.Spec)
	}
	text, _ := json.Marshal(launch) // Both were decoded from JSON.
	return fmt.Sprintf("%x", sha256.Sum256(text))[:16]
}

func poolSubject(name string) string { return "NodePool/" + name }

// proved reports whether the pool has launched a good node in the form that the plan gives it.
func (w *World) proved(name string) bool {
	pool, class := plannedLaunch(w.plan, name)
	if record, found := w.journal.Get(proofRecord, poolSubject(name)); found {
		var proof string
		return record.Decode(&proof) == nil && proof == fingerprint(pool, class)
	}
	// Saved files and journals of the first format have no proofs. There, what a finished coexist applied was probed.
	probed := slices.ContainsFunc(w.plan.Groups, func(group plan.Group) bool {
		return slices.Contains(group.Pools, name) && w.round.Passed(group.Name, plan.Coexist)
	})
	return probed && pool.NodePool != nil && fingerprint(w.lastApplied(pool), w.lastApplied(class)) == fingerprint(pool, class)
}

func (w *World) lastApplied(object plan.Object) (last plan.Object) {
	if live := w.stored[object.String()]; live != nil {
		last, _ = plan.LastApplied(live)
	}
	return last
}

func recordProofs(ctx context.Context, r *run.Run, pools []string) error {
	records := make([]journal.Record, len(pools))
	for i, name := range pools {
		var err error
		if records[i], err = journal.NewRecord(proofRecord, poolSubject(name), plan.Coexist, fingerprint(plannedLaunch(r.Plan, name))); err != nil {
			return err
		}
	}
	return r.Journal.Put(ctx, records...)
}
