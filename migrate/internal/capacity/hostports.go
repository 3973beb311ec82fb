package capacity

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
)

// reserveHostPorts keeps the placeholder apart from every pod and placeholder that has one of the pod's host ports.
// Taking the ports would do the same, but Pod Security forbids that.
func reserveHostPorts(placeholder, pod *corev1.Pod, view *cluster.View) {
	ports := hostPortLabels(pod)
	if len(ports) == 0 {
		return
	}
	apart := &placeholder.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	for _, port := range ports {
		placeholder.Labels[port] = "true"
		*apart = append(*apart, among(map[string]string{port: "true"}, corev1.LabelHostname))
	}
	for _, w := range view.Workloads.All {
		if rival, found := lo.Find(w.Pods, func(other *corev1.Pod) bool { return lo.Some(hostPortLabels(other), ports) }); found {
			*apart = append(*apart, replicasOf(rival, w))
		}
	}
}

// hostPortLabels returns a label key for each of the pod's host ports.
func hostPortLabels(pod *corev1.Pod) (keys []string) {
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, port := range container.Ports {
			if port.HostPort != 0 {
				protocol := strings.ToLower(string(cmp.Or(port.Protocol, corev1.ProtocolTCP)))
				keys = append(keys, fmt.Sprintf("karpenter-migrate/port-%s-%d", protocol, port.HostPort))
			}
		}
	}
	return keys
}
