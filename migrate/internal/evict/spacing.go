package evict

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/journal"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// SpacingRecord holds the last eviction among pods that the config spaces out.
const SpacingRecord = "spacing"

type lastEviction struct {
	Pod types.UID `json:"pod"`
	At  time.Time `json:"at"`
}

// spacedWith returns the pods that are spaced out together, and their name.
func spacedWith(w *workload.Workload, pod *corev1.Pod) (workload.Ref, []*corev1.Pod) {
	if u := w.UnitOf(pod); u.Shared() {
		return u.Ref, u.Pods
	}
	return w.Ref, w.Pods
}

// tooSoon holds a pod until its workload's spacing has passed since the last eviction's replacement was created.
// An operator may restart a pod minutes after its eviction was asked for, so the request alone is no measure.
func (e *Evictor) tooSoon(w *workload.Workload, pod *corev1.Pod) (run.Obstacle, bool) {
	if w.Spacing() == 0 {
		return run.Obstacle{}, false
	}
	ref, fellows := spacedWith(w, pod)
	var last lastEviction
	if record, found := e.run.Journal.Get(SpacingRecord, ref.String()); !found || record.Decode(&last) != nil || last.Pod == pod.UID {
		return run.Obstacle{}, false
	}
	var replaced time.Time
	for _, fellow := range fellows {
		// The timeout stands still during this wait, so a clock that is far ahead of ours must not set its end.
		if fellow.CreationTimestamp.After(time.Now()) {
			continue
		}
		// A timestamp is cut to the second.
		if created := fellow.CreationTimestamp.Add(time.Second); created.After(last.At) && (replaced.IsZero() || created.Before(replaced)) {
			replaced = created
		}
	}
	if replaced.IsZero() {
		replaced = last.At
	}
	due := replaced.Add(w.Spacing())
	return run.Obstacle{
		What:  fmt.Sprintf("pod %s goes at %s, since pace.spacing keeps the pods of %s %s apart", cluster.PodName(pod), due.Local().Format(time.TimeOnly), w.Ref, w.Spacing()),
		Until: due, Planned: true, Expected: true,
	}, time.Now().Before(due)
}

// noteSpacing comes before the eviction, so that a resumed run keeps the distance too. For a further try it returns the note to
// put back if that is refused again: each refusal would otherwise hold the pod's fellows, and with them the timeout, for ever.
func (e *Evictor) noteSpacing(ctx context.Context, w *workload.Workload, pod *corev1.Pod) (earlier []journal.Record, _ error) {
	if w.Spacing() == 0 {
		return nil, nil
	}
	ref, _ := spacedWith(w, pod)
	record, err := journal.NewRecord(SpacingRecord, ref.String(), e.run.Phase, lastEviction{pod.UID, time.Now().UTC()})
	if err != nil {
		return nil, err
	}
	if last, found := e.run.Journal.Get(SpacingRecord, ref.String()); found && e.refused[pod.UID].tries > 0 {
		earlier = append(earlier, last)
	}
	return earlier, e.run.Journal.Put(ctx, record)
}
