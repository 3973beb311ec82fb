package simulation

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/resource"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
)

var cordon = corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}

// host is a node, real or planned, with its pods.
type host struct {
	*corev1.Node
	pods []*corev1.Pod
}

func (c *Cluster) hosts() []*host {
	var hosts []*host
	for _, node := range all[*corev1.Node](c) {
		hosts = append(hosts, &host{node, c.podsOn(node.Name)})
	}
	return hosts
}

func (c *Cluster) podsOn(node string) []*corev1.Pod {
	return slices.DeleteFunc(all[*corev1.Pod](c), func(pod *corev1.Pod) bool { return pod.Spec.NodeName != node || isFinished(pod) })
}

// planned returns a node that does not exist yet, with the DaemonSets that it would run.
func (c *Cluster) planned(node *corev1.Node) *host {
	h := &host{Node: node}
	for _, set := range all[*appsv1.DaemonSet](c) {
		if admits(node, &set.Spec.Template.Spec) {
			h.pods = append(h.pods, &corev1.Pod{Spec: set.Spec.Template.Spec})
		}
	}
	return h
}

func tolerates(spec *corev1.PodSpec, taints ...corev1.Taint) bool {
	_, repelled := corev1helpers.FindMatchingUntoleratedTaint(klog.Logger{}, taints, spec.Tolerations,
		func(t *corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule }, false)
	return !repelled
}

func admits(node *corev1.Node, spec *corev1.PodSpec) bool {
	if len(node.Spec.Taints) > 0 && !tolerates(spec, node.Spec.Taints...) {
		return false
	}
	return spec.Affinity == nil && len(spec.NodeSelector) == 0 || selects(nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: *spec}), node)
}

func selects(affinity nodeaffinity.RequiredNodeAffinity, node *corev1.Node) bool {
	selected, err := affinity.Match(node)
	return err == nil && selected
}

// place returns the emptiest of the candidates that can run the pod, or nil.
func place(pod *corev1.Pod, candidates, everywhere []*host) (best *host) {
	affinity := nodeaffinity.GetRequiredNodeAffinity(pod)
	for _, h := range candidates {
		open := tolerates(&pod.Spec, h.Spec.Taints...) && (!h.Spec.Unschedulable || tolerates(&pod.Spec, cordon))
		if open && (best == nil || len(h.pods) < len(best.pods)) && selects(affinity, h.Node) && h.hasRoom(pod) && !h.clashes(pod, everywhere) {
			best = h
		}
	}
	return best
}

func (h *host) hasRoom(pod *corev1.Pod) bool {
	var milliCPU, memory int64
	for _, p := range append(slices.Clip(h.pods), pod) {
		requests := resource.PodRequests(p, resource.PodResourcesOptions{})
		milliCPU, memory = milliCPU+requests.Cpu().MilliValue(), memory+requests.Memory().Value()
	}
	room := h.Status.Allocatable
	return milliCPU <= room.Cpu().MilliValue() && memory <= room.Memory().Value() && int64(len(h.pods)) < room.Pods().Value()
}

// clashes reports whether required anti-affinity, the pod's or another's, keeps it off the host.
func (h *host) clashes(pod *corev1.Pod, everywhere []*host) bool {
	for _, other := range append(slices.Clip(everywhere), h) {
		for _, neighbour := range other.pods {
			if refuses(pod, neighbour, h, other) || refuses(neighbour, pod, h, other) {
				return true
			}
		}
	}
	return false
}

func refuses(pod, neighbour *corev1.Pod, here, there *host) bool {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.PodAntiAffinity == nil {
		return false
	}
	terms := pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	return slices.ContainsFunc(terms, func(term corev1.PodAffinityTerm) bool {
		inScope := slices.Contains(term.Namespaces, neighbour.Namespace) || len(term.Namespaces) == 0 && pod.Namespace == neighbour.Namespace
		return inScope && here.Labels[term.TopologyKey] == there.Labels[term.TopologyKey] && matches(term.LabelSelector, neighbour)
	})
}

func (c *Cluster) pending() []*corev1.Pod {
	return slices.DeleteFunc(all[*corev1.Pod](c), func(pod *corev1.Pod) bool { return !isPending(pod) })
}

func (c *Cluster) runScheduler() {
	pending := c.pending()
	if len(pending) == 0 {
		return
	}
	hosts := c.hosts()
	for _, pod := range pending {
		next := *pod
		if h := place(pod, hosts, hosts); h != nil {
			next.Spec.NodeName, next.Status.Conditions = h.Name, nil
			h.pods = append(h.pods, &next)
			c.put(&next)
		} else if len(pod.Status.Conditions) == 0 {
			next.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable}}
			c.put(&next)
		}
	}
}
