package balancer

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

const (
	typeAnnotation       = "service.beta.kubernetes.io/aws-load-balancer-type"
	targetTypeAnnotation = "service.beta.kubernetes.io/aws-load-balancer-nlb-target-type"
	nodeLabelsAnnotation = "service.beta.kubernetes.io/aws-load-balancer-target-node-labels"
	albTargetAnnotation  = "alb.ingress.kubernetes.io/target-type"

	controllerClass, autoModeClass = "service.k8s.aws/nlb", "eks.amazonaws.com/nlb"
)

// mayTargetNodes reports whether a load balancer of AWS's could reach the Service through node ports.
// An Ingress or a TargetGroupBinding with instance targets needs a NodePort Service, so neither has to be read.
func mayTargetNodes(service *corev1.Service) bool {
	if service.Spec.Type == corev1.ServiceTypeNodePort {
		return service.Annotations[albTargetAnnotation] != "ip"
	}
	class, target := service.Spec.LoadBalancerClass, service.Annotations[targetTypeAnnotation]
	switch {
	case service.Spec.Type != corev1.ServiceTypeLoadBalancer || service.Annotations[typeAnnotation] == "nlb-ip":
		return false
	case class != nil && *class == autoModeClass:
		return target == "instance"
	case class != nil:
		return *class == controllerClass && target != "ip"
	}
	// The cloud provider's own controller knows no IP targets, whatever the annotation says.
	return service.Annotations[typeAnnotation] != "external" || target != "ip"
}

// mayBeClassic reports whether the Service could have a Classic Load Balancer, which has no target group.
func mayBeClassic(service *corev1.Service) bool {
	return service.Spec.Type == corev1.ServiceTypeLoadBalancer && service.Spec.LoadBalancerClass == nil &&
		!slices.Contains([]string{"nlb", "external"}, service.Annotations[typeAnnotation])
}

func hasNodePort(service *corev1.Service, port int32) bool {
	return slices.ContainsFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.NodePort == port })
}

// isLocal reports whether a node serves the Service only through pods of its own.
func isLocal(service *corev1.Service) bool {
	return service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal && len(service.Spec.Selector) > 0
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
