package migrate_test

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/samber/lo"

	"github.com/karpentermigrate/karpenter-migrate/migrate"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
)

// saved returns the cluster as it is read back from a snapshot file.
func (s *simulated) saved() *snapshot.Snapshot {
	var file bytes.Buffer
	lo.Must0(snapshot.Write(&file, s.Snapshot()))
	return must(snapshot.Load([]string{"-"}, &file, nil))
}

func TestASnapshotOfAMigrationUnderWayGivesTheLiveDiff(t *testing.T) {
	headlines := func(changes []plan.Change) []string {
		// Only the journal knows that a probe has been made.
		changes = slices.DeleteFunc(changes, func(c plan.Change) bool { return c.Verb == "probe" })
		return lo.Map(changes, func(c plan.Change, _ int) string { return c.Phase + ": " + c.Verb + " " + c.Subject })
	}
	for _, settings := range []string{standbyConfig, "strategy: cordon"} {
		newScene(t, everyStep(), settings).play(t, func(s *simulated) {
			for _, phase := range s.plan.Phases {
				s.run(through(phase.Name))
				s.run(func(_ *simulated, m *migrate.Migration) error {
					live, saved := must(m.Diff(s.t.Context(), "")), must(migrate.DiffSaved(s.t.Context(), s.plan, s.saved(), ""))
					if diff := cmp.Diff(headlines(live), headlines(saved)); diff != "" {
						s.t.Errorf("with %q, after %s (-live +saved):\n%s", settings, phase.Name, diff)
					}
					return nil
				})
			}
		})
	}
}

// A plan made again can change what a finished phase made, and yet leave the NodePools as they are.
func TestASnapshotsDiffHasAllThatANewPlanChanges(t *testing.T) {
	subjects := func(changes []plan.Change) []string {
		return lo.Map(changes, func(c plan.Change, _ int) string { return c.Verb + " " + c.Subject })
	}
	for _, phase := range []string{plan.Coexist, plan.Cutover, plan.Finalize} {
		newScene(t, everyStep(), "").play(t, func(s *simulated) {
			s.run(through(phase))
			s.settings = "protection: pdb-only\ngroups: {managed: {maxPods: 17}}\n"
			s.planAgain()
			s.run(func(_ *simulated, m *migrate.Migration) error {
				live, saved := subjects(must(m.Diff(s.t.Context(), ""))), subjects(must(migrate.DiffSaved(s.t.Context(), s.plan, s.saved(), "")))
				if !slices.Contains(live, "update EC2NodeClass/managed") {
					s.t.Errorf("after %s the new plan should change the class, and changes %q", phase, live)
				}
				if missing := lo.Without(live, saved...); len(missing) > 0 {
					s.t.Errorf("after %s the snapshot's diff lacks %q", phase, missing)
				}
				return nil
			})
		})
	}
}

func TestAMisspeltPhaseIsNeverTakenForNoChanges(t *testing.T) {
	newScene(t, everyStep(), "").play(t, func(s *simulated) {
		s.run(func(_ *simulated, m *migrate.Migration) error {
			ctx := s.t.Context()
			for name, err := range map[string]error{
				"Diff":      lo.T2(m.Diff(ctx, "drian")).B,
				"DiffSaved": lo.T2(migrate.DiffSaved(ctx, s.plan, s.start, "drian")).B,
				"DryRun":    lo.T2(m.DryRun(ctx, migrate.Request{Through: "drian"})).B,
				"Apply":     m.Apply(ctx, migrate.Request{Phase: "drian"}),
				"Rollback":  m.Rollback(ctx, "drian"),
			} {
				if !errors.Is(err, migrate.ErrUsage) {
					s.t.Errorf("%s gave %v", name, err)
				}
			}
			return nil
		})
	})
}
