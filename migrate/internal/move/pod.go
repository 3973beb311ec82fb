package move

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/capacity"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/evict"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/rollout"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/config"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// roll is a rollout that moves a workload. Each has its own Roller, since the same change may be needed twice.
type roll struct {
	change rollout.Change
	roller *rollout.Roller
}

// viewLasts is how long evictions may go by one view. Where the API server is slow, the rest wait for the next turn.
const viewLasts = 500 * time.Millisecond

// evictAndRemove removes the empty nodes while the evictions are on their way, since both are slow.
func (l *loop) evictAndRemove(ctx context.Context, view *cluster.View) error {
	err := l.evict(ctx, view)
	if err == nil {
		err = l.remove(ctx)
	}
	evicted, failure := l.evictor.Collect(ctx)
	for _, n := range l.in(evicting) {
		for _, pod := range evicted {
			if pod.Spec.NodeName == n.Name {
				n.moved[view.UnitOf(pod).Ref] = true
			}
		}
	}
	return cmp.Or(err, failure)
}

func (l *loop) evict(ctx context.Context, view *cluster.View) error {
	began := time.Now()
	for _, n := range l.in(evicting) {
		// A pod that tolerates the cordon may have arrived.
		if err := l.noteHealth(ctx, view, n); err != nil {
			return err
		}
		pods := n.movable(view)
		for _, pod := range pods {
			if time.Since(began) > viewLasts {
				return nil
			}
			obstacles, err := l.move(ctx, view, n, pod)
			if err := l.passOver(ctx, err, needOf(view, pod)); err != nil {
				return err
			}
			n.obstacles = append(n.obstacles, obstacles...)
		}
		if len(pods) > 0 {
			n.obstacles = append(n.obstacles, l.shortfalls(view, n)...)
		}
	}
	return nil
}

// move takes one pod a step towards leaving its node.
func (l *loop) move(ctx context.Context, view *cluster.View, n *node, pod *corev1.Pod) ([]run.Obstacle, error) {
	w := view.Workloads.Of(pod)
	unit := w.UnitOf(pod).Ref
	if l.evictor.Evicted(pod) {
		n.moved[unit] = true
		return []run.Obstacle{evict.ShuttingDown(view, pod)}, l.evictor.Follow(ctx, view, needOf(view, pod))
	}
	if l.rolling[w.Ref] == nil {
		if obstacles := l.couldLandOnTerminating(pod); len(obstacles) > 0 {
			return obstacles, nil
		}
		change, rolls := l.rolloutFor(w, pod)
		if !rolls {
			if obstacles, err := l.stillServes(ctx, view, n, pod); err != nil || len(obstacles) > 0 {
				return obstacles, err
			}
			return l.evictor.Try(ctx, view, needOf(view, pod))
		}
		l.rolling[w.Ref] = &roll{change, rollout.NewRoller(l.run, l.room)}
		l.rolling[w.Ref].roller.AmongEvictions = true
	}
	n.moved[unit] = true
	return []run.Obstacle{{What: "pod " + cluster.PodName(pod) + " leaves with the rollout of " + w.Ref.String()}}, nil
}

// blocker returns what keeps the pod where it is, and is none of the drain's own doing.
func (l *loop) blocker(view *cluster.View, pod *corev1.Pod) (run.Obstacle, bool) {
	w := view.Workloads.Of(pod)
	if l.evictor.Evicted(pod) || l.rolling[w.Ref] != nil {
		return run.Obstacle{}, false
	}
	if w.MoveOf(pod) == workload.Stay {
		return run.Obstacle{
			What: "the config says that " + w.Ref.String() + " stays where it is, and pod " + cluster.PodName(pod) + " is on node " + pod.Spec.NodeName,
			Fix:  "move it yourself, or take its entry out of `moves` in the config and plan again", Lasting: true,
		}, true
	}
	if l.waitsFor(w, pod) {
		return run.Obstacle{
			What:     "pod " + cluster.PodName(pod) + " of " + w.Ref.String() + " is still running",
			Fix:      waitFix(w),
			Patience: l.run.Plan.Settings.Pace.JobTimeout.Duration,
		}, true
	}
	// A migration has to move such a pod. A tuning does not, and the annotation may have come since its node was chosen.
	if l.replacing != nil && podutils.IsDoNotDisruptActive(pod, clock.RealClock{}, nil) {
		return run.Obstacle{What: "pod " + cluster.PodName(pod) + " is annotated " + karpv1.DoNotDisruptAnnotationKey}, true
	}
	if obstacle, waits := l.couldLandOnHooked(pod); waits {
		return obstacle, true
	}
	if change, rolls := l.rolloutFor(w, pod); rolls {
		return l.cannotRoll(w, pod, change)
	}
	if obstacle, refused := l.quotas.RefuseReplacement(pod); refused && workload.IsReady(pod) && w.Replaced() {
		obstacle.What = "pod " + cluster.PodName(pod) + " would not be replaced: " + obstacle.What
		return obstacle, true
	}
	return l.evictor.Blocked(w, pod, l.run.Patience())
}

// waitFix says how to get past a pod that is waited for. Consent would evict all the workload's pods
// at once, so where they may be servers that only look like a batch, `moves` comes first.
func waitFix(w *workload.Workload) string {
	consent := run.ConsentFix(config.InterruptJob, w.Ref.String())
	if w.Ref.Kind == workload.Job || w.Ref.Kind == workload.CronJob || !w.Replaced() || w.Directed() {
		return "let it finish, or " + consent
	}
	return fmt.Sprintf("let it finish; if it never ends, add `moves: [{subject: %q, how: %s}]` to the config and plan again; or, to cut its work short, %s",
		w.Ref.String(), config.Evict, consent)
}

// cannotRoll returns what keeps the rollout that would move the pod from starting, or from ending.
func (l *loop) cannotRoll(w *workload.Workload, pod *corev1.Pod, change rollout.Change) (run.Obstacle, bool) {
	if obstacle, unwell := run.Unwell(w); unwell {
		return obstacle, true
	}
	if change.InEffect(w.Template) {
		return run.Obstacle{}, false
	}
	// The release may not start, and `kubectl rollout undo` would then take back only our revision.
	if rollout.Rolling(w) {
		return rollout.MidRelease(w), true
	}
	surge, _, _ := w.Rollout()
	if obstacle, refused := l.quotas.RefuseSurge(pod); refused && surge > 0 {
		obstacle.What = "pod " + cluster.PodName(pod) + " can only go once another runs beside it, and " + obstacle.What
		return obstacle, true
	}
	return run.Unhealthy(w, w.Ready(), w.Replicas), len(change.Add) > 0 && w.Ready() < w.Replicas
}

func (l *loop) waitsFor(w *workload.Workload, pod *corev1.Pod) bool {
	return w.MoveOf(pod) == workload.Wait && !l.run.Allows(config.InterruptJob, w.Ref)
}

// rolloutFor returns the template change that moves the pod, if one should.
func (l *loop) rolloutFor(w *workload.Workload, pod *corev1.Pod) (rollout.Change, bool) {
	// Undone with cutover: as long as the pods stay on Karpenter's nodes, so do these edits.
	change := rollout.Change{Ref: w.Ref, Phase: plan.Cutover}
	if l.run.Backward {
		change.Phase = plan.Retire
	}
	// A rollout would stop all its pods, those that have to run to their end too.
	if !w.Patchable() || w.DrainMove() == workload.Wait && !l.run.Allows(config.InterruptJob, w.Ref) {
		return change, false
	}
	surges := w.DrainMove() == workload.Surge
	canRoll := w.RollsSafely() || w.DrainMove() == workload.Restart
	protect := rollout.Change{Add: []workload.Edit{workload.DoNotDisrupt}}
	rolled := rollout.Change{Add: []workload.Edit{workload.Roll}}
	switch {
	case w.Ready() == 0 && !rollout.Rolling(w), run.Ails(pod):
		// There is nothing to keep up, and a rollout would never finish.
		return change, false
	case !surges && slices.ContainsFunc(w.Pods, run.Ails):
		return change, false
	case l.protected[w.Ref] && !l.run.Backward && canRoll && !protect.Reached(pod) && !paused(w):
		change.Add = protect.Add
	case !surges:
		return change, false
	case rolled.Reached(pod):
		change.Remove = rolled.Add
	default:
		change.Add = rolled.Add
	}
	return change, true
}

func (l *loop) advanceRollouts(ctx context.Context, view *cluster.View) ([]run.Obstacle, error) {
	var all []run.Obstacle
	for _, ref := range slices.SortedFunc(maps.Keys(l.rolling), workload.Ref.Compare) {
		obstacles, err := l.rolling[ref].roller.Advance(ctx, view, l.rolling[ref].change)
		w := view.Workloads.Get(ref)
		if err != nil {
			if err := l.passOver(ctx, err, needsOf(view, w.Pods)...); err != nil {
				return nil, err
			}
		}
		if l.leaving != nil && w != nil && l.failsByItself(view, w) && run.BadRelease(w) {
			obstacles = nil
		}
		if len(obstacles) == 0 {
			delete(l.rolling, ref)
		}
		all = append(all, obstacles...)
	}
	return all, nil
}

// needsOn returns the node's pods that need room elsewhere, and are neither blocked nor on their way.
func (l *loop) needsOn(view *cluster.View, n *node) []capacity.Need {
	return slices.DeleteFunc(needsOf(view, n.movable(view)), func(need capacity.Need) bool {
		return l.rolling[need.Workload.Ref] != nil || l.evictor.Evicted(need.Pod) || !need.Workload.Replaced()
	})
}

func needsOf(view *cluster.View, pods []*corev1.Pod) []capacity.Need {
	return lo.Map(pods, func(pod *corev1.Pod, _ int) capacity.Need { return needOf(view, pod) })
}

func needOf(view *cluster.View, pod *corev1.Pod) capacity.Need {
	need := capacity.Need{Pod: pod, Workload: view.Workloads.Of(pod)}
	if !workload.Pin.In(&corev1.PodTemplateSpec{Spec: *replacementOf(need.Workload, pod)}) {
		// A StatefulSet may have lost its pin before this pod has.
		need.Edit = workload.Pin.Revert
	}
	return need
}

// paused reports whether a change of template would leave the pods as they are.
func paused(w *workload.Workload) bool {
	if deployment, ok := w.Object.(*appsv1.Deployment); ok {
		return deployment.Spec.Paused
	}
	_, _, rolls := w.Rollout()
	return !rolls
}
