// Package rollout changes pod templates, with room reserved for the pods that
// the change replaces, and takes those changes out again.
package rollout

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/journal"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

var allEdits = []workload.Edit{workload.Tolerate, workload.Prefer, workload.Pin, workload.DoNotDisrupt, workload.Roll}

// Change is the edits to add to one workload's template, and those to remove.
type Change struct {
	Ref         workload.Ref
	Add, Remove []workload.Edit
	// Phase is the phase whose rollback undoes what is added.
	Phase string

	// before holds the affinity from before each edit of it that is removed.
	before map[workload.Edit]*corev1.Affinity
	// ready is how many ready pods the workload has before a shift.
	ready int32
}

// undo is the journal's record of one edit.
type undo struct {
	// Affinity lets an edit of it be undone to the letter: charts often leave an empty one.
	Affinity *corev1.Affinity `json:"affinity,omitempty"`
	// Ready is what a shift's soak holds the workload to, however often it is resumed.
	Ready int32 `json:"ready,omitempty"`
}

func recordKind(edit workload.Edit) string { return "template/" + string(edit) }

// Records returns the round's records of the edit.
func Records(j *journal.Journal, edit workload.Edit) []journal.Record {
	return j.Records(recordKind(edit))
}

// InEffect reports whether the template is as the change would leave it.
func (c Change) InEffect(template *corev1.PodTemplateSpec) bool {
	has := func(edit workload.Edit) bool { return edit.In(template) }
	lacks := func(edit workload.Edit) bool { return !edit.In(template) && !c.needless(edit, template) }
	return !slices.ContainsFunc(c.Add, lacks) && !slices.ContainsFunc(c.Remove, has)
}

// Forbidden says why the change may not be made in the workload at all, or returns "". It may have changed hands since it was planned.
func (c Change) Forbidden(w *workload.Workload) string {
	switch {
	case w == nil || w.Object == nil || c.InEffect(w.Template):
	case len(c.Add) > 0, w.TemplateFor != nil:
		return w.WhyNotPatchable()
	case restarts(w) && len(w.Pods) > 0 && w.DrainMove() == workload.Stay:
		return "the config says that it stays where it is"
	case w.RolloutBreaksSpacing():
		return w.WhyNotPatchable()
	}
	return ""
}

// needless reports whether the edit is a preference for what the template will go on requiring.
func (c Change) needless(edit workload.Edit, template *corev1.PodTemplateSpec) bool {
	return edit == workload.Prefer && workload.Pin.In(template) && !slices.Contains(c.Remove, workload.Pin)
}

// Reached reports whether the pod was made from a template with the change.
func (c Change) Reached(pod *corev1.Pod) bool {
	return c.InEffect(&corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec})
}

// Edit makes the change in a template.
func (c Change) Edit(template *corev1.PodTemplateSpec) {
	for _, edit := range c.Remove {
		before := c.before[edit]
		untouched := before != nil && equality.Semantic.DeepEqual(edited(before, edit), template.Spec.Affinity)
		edit.Revert(template)
		if untouched {
			template.Spec.Affinity = before.DeepCopy()
		}
	}
	for _, edit := range c.Add {
		if !c.needless(edit, template) {
			edit.Apply(template)
		}
	}
}

// EditObject makes the change in a controller.
func (c Change) EditObject(object cluster.Object) { c.Edit(workload.TemplateOf(object)) }

func edited(affinity *corev1.Affinity, edit workload.Edit) *corev1.Affinity {
	template := &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Affinity: affinity.DeepCopy()}}
	edit.Apply(template)
	return template.Spec.Affinity
}

// records returns the undo of the change. An edit that the template has already is
// the user's own, but for a shift: that came from the plan's exported patches.
func (c Change) records(template *corev1.PodTemplateSpec) ([]journal.Record, error) {
	var records []journal.Record
	for _, edit := range c.Add {
		exported := edit == workload.Tolerate || edit == workload.Prefer
		if edit.In(template) && !exported || c.needless(edit, template) {
			continue
		}
		var data undo
		if edit == workload.Prefer && !edit.In(template) {
			data = undo{template.Spec.Affinity, c.ready}
		}
		record, err := journal.NewRecord(recordKind(edit), c.Ref.String(), c.Phase, data)
		if err != nil {
			return nil, err
		}
		records = append(records, record)
	}
	return records, nil
}

// Undoing returns the changes that take out the recorded edits that pass the test, one for each workload.
func Undoing(j *journal.Journal, test func(ref workload.Ref, edit workload.Edit, phase string) bool) ([]Change, error) {
	var changes []Change
	at := map[workload.Ref]int{}
	for _, edit := range allEdits {
		for _, record := range Records(j, edit) {
			var ref workload.Ref
			var data undo
			if err := ref.UnmarshalText([]byte(record.Subject)); err != nil {
				return nil, err
			}
			if err := record.Decode(&data); err != nil {
				return nil, err
			}
			if !test(ref, edit, record.Phase) {
				continue
			}
			if _, found := at[ref]; !found {
				at[ref] = len(changes)
				changes = append(changes, Change{Ref: ref, before: map[workload.Edit]*corev1.Affinity{}})
			}
			change := &changes[at[ref]]
			change.Remove = append(change.Remove, edit)
			change.before[edit] = data.Affinity
		}
	}
	slices.SortFunc(changes, func(a, b Change) int { return a.Ref.Compare(b.Ref) })
	return changes, nil
}

// undone returns the records that the change makes needless.
func (c Change) undone() []journal.Record {
	records := make([]journal.Record, len(c.Remove))
	for i, edit := range c.Remove {
		records[i] = journal.Record{Kind: recordKind(edit), Subject: c.Ref.String()}
	}
	return records
}
