// Package journal keeps a migration's progress and its undo in the cluster, so
// that anyone with the plan file can resume it or roll it back.
package journal

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
)

// Header is the migration's progress.
type Header struct {
	APIVersion string `json:"apiVersion"`
	// Plan is the digest of the plan that was applied last.
	Plan     string           `json:"plan,omitempty"`
	Strategy string           `json:"strategy,omitempty"`
	Phases   map[string]Phase `json:"phases,omitempty"`
	// Rollback is set from the start of a rollback to its end.
	Rollback *Rollback `json:"rollback,omitempty"`
	// Pages is how many pages there are, once there are several, so that losing the last one shows.
	Pages int `json:"pages,omitempty"`
	// Stopped says why the last run ended early.
	Stopped string `json:"stopped,omitempty"`
}

// Phase is the progress of a phase that has been started.
type Phase struct {
	Started  time.Time `json:"started"`
	Finished time.Time `json:"finished,omitzero"`
}

// Rollback is a rollback under way.
type Rollback struct {
	// To is the phase that stays applied; empty when none does.
	To string `json:"to,omitempty"`
}

// Record holds what is needed to undo one change. It is written before the change is made.
type Record struct {
	Kind    string `json:"kind"`
	Subject string `json:"subject"`
	// Phase is the phase whose rollback undoes the change.
	Phase string          `json:"phase"`
	Data  json.RawMessage `json:"data,omitempty"`
}

type key struct{ kind, subject string }

func (r Record) key() key { return key{r.Kind, r.Subject} }

// NewRecord makes a record that holds data.
func NewRecord(kind, subject, phase string, data any) (Record, error) {
	text, err := json.Marshal(data)
	return Record{Kind: kind, Subject: subject, Phase: phase, Data: text}, err
}

// Decode reads the record's data.
func (r Record) Decode(into any) error {
	if err := json.Unmarshal(r.Data, into); err != nil {
		return fmt.Errorf("the journal's %s record of %s is damaged: %w", r.Kind, r.Subject, err)
	}
	return nil
}

// Journal is the journal of one cluster. There is one, whichever plan is applied,
// so planning again never loses the way back.
type Journal struct {
	Header

	cluster *cluster.Cluster
	pages   []*page
	pageOf  map[key]*page
}

// Get returns the record of a change.
func (j *Journal) Get(kind, subject string) (Record, bool) {
	if p := j.pageOf[key{kind, subject}]; p != nil {
		return p.records[key{kind, subject}], true
	}
	return Record{}, false
}

// Records returns the records of one kind, sorted by subject.
func (j *Journal) Records(kind string) []Record {
	var records []Record
	for k, p := range j.pageOf {
		if k.kind == kind {
			records = append(records, p.records[k])
		}
	}
	slices.SortFunc(records, compareRecords)
	return records
}

func compareRecords(a, b Record) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Subject, b.Subject))
}

// Add stores the records that are new. The first record of a change stands,
// because only it saw the state before the change.
func (j *Journal) Add(ctx context.Context, records ...Record) error {
	for _, record := range records {
		if j.pageOf[record.key()] == nil {
			p := j.pageWithRoom()
			p.put(record)
			j.pageOf[record.key()] = p
		}
	}
	return j.flush(ctx)
}

// Note adds one record that holds data.
func (j *Journal) Note(ctx context.Context, kind, subject, phase string, data any) error {
	record, err := NewRecord(kind, subject, phase, data)
	if err != nil {
		return err
	}
	return j.Add(ctx, record)
}

// Remove drops the records of changes that have been undone.
func (j *Journal) Remove(ctx context.Context, records ...Record) error {
	for _, record := range records {
		if p := j.pageOf[record.key()]; p != nil {
			p.remove(record.key())
			delete(j.pageOf, record.key())
		}
	}
	return j.flush(ctx)
}

// Update changes the header.
func (j *Journal) Update(ctx context.Context, change func(*Header)) error {
	j.Phases = maps.Clone(j.Phases)
	if j.Phases == nil {
		j.Phases = map[string]Phase{}
	}
	change(&j.Header)
	j.pages[0].dirty = true
	return j.flush(ctx)
}
