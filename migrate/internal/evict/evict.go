// Package evict moves single pods: room first, and only as far as their workload's health allows.
package evict

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/capacity"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan/config"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

const (
	// retryAfter spaces the tries at a pod whose eviction was refused.
	retryAfter = 2 * time.Second
	// After this many refusals the pod counts as blocked.
	triesAtMost = 5
)

// Evictor remembers its evictions, since a view may not show them yet.
type Evictor struct {
	run     *run.Run
	room    *capacity.Reserver
	evicted map[types.UID]bool
	refused map[types.UID]refusal
	// spent counts evictions against each version of a PDB.
	spent map[string]int32
	// disturbed is when an eviction was last tried in each unit, and under each PDB.
	disturbed map[string]time.Time
	// had holds the pods that each unit had then.
	had map[workload.Ref][]*corev1.Pod
	// marked is when each pod was first seen to await a restart; couldHandOver, when each set of pods was first seen able to switch over.
	marked        map[types.UID]time.Time
	couldHandOver map[string]time.Time

	// sent holds the evictions whose answers have yet to be collected.
	sent    []*eviction
	sending errgroup.Group
}

type refusal struct {
	at    time.Time
	err   error
	tries int
}

// New returns an Evictor that reserves through room.
func New(r *run.Run, room *capacity.Reserver) *Evictor {
	e := &Evictor{
		run: r, room: room, evicted: map[types.UID]bool{}, refused: map[types.UID]refusal{},
		spent: map[string]int32{}, disturbed: map[string]time.Time{}, had: map[workload.Ref][]*corev1.Pod{},
		marked: map[types.UID]time.Time{}, couldHandOver: map[string]time.Time{},
	}
	e.sending.SetLimit(sentAtOnce)
	return e
}

// Evicted reports whether the pod has been told to go.
func (e *Evictor) Evicted(pod *corev1.Pod) bool {
	return e.evicted[pod.UID] || pod.DeletionTimestamp != nil
}

// Ready counts the ready pods, less those that have been, or may just have been, evicted.
func (e *Evictor) Ready(pods []*corev1.Pod) int32 {
	return int32(lo.CountBy(pods, func(pod *corev1.Pod) bool {
		return workload.IsReady(pod) && !e.evicted[pod.UID] && time.Since(e.refused[pod.UID].at) >= retryAfter && !workload.AwaitsRestart(pod)
	}))
}

// Try sends the pod's eviction if that is safe now, and otherwise says what is in the way. Call Collect before the turn ends.
func (e *Evictor) Try(ctx context.Context, view *cluster.View, need capacity.Need) ([]run.Obstacle, error) {
	pod, w := need.Pod, need.Workload
	if workload.AwaitsRestart(pod) {
		return e.awaitRestart(ctx, view, need)
	}
	// An eviction whose reply was lost may have been made, and then the room is its replacement's.
	if time.Since(e.refused[pod.UID].at) < retryAfter {
		return []run.Obstacle{e.refusedObstacle(w, pod)}, nil
	}
	if w.Replaced() {
		if obstacles, err := e.room.Reserve(ctx, view, need); err != nil || len(obstacles) > 0 {
			return obstacles, err
		}
	}
	pdbs := cluster.PDBsOf(w, pod)
	if obstacle, held := e.held(w, pod, pdbs); held {
		return []run.Obstacle{obstacle}, nil
	}
	if obstacle, waits := e.tooSoon(w, pod); waits {
		return []run.Obstacle{obstacle}, nil
	}
	if obstacle, waits := e.aboutToHandOver(view, w); waits {
		return []run.Obstacle{obstacle}, nil
	}
	if obstacles, err := e.room.Secure(ctx, view, need); err != nil || len(obstacles) > 0 {
		return obstacles, err
	}
	if obstacle, waits := e.room.OutOfTurn(view, need); waits {
		return []run.Obstacle{obstacle}, nil
	}
	spacing, err := e.noteSpacing(ctx, w, pod)
	if err != nil {
		return nil, err
	}
	e.send(ctx, view, need, &eviction{pod: pod, pdbs: pdbs, spacing: spacing})
	return []run.Obstacle{ShuttingDown(view, pod)}, nil
}

// Blocked returns what keeps the pod from being evicted, unless that may be
// the passing effect of an eviction that was tried within the given time.
func (e *Evictor) Blocked(w *workload.Workload, pod *corev1.Pod, within time.Duration) (run.Obstacle, bool) {
	if workload.AwaitsRestart(pod) {
		return e.restartOverdue(pod)
	}
	if obstacle, leads := keepsRole(w, pod); leads {
		return obstacle, true
	}
	if refused := e.refused[pod.UID]; refused.tries >= triesAtMost && time.Since(refused.at) < within {
		return e.refusedObstacle(w, pod), true
	}
	if lo.SomeBy(budgetsOf(w, w.UnitOf(pod)), func(budget string) bool { return time.Since(e.disturbed[budget]) < within }) {
		return run.Obstacle{}, false
	}
	if obstacle, held := e.held(w, pod, cluster.PDBsOf(w, pod)); held {
		return obstacle, true
	}
	return e.tooSoon(w, pod)
}

// Disturb notes that one of the workload's units may be short of a pod because of an eviction.
func (e *Evictor) Disturb(w *workload.Workload, u *workload.Unit) {
	e.had[u.Ref] = u.Pods
	for _, budget := range budgetsOf(w, u) {
		e.disturbed[budget] = time.Now()
	}
}

// Unreplaced reports whether the unit has been disturbed, and has got no new pod since. Ask on every turn, since a new pod may not stay.
func (e *Evictor) Unreplaced(u *workload.Unit) bool {
	had, disturbed := e.had[u.Ref]
	uidOf := func(pod *corev1.Pod, _ int) types.UID { return pod.UID }
	if disturbed && lo.Every(lo.Map(had, uidOf), lo.Map(u.Pods, uidOf)) {
		return true
	}
	delete(e.had, u.Ref)
	return false
}

// budgetsOf names what an eviction draws on.
func budgetsOf(w *workload.Workload, u *workload.Unit) []string {
	names := []string{u.Ref.String()}
	for _, pdb := range w.PDBs {
		names = append(names, pdb.Namespace+"/"+pdb.Name)
	}
	return names
}

func versionOf(pdb *policyv1.PodDisruptionBudget) string {
	return pdb.Namespace + "/" + pdb.Name + "@" + pdb.ResourceVersion
}

// held says why the pod may not be evicted now. Where that is because its workload is unwell, it says what ails that.
func (e *Evictor) held(w *workload.Workload, pod *corev1.Pod, pdbs []*policyv1.PodDisruptionBudget) (run.Obstacle, bool) {
	if obstacle, leads := keepsRole(w, pod); leads {
		return obstacle, true
	}
	obstacle, held := e.unsettled(w, pod)
	if !held {
		obstacle, held = e.overBudget(w, pod, pdbs)
	}
	if len(pdbs) > 1 || !held && (!w.Stateful() || !workload.IsReady(pod)) {
		return obstacle, held
	}
	cause, unwell := run.Unwell(w)
	switch {
	case !unwell, !held && comesBack(w, pod):
		return obstacle, held
	case !held:
		cause.What += ", so pod " + cluster.PodName(pod) + " would not come back"
	case len(pdbs) == 0:
		cause.What += ", and it can spare no other"
		if e.Ready(w.UnitOf(pod).Pods) > 1 && !w.HasRoles() {
			cause.Fix += "; or give it a PDB that says how many pods it needs"
		}
	default:
		cause.What += fmt.Sprintf(", and PDB %s/%s allows no disruption", pdbs[0].Namespace, pdbs[0].Name)
	}
	return cause, true
}

// comesBack reports whether an unwell StatefulSet would replace the pod with one that starts.
func comesBack(w *workload.Workload, pod *corev1.Pod) bool {
	set, typed := w.Object.(*appsv1.StatefulSet)
	inOrder := typed && set.Spec.PodManagementPolicy != appsv1.ParallelPodManagement
	return !run.BadRelease(w) && !(inOrder && slices.ContainsFunc(w.Pods, func(other *corev1.Pod) bool {
		return run.Ails(other) && cmp.Or(cmp.Compare(len(other.Name), len(pod.Name)), cmp.Compare(other.Name, pod.Name)) < 0
	}))
}

// guardsUnready reports whether the API server would refuse to evict a pod that runs and is not ready.
func guardsUnready(pdb *policyv1.PodDisruptionBudget, pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodRunning && lo.FromPtr(pdb.Spec.UnhealthyPodEvictionPolicy) != policyv1.AlwaysAllow &&
		pdb.Status.CurrentHealthy < pdb.Status.DesiredHealthy
}

func (e *Evictor) overBudget(w *workload.Workload, pod *corev1.Pod, pdbs []*policyv1.PodDisruptionBudget) (run.Obstacle, bool) {
	u := w.UnitOf(pod)
	replicated, ready := w.MoveOf(pod) == workload.Evict, e.Ready(u.Pods)
	othersServe := ready-e.Ready([]*corev1.Pod{pod}) >= u.Wanted-1
	switch {
	case len(pdbs) > 1:
		return run.Obstacle{
			What: fmt.Sprintf("pod %s matches both PDB %s and PDB %s, so Kubernetes refuses to evict it",
				cluster.PodName(pod), pdbs[0].Name, pdbs[1].Name),
			Fix: "delete one of the PDBs, or narrow its selector",
		}, true
	case w.RestartedByOperator() && !othersServe && !run.Ails(pod):
		obstacle := run.Short(w, u, ready, u.Wanted)
		// A fellow that is only restarting, perhaps for an earlier run, is no cause for a warning.
		obstacle.Weight, obstacle.Expected = 1, !slices.ContainsFunc(u.Pods, run.Ails)
		return obstacle, true
	case w.RestartedByOperator() && othersServe && (len(pdbs) == 0 || !workload.IsReady(pod) || pdbs[0].Status.CurrentHealthy >= pdbs[0].Status.DesiredHealthy):
		// Its PDB may allow nothing, so that only the operator restarts it. The request is what tells the operator.
		return run.Obstacle{}, false
	case !workload.IsReady(pod) && len(pdbs) == 1 && guardsUnready(pdbs[0], pod):
		return heldByPDB(w, pod, pdbs[0]), true
	case !workload.IsReady(pod):
		// It serves nobody.
		return run.Obstacle{}, false
	case len(pdbs) == 1 && pdbs[0].Status.DisruptionsAllowed <= e.spent[versionOf(pdbs[0])]:
		return heldByPDB(w, pod, pdbs[0]), true
	case replicated && len(pdbs) == 0 && ready < u.Wanted:
		obstacle := run.Short(w, u, ready, u.Wanted)
		obstacle.Fix, obstacle.Weight = obstacle.Fix+", or give it a PDB that says how many pods it needs", 1
		return obstacle, true
	case replicated && ready < 2 && u.Wanted > 1 && !e.run.Allows(config.Downtime, w.Ref):
		obstacle := run.Short(w, u, ready, u.Wanted)
		obstacle.Fix = "fix the workload, since this is its last ready pod, or " + run.ConsentFix(config.Downtime, w.Ref.String())
		obstacle.Weight = 1
		return obstacle, true
	}
	return run.Obstacle{}, false
}

func heldByPDB(w *workload.Workload, pod *corev1.Pod, pdb *policyv1.PodDisruptionBudget) run.Obstacle {
	obstacle := run.Obstacle{
		What: fmt.Sprintf("pod %s cannot be evicted: PDB %s/%s allows no disruption now (%d pods healthy, %d required)",
			cluster.PodName(pod), pdb.Namespace, pdb.Name, pdb.Status.CurrentHealthy, pdb.Status.DesiredHealthy),
		Fix: "fix the pods that are not ready",
	}
	switch {
	case w.HasRoles() && pdb.Status.ExpectedPods < w.Replicas-1:
		// The replicas' PDB has yet to count the old primary, as just after a switchover.
		obstacle.Fix, obstacle.Expected = "see what its operator reports in its status", true
	case pdb.Status.CurrentHealthy >= pdb.Status.ExpectedPods:
		edit := run.Kubectl(workload.Ref{Kind: "PDB", Namespace: pdb.Namespace, Name: pdb.Name}, "edit")
		obstacle.Fix = cmp.Or(operatorsAdvice(w), "loosen the PDB with "+edit+", or add a replica, so that it allows one disruption")
	}
	run.Blame(&obstacle, w)
	return obstacle
}

// operatorsAdvice says how to get past a PDB that an operator writes, and would write again, or returns "".
func operatorsAdvice(w *workload.Workload) string {
	advice, _ := w.BudgetAdvice()
	if len(advice) > 1 && unicode.IsLower(rune(advice[1])) {
		advice = strings.ToLower(advice[:1]) + advice[1:]
	}
	return strings.TrimSuffix(advice, ".")
}

func (e *Evictor) refusedObstacle(w *workload.Workload, pod *corev1.Pod) run.Obstacle {
	return run.Obstacle{
		What: fmt.Sprintf("pod %s: %v", cluster.PodName(pod), e.refused[pod.UID].err),
		Fix:  cmp.Or(operatorsAdvice(w), "fix the workload or loosen its PDB; with unhealthyPodEvictionPolicy: AlwaysAllow, a PDB lets pods that are not ready go"),
	}
}

// ShuttingDown is the obstacle of a pod that is using its grace period.
func ShuttingDown(view *cluster.View, pod *corev1.Pod) run.Obstacle {
	obstacle := run.Obstacle{What: "pod " + cluster.PodName(pod) + " is shutting down"}
	if pod.DeletionTimestamp == nil {
		return obstacle
	}
	obstacle.Until = pod.DeletionTimestamp.Time
	if time.Until(obstacle.Until) > time.Minute {
		obstacle.What += ", and may take until " + obstacle.Until.Local().Format(time.DateTime)
	}
	if node := view.Node(pod.Spec.NodeName); node != nil && !cluster.IsReady(node) {
		obstacle.Fix = "its node " + node.Name + " is not ready and cannot confirm that; terminate the instance"
	} else if len(pod.Finalizers) > 0 {
		obstacle.Fix = "see why its finalizer " + pod.Finalizers[0] + " is not removed"
	}
	return obstacle
}
