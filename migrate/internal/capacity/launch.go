package capacity

import (
	"context"
	"strconv"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/utils/resources"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

func launchKey(i int) string { return "launch " + strconv.Itoa(i) }

// Launch asks Karpenter for the i-th new node of a batch, with one placeholder as large as all its pods.
// Their own would be packed in whatever way they came in. It returns an obstacle until the node is ready.
func (c *Reserver) Launch(ctx context.Context, view *cluster.View, i int, launch plan.Launch) (*corev1.Node, []run.Obstacle, error) {
	pod, placed, err := c.hold(ctx, view, launchKey(i), func() (*corev1.Pod, error) {
		pod, requests := c.idlePod("launch"), resources.RequestsForPods(launch.Pods...)
		delete(requests, corev1.ResourcePods)
		pod.Spec.Containers[0].Resources = withLimits(requests)
		// Where the pool leaves a label's value open, Karpenter takes it from these. And EKS gives an address on Windows only to a pod that selects it.
		for _, guest := range launch.Pods {
			pod.Spec.NodeSelector = lo.Assign(guest.Spec.NodeSelector, pod.Spec.NodeSelector)
		}
		pod.Spec.Tolerations = tolerationsOf(&launch.Pods[0].Spec, &corev1.Node{Spec: corev1.NodeSpec{Taints: launch.Taints}})
		pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{among(map[string]string{cluster.PlaceholderLabel: "launch"}, corev1.LabelHostname)},
		}}
		// Its pods may be kept off the running nodes by rules that it does not have.
		avoidSeals(pod)
		require := func(key string, values ...string) {
			if values[0] != "" {
				workload.RequireNode(&pod.Spec, corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values})
			}
		}
		require(karpv1.NodePoolLabelKey, launch.Pool)
		require(karpv1.CapacityTypeLabelKey, launch.CapacityType)
		require(corev1.LabelTopologyZone, launch.Zone)
		require(corev1.LabelInstanceTypeStable, launch.Types...)
		return pod, nil
	})
	if err != nil {
		return nil, nil, err
	}
	if !placed {
		return nil, []run.Obstacle{c.noRoom(pod, wording.Count(len(launch.Pods), "pod")+" of the next batch")}, nil
	}
	return view.Node(pod.Spec.NodeName), nil, nil
}

// PrepareLaunches seals the running nodes that a launch's placeholder would settle for. EndLaunches undoes it.
func (c *Reserver) PrepareLaunches(ctx context.Context, view *cluster.View, launches []plan.Launch) error {
	c.launching = true
	for _, node := range view.Nodes {
		if lo.SomeBy(launches, func(launch plan.Launch) bool { return hasRoomFor(view, node, launch) }) {
			if err := c.run.Cluster.ChangeNode(ctx, node.Name, setSeal); err != nil {
				return err
			}
		}
	}
	return nil
}

func hasRoomFor(view *cluster.View, node *corev1.Node, launch plan.Launch) bool {
	running := lo.Reject(view.PodsOn(node.Name), func(pod *corev1.Pod, _ int) bool { return workload.IsFinished(pod) })
	return cluster.PoolOf(node) == launch.Pool && lo.Contains(launch.Types, node.Labels[corev1.LabelInstanceTypeStable]) &&
		lo.Contains([]string{"", node.Labels[corev1.LabelTopologyZone]}, launch.Zone) && shareOf(node, append(running, launch.Pods...)...) <= 1
}

// EndLaunches frees the new nodes for their pods' own placeholders.
func (c *Reserver) EndLaunches(ctx context.Context, launches []plan.Launch) error {
	c.launching = false
	for i := range launches {
		if err := c.drop(ctx, launchKey(i)); err != nil {
			return err
		}
	}
	return unsealAll(ctx, c.run.Cluster)
}
