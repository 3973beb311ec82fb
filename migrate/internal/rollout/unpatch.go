package rollout

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/capacity"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/journal"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// stuckAfter is how long a rollout whose pods fail may stand still before it is no longer waited for.
const stuckAfter = 30 * time.Second

// Unpatch takes edits out, in bounded batches. A workload for which that is not safe, or does not
// work, is passed over and noted in the run's Left. The journal forgets the edits that are removed.
// New pods are kept off the nodes that are leaving.
func Unpatch(ctx context.Context, r *run.Run, changes []Change, leaving func(*corev1.Node) bool) error {
	return inBatches(ctx, r, changes, func(ctx context.Context, r *run.Run, _ *cluster.View, batch []Change) error {
		return unpatchBatch(ctx, r, batch, leaving)
	})
}

// Foresee notes in the run's Left what Unpatch would pass over before it begins.
func Foresee(ctx context.Context, r *run.Run, view *cluster.View, changes []Change) error {
	quotas, err := r.Quotas(ctx)
	trials := capacity.NewTrials(r)
	for _, change := range changes {
		obstacle, keeps := whyKeepNow(r, view, quotas, change)
		if w := view.Workloads.Get(change.Ref); !keeps && w != nil && !change.InEffect(w.Template) {
			obstacle, keeps = trials.ForAll(ctx, quotas, Needs(w, change))
		}
		if keeps {
			r.Left.Patches[change.Ref] = obstacle
		}
	}
	return err
}

func whyKeepNow(r *run.Run, view *cluster.View, quotas run.Quotas, change Change) (run.Obstacle, bool) {
	w := view.Workloads.Get(change.Ref)
	if r.Backward && w != nil && len(Needs(w, change)) > 0 && !change.InEffect(w.Template) {
		after := w.Template.DeepCopy()
		if change.Edit(after); view.NeedsKarpenter(&after.Spec) {
			return run.Obstacle{What: "it selects Karpenter's labels itself", Fix: "take that selector out with " + run.Kubectl(w.Ref, "edit"), Lasting: true}, true
		}
	}
	return WhyKeep(r.Plan, quotas, w, change)
}

// removal is one workload's way through a batch.
type removal struct {
	Change
	// wasShort is set if one of its pods was not ready before the rollout began.
	wasShort bool
	passed   bool
	// obstacles are what it waits for; least, the least work that it has had left, and since when.
	obstacles []run.Obstacle
	least     int
	since     time.Time
}

type unpatcher struct {
	*Roller
	// quotas are read once, since the batch's own surges would fill them.
	quotas run.Quotas
}

func unpatchBatch(ctx context.Context, r *run.Run, batch []Change, leaving func(*corev1.Node) bool) error {
	quotas, err := r.Quotas(ctx)
	if err != nil {
		return err
	}
	u := unpatcher{NewRoller(r, capacity.NewReserver(r)), quotas}
	removals := lo.Map(batch, func(change Change, _ int) *removal { return &removal{Change: change} })
	err = r.Await(ctx, wording.Count(len(batch), "workload"), func(view *cluster.View) ([]run.Obstacle, error) {
		// A node that has been launched since the cordon is the emptiest. It stays open, for the pod that it was launched for.
		if late := view.NodesWhere(func(node *corev1.Node) bool { return leaving(node) && !cluster.IsLeaving(node) }); len(late) > 0 {
			if err := r.Cluster.Discourage(ctx, late); err != nil {
				return nil, err
			}
		}
		var all []run.Obstacle
		for _, removal := range removals {
			if err := u.advance(ctx, view, removal); err != nil {
				return nil, err
			}
			all = append(all, removal.obstacles...)
		}
		return all, u.room.Tend(ctx, view)
	})
	if _, stalled := errors.AsType[*run.Blocked](err); err != nil && (!stalled || !r.Backward) {
		return err
	}
	return u.finish(ctx, removals)
}

// finish passes over what has stalled, evens out what has rolled, and forgets the edits that are out.
func (u unpatcher) finish(ctx context.Context, removals []*removal) error {
	view, err := u.run.Cluster.View(ctx)
	if err != nil {
		return err
	}
	var whole []Change
	var undone []journal.Record
	for _, removal := range removals {
		w := view.Workloads.Get(removal.Ref)
		if w != nil && len(removal.obstacles) > 0 {
			if err := u.passOver(ctx, w, removal, removal.obstacles[0]); err != nil {
				return err
			}
		}
		if w == nil || w.Object == nil || removal.InEffect(w.Template) {
			undone = append(undone, removal.undone()...)
		}
		if !removal.passed {
			whole = append(whole, removal.Change)
			delete(u.run.Left.Patches, removal.Ref)
		}
	}
	err = respread(ctx, u.run, u.room, whole)
	if blocked, stalled := errors.AsType[*run.Blocked](err); stalled && u.run.Backward {
		u.run.Warn("a hard spread is left uneven: %s", blocked.Obstacles[0].What)
	} else if err != nil {
		return err
	}
	if err := u.room.Close(ctx); err != nil {
		return err
	}
	return u.run.Journal.Remove(ctx, undone...)
}

func (u unpatcher) advance(ctx context.Context, view *cluster.View, removal *removal) (err error) {
	w := view.Workloads.Get(removal.Ref)
	if removal.obstacles = nil; removal.passed || w == nil || w.Object == nil {
		return nil
	}
	begun := u.made[removal.id()] || u.asked[removal.id()]
	if !begun {
		removal.wasShort = w.Ready() < w.Replicas || slices.ContainsFunc(w.Pods, isStarting)
		if obstacle, keeps := whyKeepNow(u.run, view, u.quotas, removal.Change); keeps {
			return u.passOver(ctx, w, removal, obstacle)
		}
	}
	if !begun && !removal.InEffect(w.Template) && releasing(w, removal.Change) {
		removal.obstacles = []run.Obstacle{MidRelease(w)}
		return nil
	}
	if removal.obstacles, err = u.Advance(ctx, view, removal.Change); err != nil {
		if obstacle, refused := refusal(w, err); refused {
			return u.passOver(ctx, w, removal, obstacle)
		}
		return err
	}
	if len(removal.obstacles) == 0 {
		return nil
	}
	if removal.InEffect(w.Template) {
		return u.follow(ctx, w, removal)
	}
	for _, need := range Needs(w, removal.Change) {
		if obstacle, hopeless, err := u.room.Hopeless(ctx, view, need); err != nil {
			return err
		} else if hopeless {
			return u.passOver(ctx, w, removal, obstacle)
		}
	}
	return nil
}

func isStarting(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil && !workload.IsReady(pod) }

// releasing reports whether someone else's rollout is under way, and has yet to show whether it starts.
func releasing(w *workload.Workload, change Change) bool {
	_, unwell := run.Unwell(w)
	return restarts(w) && Rolling(w) && !unwell && slices.ContainsFunc(w.Pods, isStarting) &&
		slices.ContainsFunc(w.Pods, func(pod *corev1.Pod) bool { return workload.IsReady(pod) && !change.Reached(pod) })
}

// MidRelease is the obstacle of a rollout that waits for someone else's. It weighs more than any stage of its own.
func MidRelease(w *workload.Workload) run.Obstacle {
	return run.Obstacle{
		What: w.Ref.String() + " is in the middle of a release", Fix: "let it finish, which " + run.Kubectl(w.Ref, "rollout status") + " waits for",
		Weight: 3 * (len(w.Pods) + 1),
	}
}

// follow stops waiting for a rollout that is known not to finish. Going forward, one that makes a whole workload unwell stops the run.
func (u unpatcher) follow(ctx context.Context, w *workload.Workload, removal *removal) error {
	if left := removal.obstacles[0].Weight; removal.since.IsZero() || left < removal.least {
		removal.least, removal.since = left, time.Now()
	}
	obstacle, unwell := run.Unwell(w)
	_, _, rolls := w.Rollout()
	switch {
	case !rolls && !slices.ContainsFunc(w.Pods, isStarting) && w.Ready() > 0 && time.Since(removal.since) >= stuckAfter:
		obstacle = run.Obstacle{What: "it is paused, or does not replace its pods by itself", Fix: "let it roll out, with " + run.Kubectl(w.Ref, "edit"), Lasting: true}
	case !unwell:
		return nil
	case removal.wasShort && len(Needs(w, removal.Change)) == 0:
		// It was never patched, or has nothing left to roll.
	case time.Since(removal.since) < stuckAfter, !removal.wasShort && (!u.run.Backward || !run.Failing(w)):
		return nil
	}
	return u.passOver(ctx, w, removal, obstacle)
}

// refusal returns the obstacle of an error that concerns this workload alone.
func refusal(w *workload.Workload, err error) (run.Obstacle, bool) {
	if blocked, ok := errors.AsType[*run.Blocked](err); ok {
		return blocked.Obstacles[0], true
	}
	refused := apierrors.IsForbidden(err) && !cluster.DeniedByRBAC(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
	return run.Obstacle{What: "the API server refuses the change: " + err.Error(), Fix: "make " + w.Ref.String() + " pass that policy, or exempt it"}, refused
}

func (u unpatcher) passOver(ctx context.Context, w *workload.Workload, removal *removal, why run.Obstacle) error {
	known := u.run.Left.Patches[w.Ref].What == why.What
	removal.passed, removal.obstacles, u.run.Left.Patches[w.Ref] = true, nil, why
	switch cause := strings.Replace(why.What, w.Ref.String()+" ", "it ", 1); {
	case known:
	case removal.InEffect(w.Template):
		u.run.Warn("%s has no patch, and is not waited for: %s", w.Ref, cause)
	default:
		u.run.Say("%s keeps its patch for now: %s", w.Ref, cause)
	}
	return u.room.Cancel(ctx, Needs(w, removal.Change)...)
}
