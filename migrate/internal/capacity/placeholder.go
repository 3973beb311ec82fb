package capacity

import (
	"context"
	"maps"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/resource"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

const (
	// standsForAnnotation names the pod that a placeholder holds room for.
	standsForAnnotation = "karpenter-migrate/stands-for"
	// leavingAnnotation names the pool that the pod leaves, when it is bound for a group.
	leavingAnnotation = "karpenter-migrate/leaving"
)

// placeholderFor returns a pod that fits exactly where the need's replacement will.
func (c *Reserver) placeholderFor(ctx context.Context, view *cluster.View, need Need) (*corev1.Pod, error) {
	source := need.Pod.DeepCopy()
	replacement := &corev1.PodTemplateSpec{ObjectMeta: source.ObjectMeta, Spec: source.Spec}
	if need.Edit != nil {
		need.Edit(replacement)
	}
	node := view.Node(source.Spec.NodeName)
	if node == nil {
		node = &corev1.Node{}
	}

	pod := c.idlePod(ShortHash(need.kin().String()))
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, standsForAnnotation, cluster.PodName(source))
	pod.Spec.Containers[0].Resources = requirementsOf(source)
	pod.Spec.NodeSelector = replacement.Spec.NodeSelector
	pod.Spec.Tolerations = tolerationsOf(&replacement.Spec, node)
	pod.Spec.Affinity = &corev1.Affinity{}
	if affinity := replacement.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
		pod.Spec.Affinity.NodeAffinity = &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution,
		}
	}
	mirrorNeighbours(pod, source, need.Workload)
	reserveHostPorts(pod, source, view)

	if need.On != nil {
		pod.Spec.NodeSelector = lo.Assign(pod.Spec.NodeSelector, map[string]string{corev1.LabelHostname: need.On.Labels[corev1.LabelHostname]})
		return pod, nil
	}
	like := map[string]string{}
	for _, key := range []string{corev1.LabelOSStable, corev1.LabelArchStable} {
		like[key] = node.Labels[key]
	}
	toGroups := workload.AvoidsKarpenter(&replacement.Spec) || c.run.Backward && !workload.Pin.In(replacement)
	// Karpenter launches in any zone it is asked to. A group cannot be asked, so only insist where it matters.
	if !toGroups || boundToZone(source) {
		like[corev1.LabelTopologyZone] = node.Labels[corev1.LabelTopologyZone]
	}
	maps.Copy(like, need.Domain)
	for _, key := range slices.Sorted(maps.Keys(like)) {
		if like[key] != "" {
			workload.RequireNode(&pod.Spec, corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{like[key]}})
		}
	}

	side := corev1.NodeSelectorRequirement{Key: karpv1.NodePoolLabelKey, Operator: corev1.NodeSelectorOpDoesNotExist}
	if toGroups {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, leavingAnnotation, cluster.PoolOf(node))
	} else {
		pools, err := c.poolsFor(ctx, view, pod, node)
		if err != nil {
			return nil, err
		}
		side.Operator, side.Values = corev1.NodeSelectorOpIn, pools
		if len(pools) == 0 {
			side.Operator = corev1.NodeSelectorOpExists
		}
		// One that has to be near another pod belongs on that pod's new node, sealed or not.
		if c.overlaps && !followsAnother(pod) {
			avoidSeals(pod)
		}
	}
	workload.RequireNode(&pod.Spec, side)
	return pod, nil
}

// poolsFor returns the pools that are like the node and would take the placeholder.
func (c *Reserver) poolsFor(ctx context.Context, view *cluster.View, pod *corev1.Pod, node *corev1.Node) ([]string, error) {
	_, err := c.run.Members(ctx, view)
	if err == nil && c.pools == nil {
		c.pools, err = cluster.List[karpv1.NodePool](ctx, c.run.Cluster, cluster.NodePools)
	}
	if err != nil {
		return nil, err
	}
	alike := []string{cluster.PoolOf(node)}
	for _, group := range c.run.Plan.Groups {
		if group.Name == c.run.GroupOf(node) || slices.Contains(group.Pools, cluster.PoolOf(node)) {
			alike = group.Pools
		}
	}
	var names []string
	for _, pool := range c.pools {
		if slices.Contains(alike, pool.Name) && !IsProbePool(pool) && !workload.PoolIsClosed(pool) && workload.PoolAdmits(pool, &pod.Spec) {
			names = append(names, pool.Name)
		}
	}
	// A mixed group has a pool of each kind. A spot node's pods leave the on-demand share to the others,
	// which Karpenter sends there by its weight. They are not pinned to it, as it may be full.
	spot := slices.IndexFunc(c.pools, func(pool *karpv1.NodePool) bool {
		return slices.Contains(names, pool.Name) && workload.PoolLabels(pool).Get(karpv1.CapacityTypeLabelKey).Has(karpv1.CapacityTypeSpot)
	})
	if spot >= 0 && isSpot(node) {
		return []string{c.pools[spot].Name}, nil
	}
	return names, nil
}

func isSpot(node *corev1.Node) bool {
	return node.Labels["eks.amazonaws.com/capacityType"] == "SPOT" || node.Labels["node.kubernetes.io/lifecycle"] == "spot" ||
		node.Labels[karpv1.CapacityTypeLabelKey] == karpv1.CapacityTypeSpot
}

func requirementsOf(pod *corev1.Pod) corev1.ResourceRequirements {
	return withLimits(resource.PodRequests(pod, resource.PodResourcesOptions{}))
}

// tolerationsOf narrows a toleration of every taint to the taints that the pod
// lives with, or its placeholder would settle on a node that is being emptied.
func tolerationsOf(spec *corev1.PodSpec, node *corev1.Node) []corev1.Toleration {
	var tolerations []corev1.Toleration
	for _, toleration := range spec.Tolerations {
		if toleration.Key != "" && toleration.Key != corev1.TaintNodeUnschedulable {
			tolerations = append(tolerations, toleration)
		}
	}
	for _, taint := range node.Spec.Taints {
		leaving := taint.Key == corev1.TaintNodeUnschedulable || taint.Key == workload.MigrationTaintKey
		if !leaving && workload.Tolerates(spec, taint) && !workload.Tolerates(&corev1.PodSpec{Tolerations: tolerations}, taint) {
			tolerations = append(tolerations, corev1.Toleration{Key: taint.Key, Operator: corev1.TolerationOpExists})
		}
	}
	return tolerations
}

func boundToZone(pod *corev1.Pod) bool {
	return cluster.HasVolumeClaim(pod) ||
		slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
			return c.TopologyKey == corev1.LabelTopologyZone && c.WhenUnsatisfiable == corev1.DoNotSchedule
		})
}
