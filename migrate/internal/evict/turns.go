package evict

import (
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/resource"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/capacity"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// turnLasts bounds how long others wait for a replacement, which a StatefulSet makes only after the old pod's grace period.
const turnLasts = 30 * time.Second

// vacancy is room that has been released for a replacement that has no node yet.
type vacancy struct {
	pod   *corev1.Pod
	ref   workload.Ref
	node  *corev1.Node
	since time.Time
	// filledAt is how many scheduled pods its workload has once it is filled.
	filledAt int
}

func (e *Evictor) scheduled(w *workload.Workload) int {
	return lo.CountBy(w.Pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" && !e.Evicted(pod) })
}

// vacancyFor describes the room that evicting the pod would open on the node.
func (e *Evictor) vacancyFor(need capacity.Need, node *corev1.Node) vacancy {
	next := vacancy{pod: need.Pod, ref: need.Workload.Ref, node: node, since: time.Now(), filledAt: e.scheduled(need.Workload)}
	for _, open := range e.vacancies {
		if open.ref == next.ref {
			next.filledAt = max(next.filledAt, open.filledAt)
		}
	}
	return next
}

// outOfTurn holds an eviction while another's replacement is still to be scheduled, if the
// scheduler could give one of them the other's room and leave the other a room that does not fit.
func (e *Evictor) outOfTurn(next vacancy) (run.Obstacle, bool) {
	for _, open := range e.vacancies {
		if next.node != nil && open.ref != next.ref && (displaces(open, next) || displaces(next, open)) {
			return run.Obstacle{
				What:  "pod " + cluster.PodName(next.pod) + " waits until the replacement of " + cluster.PodName(open.pod) + " has a node",
				Until: open.since.Add(turnLasts),
			}, true
		}
	}
	return run.Obstacle{}, false
}

func (e *Evictor) forgetFilled(view *cluster.View) {
	e.vacancies = slices.DeleteFunc(e.vacancies, func(v vacancy) bool {
		w := view.Workloads.Get(v.ref)
		return w == nil || e.scheduled(w) >= v.filledAt || time.Since(v.since) > turnLasts
	})
}

// displaces reports whether a's replacement could take b's room, while b's might not do with a's.
func displaces(a, b vacancy) bool {
	return cluster.Suits(&a.pod.Spec, b.node) && (!cluster.Suits(&b.pod.Spec, a.node) || isChoosy(b.pod) || needsMore(b.pod, a.pod))
}

// isChoosy reports whether more than a node's labels and taints decides if the pod can run there.
func isChoosy(pod *corev1.Pod) bool {
	affinity := pod.Spec.Affinity
	hard := func(c corev1.TopologySpreadConstraint) bool { return c.WhenUnsatisfiable == corev1.DoNotSchedule }
	return affinity != nil && (affinity.PodAffinity != nil || affinity.PodAntiAffinity != nil) ||
		slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, hard) || cluster.HasVolumeClaim(pod)
}

func needsMore(pod, than *corev1.Pod) bool {
	other := resource.PodRequests(than, resource.PodResourcesOptions{})
	for name, quantity := range resource.PodRequests(pod, resource.PodResourcesOptions{}) {
		if quantity.Cmp(other[name]) > 0 {
			return true
		}
	}
	return false
}
