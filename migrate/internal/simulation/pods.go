package simulation

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

func isFinished(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodSucceeded }

func isLive(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil && !isFinished(pod) }

func isReady(pod *corev1.Pod) bool { return isLive(pod) && pod.Status.Phase == corev1.PodRunning }

func isPending(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" }

func isNodeReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

func ownerKind(pod *corev1.Pod) string {
	return ptr.Deref(metav1.GetControllerOfNoCopy(pod), metav1.OwnerReference{}).Kind
}

// running returns a ready pod whose image has the text, or nil.
func (c *Cluster) running(image string) *corev1.Pod {
	for _, pod := range all[*corev1.Pod](c) {
		if isReady(pod) && strings.Contains(pod.Spec.Containers[0].Image, image) {
			return pod
		}
	}
	return nil
}

var notReady = corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule}

// register adds a node that is not ready yet.
func (c *Cluster) register(node *corev1.Node) {
	node.Spec.Taints = append(slices.Clip(node.Spec.Taints), notReady)
	c.put(node)
}

func (c *Cluster) runKubelets() {
	for _, node := range all[*corev1.Node](c) {
		if !isNodeReady(node) && c.waited("start", node.Name, nodeStart) {
			edit(c, node, func(node *corev1.Node) {
				node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t == notReady })
				node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
			})
		}
	}
	for _, pod := range all[*corev1.Pod](c) {
		switch uid := string(pod.UID); {
		case isPending(pod):
		case named[*corev1.Node](c, "", pod.Spec.NodeName) == nil:
			c.remove(pod)
		case isFinished(pod):
		case pod.DeletionTimestamp != nil:
			// Every pod uses the whole of its grace period.
			if c.waited("stop", uid, time.Until(pod.DeletionTimestamp.Time)) {
				c.remove(pod)
			}
		case !isReady(pod):
			if c.waited("start", uid, podStart) {
				c.report(pod, corev1.PodRunning, corev1.ConditionTrue)
			}
		case pod.Spec.RestartPolicy == corev1.RestartPolicyNever && c.waited("run", uid, JobRun):
			c.report(pod, corev1.PodSucceeded, corev1.ConditionFalse)
		}
	}
}

func (c *Cluster) report(pod *corev1.Pod, phase corev1.PodPhase, ready corev1.ConditionStatus) {
	next := *pod
	next.Status = corev1.PodStatus{Phase: phase, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}}
	c.put(&next)
}

func (c *Cluster) deletePod(pod *corev1.Pod, grace *int64) {
	seconds := *cmp.Or(grace, pod.Spec.TerminationGracePeriodSeconds, ptr.To[int64](corev1.DefaultTerminationGracePeriodSeconds))
	if seconds == 0 || isPending(pod) || isFinished(pod) {
		c.remove(pod)
	} else if pod.DeletionTimestamp == nil {
		next := *pod
		next.DeletionTimestamp = ptr.To(metav1.NewTime(time.Now().Add(time.Duration(seconds) * time.Second)))
		c.put(&next)
	}
}

func (c *Cluster) evict(pod *corev1.Pod, options metav1.DeleteOptions) error {
	if wanted := options.Preconditions; wanted != nil && wanted.UID != nil && *wanted.UID != pod.UID {
		return apierrors.NewConflict(corev1.Resource("pods"), pod.Name, errors.New("another pod has taken its name"))
	}
	pdbs := slices.DeleteFunc(all[*policyv1.PodDisruptionBudget](c), func(pdb *policyv1.PodDisruptionBudget) bool {
		return !isLive(pod) || pdb.Namespace != pod.Namespace || !matches(pdb.Spec.Selector, pod)
	})
	switch {
	case len(pdbs) > 1:
		return apierrors.NewInternalError(errors.New("this pod has more than one PodDisruptionBudget"))
	case len(pdbs) == 0 || !isReady(pod):
	case pdbs[0].Status.DisruptionsAllowed == 0 || pdbs[0].Status.ObservedGeneration < pdbs[0].Generation:
		return apierrors.NewTooManyRequests("Cannot evict pod as it would violate the pod's disruption budget.", 0)
	default:
		edit(c, pdbs[0], func(pdb *policyv1.PodDisruptionBudget) { pdb.Status.DisruptionsAllowed-- })
	}
	c.deletePod(edit(c, pod, func(pod *corev1.Pod) {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue})
	}), options.GracePeriodSeconds)
	return nil
}

func matches(selector *metav1.LabelSelector, pod *corev1.Pod) bool {
	// Parsing a selector validates it, which is slow.
	if selector != nil && len(selector.MatchExpressions) == 0 {
		return labels.ValidatedSetSelector(selector.MatchLabels).Matches(labels.Set(pod.Labels))
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(labels.Set(pod.Labels))
}

// runBudgets takes each PDB to cover one workload.
func (c *Cluster) runBudgets() {
	pods := all[*corev1.Pod](c)
	for _, pdb := range all[*policyv1.PodDisruptionBudget](c) {
		status := policyv1.PodDisruptionBudgetStatus{ObservedGeneration: pdb.Generation}
		for _, pod := range pods {
			if pod.Namespace == pdb.Namespace && matches(pdb.Spec.Selector, pod) {
				status.ExpectedPods = cmp.Or(c.scaleOf(pod), status.ExpectedPods+1)
				if isReady(pod) {
					status.CurrentHealthy++
				}
			}
		}
		status.DesiredHealthy = share(pdb.Spec.MinAvailable, status.ExpectedPods, true)
		if pdb.Spec.MaxUnavailable != nil {
			status.DesiredHealthy = max(0, status.ExpectedPods-share(pdb.Spec.MaxUnavailable, status.ExpectedPods, true))
		}
		status.DisruptionsAllowed = max(0, status.CurrentHealthy-status.DesiredHealthy)
		setStatus(c, pdb, status, func(o *policyv1.PodDisruptionBudget) *policyv1.PodDisruptionBudgetStatus { return &o.Status })
	}
}

// scaleOf returns the replicas of the pod's Deployment or StatefulSet, or 0.
func (c *Cluster) scaleOf(pod *corev1.Pod) int32 {
	owner := ptr.Deref(metav1.GetControllerOfNoCopy(pod), metav1.OwnerReference{})
	if set := named[*appsv1.StatefulSet](c, pod.Namespace, owner.Name); set != nil {
		return *set.Spec.Replicas
	}
	if set := named[*appsv1.ReplicaSet](c, pod.Namespace, owner.Name); set != nil && len(set.OwnerReferences) > 0 {
		if deployment := named[*appsv1.Deployment](c, pod.Namespace, set.OwnerReferences[0].Name); deployment != nil {
			return *deployment.Spec.Replicas
		}
	}
	return 0
}

func share(value *intstr.IntOrString, total int32, roundUp bool) int32 {
	count, _ := intstr.GetScaledValueFromIntOrPercent(value, int(total), roundUp) // No value is none.
	return int32(count)
}
