package step

import (
	"slices"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/journal"
)

// ResumesLaunch reports whether a rollback would resume the group's Launch process, were it suspended.
func ResumesLaunch(j *journal.Journal, group string) (bool, error) {
	record, drained := j.Get(GroupRecord, group)
	if !drained {
		return false, nil
	}
	var was groupBefore
	err := record.Decode(&was)
	return !was.Managed && !slices.Contains(was.Suspended, launch), err
}
