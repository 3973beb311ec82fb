package step

import (
	"github.com/samber/lo"
	"sigs.k8s.io/yaml"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/journal"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

// update describes a change by the YAML of its two sides.
func update(subject string, before, after any) (plan.Change, error) {
	from, err := yaml.Marshal(before)
	if err != nil {
		return plan.Change{}, err
	}
	to, err := yaml.Marshal(after)
	return plan.Change{Verb: "update", Subject: subject, Before: string(from), After: string(to)}, err
}

// noted describes the same change to each of the subjects.
func noted(verb, note string, subjects ...string) []plan.Change {
	changes := make([]plan.Change, len(subjects))
	for i, subject := range subjects {
		changes[i] = plan.Change{Verb: verb, Subject: subject, Note: note}
	}
	return changes
}

func subjectsOf(records []journal.Record) []string {
	subjects := make([]string, len(records))
	for i, record := range records {
		subjects[i] = record.Subject
	}
	return subjects
}

func prefixed(prefix string, names []string) []string {
	return lo.Map(names, func(name string, _ int) string { return prefix + name })
}
