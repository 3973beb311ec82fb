// Package evict moves single pods: room first, and only as far as their workload's health allows.
package evict

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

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
	// disturbed is when an eviction was last tried in each workload, and under each PDB.
	disturbed map[string]time.Time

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
		spent: map[string]int32{}, disturbed: map[string]time.Time{},
	}
	e.sending.SetLimit(sentAtOnce)
	return e
}

// Evicted reports whether the pod has been told to go.
func (e *Evictor) Evicted(pod *corev1.Pod) bool {
	return e.evicted[pod.UID] || pod.DeletionTimestamp != nil
}

// Ready counts the workload's ready pods, less those that have been, or may just have been, evicted.
func (e *Evictor) Ready(w *workload.Workload) int32 {
	return int32(lo.CountBy(w.Pods, func(pod *corev1.Pod) bool {
		return workload.IsReady(pod) && !e.evicted[pod.UID] && time.Since(e.refused[pod.UID].at) >= retryAfter
	}))
}

// Try sends the pod's eviction if that is safe now, and otherwise says what is in the way. Call Collect before the turn ends.
// whole is how many ready pods the workload has when none is missing; with no PDB it needs them all.
func (e *Evictor) Try(ctx context.Context, view *cluster.View, need capacity.Need, whole int32) ([]run.Obstacle, error) {
	pod := need.Pod
	// An eviction whose reply was lost may have been made, and then the room is its replacement's.
	if time.Since(e.refused[pod.UID].at) < retryAfter {
		return []run.Obstacle{e.refusedObstacle(pod)}, nil
	}
	if need.Workload.DrainMove() != workload.Remove {
		if obstacles, err := e.room.Reserve(ctx, view, need); err != nil || len(obstacles) > 0 {
			return obstacles, err
		}
	}
	pdbs := cluster.PDBsOf(need.Workload, pod)
	if obstacle, held := e.held(need.Workload, pod, pdbs, whole); held {
		return []run.Obstacle{obstacle}, nil
	}
	if obstacles, err := e.room.Secure(ctx, view, need); err != nil || len(obstacles) > 0 {
		return obstacles, err
	}
	if obstacle, waits := e.room.OutOfTurn(view, need); waits {
		return []run.Obstacle{obstacle}, nil
	}
	e.send(ctx, view, need, pdbs)
	return []run.Obstacle{ShuttingDown(view, pod)}, nil
}

// Blocked returns what keeps the pod from being evicted, unless that may be
// the passing effect of an eviction that was tried within the given time.
func (e *Evictor) Blocked(w *workload.Workload, pod *corev1.Pod, whole int32, within time.Duration) (run.Obstacle, bool) {
	if refused := e.refused[pod.UID]; refused.tries >= triesAtMost && time.Since(refused.at) < within {
		return e.refusedObstacle(pod), true
	}
	if lo.SomeBy(budgetsOf(w), func(budget string) bool { return time.Since(e.disturbed[budget]) < within }) {
		return run.Obstacle{}, false
	}
	return e.held(w, pod, cluster.PDBsOf(w, pod), whole)
}

// Disturb notes that the workload may be short of a pod because of an eviction.
func (e *Evictor) Disturb(w *workload.Workload) {
	for _, budget := range budgetsOf(w) {
		e.disturbed[budget] = time.Now()
	}
}

// budgetsOf names what an eviction draws on.
func budgetsOf(w *workload.Workload) []string {
	names := []string{w.Ref.String()}
	for _, pdb := range w.PDBs {
		names = append(names, pdb.Namespace+"/"+pdb.Name)
	}
	return names
}

func versionOf(pdb *policyv1.PodDisruptionBudget) string {
	return pdb.Namespace + "/" + pdb.Name + "@" + pdb.ResourceVersion
}

// held says why the pod may not be evicted now. Where that is because its workload is unwell, it says what ails that.
func (e *Evictor) held(w *workload.Workload, pod *corev1.Pod, pdbs []*policyv1.PodDisruptionBudget, whole int32) (run.Obstacle, bool) {
	obstacle, held := e.overBudget(w, pod, pdbs, whole)
	if len(pdbs) > 1 || !held && (w.Ref.Kind != workload.StatefulSet || !workload.IsReady(pod)) {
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
		if e.Ready(w) > 1 {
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

func (e *Evictor) overBudget(w *workload.Workload, pod *corev1.Pod, pdbs []*policyv1.PodDisruptionBudget, whole int32) (run.Obstacle, bool) {
	replicated, ready := w.DrainMove() == workload.Evict, e.Ready(w)
	switch {
	case len(pdbs) > 1:
		return run.Obstacle{
			What: fmt.Sprintf("pod %s matches both PDB %s and PDB %s, so Kubernetes refuses to evict it",
				cluster.PodName(pod), pdbs[0].Name, pdbs[1].Name),
			Fix: "delete one of the PDBs, or narrow its selector",
		}, true
	case !workload.IsReady(pod) && len(pdbs) == 1 && guardsUnready(pdbs[0], pod):
		return heldByPDB(w, pod, pdbs[0]), true
	case !workload.IsReady(pod):
		// It serves nobody.
		return run.Obstacle{}, false
	case len(pdbs) == 1 && pdbs[0].Status.DisruptionsAllowed <= e.spent[versionOf(pdbs[0])]:
		return heldByPDB(w, pod, pdbs[0]), true
	case replicated && len(pdbs) == 0 && ready < whole:
		obstacle := run.Unhealthy(w, ready, whole)
		obstacle.Fix, obstacle.Weight = obstacle.Fix+", or give it a PDB that says how many pods it needs", 1
		return obstacle, true
	case replicated && ready < 2 && w.Replicas > 1 && !e.run.Allows(config.Downtime, w.Ref):
		obstacle := run.Unhealthy(w, ready, w.Replicas)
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
	if pdb.Status.CurrentHealthy >= pdb.Status.ExpectedPods {
		obstacle.Fix = "loosen the PDB with " + run.Kubectl(workload.Ref{Kind: "PDB", Namespace: pdb.Namespace, Name: pdb.Name}, "edit") +
			", or add a replica, so that it allows one disruption"
	}
	run.Blame(&obstacle, w)
	return obstacle
}

func (e *Evictor) refusedObstacle(pod *corev1.Pod) run.Obstacle {
	return run.Obstacle{
		What: fmt.Sprintf("pod %s: %v", cluster.PodName(pod), e.refused[pod.UID].err),
		Fix:  "fix the workload or loosen its PDB; with unhealthyPodEvictionPolicy: AlwaysAllow, a PDB lets pods that are not ready go",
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
