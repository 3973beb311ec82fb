package evict

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/capacity"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/journal"
)

// sentAtOnce bounds the evictions that await an answer.
const sentAtOnce = 8

type eviction struct {
	pod  *corev1.Pod
	pdbs []*policyv1.PodDisruptionBudget
	// spacing is the note that a refusal puts back.
	spacing []journal.Record
	refusal error
}

// send frees the pod's room and evicts it, in the background. It counts as evicted at once, so that the next pod is judged without it.
func (e *Evictor) send(ctx context.Context, view *cluster.View, need capacity.Need, sent *eviction) {
	free := func(context.Context) error { return nil }
	if need.Workload.RestartedByOperator() {
		// The answer may be a denial, and the pod be restarted minutes later.
		e.room.Promise(view, need)
	} else {
		free = e.room.Vacate(view, need)
	}
	e.sent = append(e.sent, sent)
	e.Disturb(need.Workload, need.Workload.UnitOf(need.Pod))
	e.evicted[need.Pod.UID] = true
	for _, pdb := range sent.pdbs {
		e.spent[versionOf(pdb)]++
	}
	e.sending.Go(func() error {
		err := free(ctx)
		if err == nil {
			err = e.run.Cluster.Evict(ctx, sent.pod)
		}
		if errors.Is(err, cluster.ErrNotNow) {
			sent.refusal, err = err, nil
		}
		return err
	})
}

// Collect waits for the answers to the evictions that have been sent, and returns the pods whose eviction was accepted.
func (e *Evictor) Collect(ctx context.Context) (accepted []*corev1.Pod, err error) {
	if err := e.sending.Wait(); err != nil {
		return nil, err
	}
	for _, sent := range e.sent {
		if sent.refusal == nil {
			accepted = append(accepted, sent.pod)
			continue
		}
		if len(sent.spacing) > 0 {
			err = errors.Join(err, e.run.Journal.Put(ctx, sent.spacing...))
		}
		delete(e.evicted, sent.pod.UID)
		e.refused[sent.pod.UID] = refusal{time.Now(), sent.refusal, e.refused[sent.pod.UID].tries + 1}
		for _, pdb := range sent.pdbs {
			e.spent[versionOf(pdb)]--
		}
	}
	e.sent = nil
	return accepted, err
}
