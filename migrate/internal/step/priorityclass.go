package step

import (
	"context"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/capacity"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
)

// removingClass returns the action that deletes the placeholders' PriorityClass at the end of a whole rollback.
// It runs even with no record, since the rollback's own placeholders may be the first to need the class.
func removingClass(r *run.Run, to Target) []Action {
	if to.Phase != "" {
		return nil
	}
	action := Action{stage: thawPools, Do: func(ctx context.Context) error { return capacity.RemoveClass(ctx, r) }}
	if records := r.Journal.Records(capacity.ClassRecord); len(records) > 0 {
		action.Summary, action.Changes = "Delete the placeholders' PriorityClass", noted("delete", "", subjectsOf(records)...)
	}
	return []Action{action}
}
