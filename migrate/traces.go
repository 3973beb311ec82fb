package migrate

import (
	"context"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/rollout"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

// trace is something that a killed run or the first release has left, which no journal records.
type trace struct {
	plan.Change
	remove func(context.Context) error
}

func (m *Migration) traces(ctx context.Context) ([]trace, error) {
	c := m.run.Cluster
	view, err := c.View(ctx)
	if err != nil {
		return nil, err
	}
	var found []trace
	add := func(subject, note string, remove func(context.Context) error) {
		found = append(found, trace{plan.Change{Phase: m.run.Phase, Verb: "update", Subject: subject, Note: note}, remove})
	}
	for _, node := range view.NodesWhere(cluster.IsDiscouraged) {
		add("Node/"+node.Name, "removes the PreferNoSchedule taint of a shift or a rollback", func(ctx context.Context) error { return c.Discourage(ctx, nil) })
	}
	for _, w := range view.Workloads.All {
		if w.Object != nil && w.Ref.Namespace != plan.Namespace && cluster.ManagesFields(w.Object) {
			add(w.Ref.String(), "takes "+plan.ManagedBy+" out of its field managers", func(ctx context.Context) error {
				return c.ChangeWorkload(ctx, w.Ref, func(cluster.Object) {})
			})
		}
	}
	for _, set := range rollout.PinnedRevisions(view) {
		add("ReplicaSet/"+set.Namespace+"/"+set.Name, "removes the required affinity that `kubectl rollout undo` would bring back",
			func(ctx context.Context) error { return rollout.UnpinRevision(ctx, c, view, set) })
	}
	return found, nil
}

// removeTraces runs as a run begins and as it ends, and calls removed after each.
// One that a webhook will not let go is no reason to stop, least of all a rollback.
func (m *Migration) removeTraces(ctx context.Context, removed func()) error {
	found, err := m.traces(ctx)
	for _, t := range found {
		if err := t.remove(ctx); ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			m.run.WarnOnce("the next run will try again to make the change that %s: %v", t.Note, err)
		}
		removed()
	}
	return err
}

// tidyOnly is what is left to a command that has nothing else to do. The lock removes the traces.
func (m *Migration) tidyOnly(ctx context.Context) error {
	found, err := m.traces(ctx)
	if err != nil || len(found) == 0 {
		return err
	}
	proposal := Proposal{Phase: "tidy", Summary: "Remove what an earlier run left, and a later deploy could trip over. Nothing restarts."}
	for _, t := range found {
		proposal.Changes = append(proposal.Changes, t.Change)
	}
	if err := m.confirm(proposal); err != nil {
		return err
	}
	return m.acquire(ctx)
}
