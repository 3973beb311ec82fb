package capacity

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// warningsLast is how long before a wait began a warning may still explain it.
const warningsLast = 5 * time.Minute

// noRoom is the obstacle of a placeholder that is not on a ready node.
func (c *Reserver) noRoom(placeholder *corev1.Pod, purpose string) run.Obstacle {
	if workload.AvoidsKarpenter(&placeholder.Spec) {
		return run.Obstacle{
			What:   "no node of a group has room for " + purpose,
			Fix:    "raise the maximum size of a group that suits the pod, or fix its launches",
			Detail: func(context.Context) string { return "Its placeholder " + cluster.Trouble(placeholder) },
		}
	}
	where := "no Karpenter node"
	if pools := requiredValues(placeholder, karpv1.NodePoolLabelKey); pools != "" {
		where = "no node of NodePool " + pools
	}
	if zone := requiredValues(placeholder, corev1.LabelTopologyZone); zone != "" {
		where += " in " + zone
	}
	return run.Obstacle{
		What:   where + " is ready for " + purpose,
		Fix:    "fix what keeps the pool from launching (EC2 capacity or quota, its limits, its class, Karpenter itself); Karpenter's log has more",
		Detail: func(ctx context.Context) string { return c.whyNoLaunch(ctx, placeholder) },
	}
}

func requiredValues(pod *corev1.Pod, key string) string {
	affinity := pod.Spec.Affinity
	if affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return pod.Spec.NodeSelector[key]
	}
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		for _, requirement := range slices.Backward(term.MatchExpressions) {
			if requirement.Key == key && requirement.Operator == corev1.NodeSelectorOpIn {
				return strings.Join(requirement.Values, " or ")
			}
		}
	}
	return ""
}

// whyNoLaunch finds Karpenter's own words for a launch that did not happen.
func (c *Reserver) whyNoLaunch(ctx context.Context, placeholder *corev1.Pod) string {
	if view, err := c.run.Cluster.View(ctx); err == nil {
		if karpenter, _ := plan.FindKarpenter(view.Deployments); karpenter != nil && karpenter.Status.ReadyReplicas == 0 {
			return "Karpenter's controller has no ready pod"
		}
	}
	var reasons []string
	aboutClaim := func(e *corev1.Event) bool { return e.InvolvedObject.Kind == "NodeClaim" }
	aboutPlaceholder := func(e *corev1.Event) bool {
		return e.InvolvedObject.Name == placeholder.Name && strings.Contains(e.Source.Component, "karpenter")
	}
	if event := c.lastWarning(ctx, metav1.NamespaceDefault, aboutClaim); event != nil {
		reasons = append(reasons, fmt.Sprintf("Karpenter's last failed launch: %s: %s", event.Reason, clip(event.Message)))
	}
	if event := c.lastWarning(ctx, plan.Namespace, aboutPlaceholder); event != nil {
		reasons = append(reasons, "Karpenter says: "+clip(event.Message))
	}
	claims, _ := cluster.List[karpv1.NodeClaim](ctx, c.run.Cluster, cluster.NodeClaims) // Without them the message only says less.
	for _, claim := range claims {
		if why := cluster.NotReady(claim.Status.Conditions, 0); why != "" && len(reasons) == 0 {
			reasons = append(reasons, fmt.Sprintf("NodeClaim %s is not ready: %s", claim.Name, clip(why)))
		}
	}
	if len(reasons) == 0 {
		return "Karpenter has neither launched a node for it nor said why; is its controller working?"
	}
	return strings.Join(reasons, ". ")
}

func (c *Reserver) lastWarning(ctx context.Context, namespace string, about func(*corev1.Event) bool) *corev1.Event {
	events, err := cluster.Once(ctx, func(ctx context.Context) (*corev1.EventList, error) {
		return c.run.Cluster.Kube.CoreV1().Events(namespace).List(ctx, metav1.ListOptions{FieldSelector: "type=" + corev1.EventTypeWarning})
	})
	if err != nil {
		return nil
	}
	var last *corev1.Event
	since := time.Now().Add(-c.run.Timeout - warningsLast)
	for i := range events.Items {
		if event := &events.Items[i]; about(event) && event.LastTimestamp.After(since) {
			last, since = event, event.LastTimestamp.Time
		}
	}
	return last
}

func clip(text string) string {
	const most = 300
	if runes := []rune(text); len(runes) > most {
		return string(runes[:most]) + "…"
	}
	return text
}
