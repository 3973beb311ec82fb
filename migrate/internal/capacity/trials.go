package capacity

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
)

// Trials foresees whose placeholders would be refused, with one dry run for each kind.
type Trials struct {
	run *run.Run
	// answers are by whether a fence was tried. A trial that failed foresees nothing.
	answers map[bool]*run.Obstacle
}

// NewTrials returns Trials that have tried nothing yet.
func NewTrials(r *run.Run) *Trials { return &Trials{run: r, answers: map[bool]*run.Obstacle{}} }

// For returns what would refuse a pod that the move of this one needs.
func (t *Trials) For(ctx context.Context, pod *corev1.Pod) (run.Obstacle, bool) {
	refusal := t.try(ctx, "")
	if refusal == nil && IgnoresCordons(&pod.Spec) {
		refusal = t.try(ctx, pod.Spec.NodeName)
	}
	if refusal == nil {
		return run.Obstacle{}, false
	}
	return *refusal, true
}

// ForAll returns what would refuse the placeholders of one workload's rollout, which are all held at once.
func (t *Trials) ForAll(ctx context.Context, quotas run.Quotas, needs []Need) (run.Obstacle, bool) {
	if len(needs) == 0 {
		return run.Obstacle{}, false
	}
	if obstacle, refused := t.For(ctx, needs[0].Pod); refused {
		return obstacle, true
	}
	like := NewReserver(t.run).idlePod("trial")
	like.Spec.PriorityClassName, like.Spec.Containers[0].Resources = ClassName, requirementsOf(needs[0].Pod)
	return quotas.RefuseMore(like, len(needs))
}

func (t *Trials) try(ctx context.Context, fencedNode string) *run.Obstacle {
	fence := fencedNode != ""
	if _, tried := t.answers[fence]; !tried {
		t.answers[fence] = nil
		if classes, err := ListClasses(ctx, t.run.Cluster); err == nil {
			t.answers[fence], _ = Try(ctx, t.run, classes, fencedNode)
		}
	}
	return t.answers[fence]
}
