package balancer

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

const nodeLabelsAnnotation = "service.beta.kubernetes.io/aws-load-balancer-target-node-labels"

func hasNodePort(service *corev1.Service, port int32) bool {
	return slices.ContainsFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.NodePort == port })
}

func selectsPod(service *corev1.Service, pod *corev1.Pod) bool {
	return pod.Namespace == service.Namespace && labels.ValidatedSetSelector(service.Spec.Selector).Matches(labels.Set(pod.Labels))
}

func selectsNode(service *corev1.Service, node *corev1.Node) bool {
	selector, err := labels.Parse(service.Annotations[nodeLabelsAnnotation])
	return err != nil || selector.Matches(labels.Set(node.Labels))
}

func byName(a, b *corev1.Service) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}
