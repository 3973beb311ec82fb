package step

import (
	"slices"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/objects"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// noteDrift counts the running nodes that Karpenter would call drifted after the change, and says so.
func (w *World) noteDrift(before, after *unstructured.Unstructured) (string, error) {
	if before == nil {
		return "", nil
	}
	from, err := objects.Typed(before)
	if err != nil {
		return "", err
	}
	to, err := objects.Typed(after)
	if err != nil {
		return "", err
	}
	var drifted []*corev1.Node
	switch {
	case to.NodePool != nil:
		drifted = w.view.NodesWhere(driftedByPool(from.NodePool, to.NodePool))
	case to.NodeClass != nil && classDrifts(from.NodeClass, to.NodeClass):
		drifted = w.view.NodesWhere(func(node *corev1.Node) bool { return w.classOf(node) == to.NodeClass.Name })
	}
	if len(drifted) == 0 {
		return "", nil
	}
	for _, node := range drifted {
		w.Drifted.Insert(node.Name)
	}
	return "drifts " + wording.Count(len(drifted), "running node") + ", which Karpenter replaces from finalize on", nil
}

// driftedByPool overlooks the migration taint: the nodes that have it are removed in finalize anyway.
func driftedByPool(from, to *karpv1.NodePool) func(*corev1.Node) bool {
	static := withoutMigrationTaint(from).Hash() != withoutMigrationTaint(to).Hash()
	allows := func(pool *karpv1.NodePool, node *corev1.Node) bool {
		required := scheduling.NewNodeSelectorRequirementsWithMinValues(pool.Spec.Template.Spec.Requirements...)
		return scheduling.NewLabelRequirements(node.Labels).IsCompatible(required, scheduling.AllowUndefinedWellKnownLabels)
	}
	return func(node *corev1.Node) bool {
		return cluster.PoolOf(node) == to.Name && (static || allows(from, node) && !allows(to, node))
	}
}

// classDrifts takes any change of a selector for drift, since only AWS knows what it selects.
func classDrifts(from, to *awsv1.EC2NodeClass) bool {
	selectors := func(spec awsv1.EC2NodeClassSpec) awsv1.EC2NodeClassSpec {
		return awsv1.EC2NodeClassSpec{
			AMISelectorTerms: spec.AMISelectorTerms, SubnetSelectorTerms: spec.SubnetSelectorTerms,
			SecurityGroupSelectorTerms: spec.SecurityGroupSelectorTerms, CapacityReservationSelectorTerms: spec.CapacityReservationSelectorTerms,
		}
	}
	return from.Hash(nil) != to.Hash(nil) || !equality.Semantic.DeepEqual(selectors(from.Spec), selectors(to.Spec))
}

func (w *World) classOf(node *corev1.Node) (class string) {
	if pool := w.stored[poolSubject(cluster.PoolOf(node))]; pool != nil {
		class, _, _ = unstructured.NestedString(pool.Object, "spec", "template", "spec", "nodeClassRef", "name")
	}
	return class
}

func withoutMigrationTaint(pool *karpv1.NodePool) *karpv1.NodePool {
	pool = pool.DeepCopy()
	taints := &pool.Spec.Template.Spec.Taints
	*taints = slices.DeleteFunc(*taints, func(taint corev1.Taint) bool { return taint.Key == workload.MigrationTaintKey })
	if len(*taints) == 0 {
		// Karpenter's hash tells an empty list from none.
		*taints = nil
	}
	return pool
}
