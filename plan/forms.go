package plan

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/nodepool"
	"github.com/karpentermigrate/karpenter-migrate/plan/config"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// poolObjects returns one form of every pool.
func (b *builder) poolObjects(form func(nodepool.Pool) *karpv1.NodePool) []Object {
	var objects []Object
	for _, pool := range b.pools {
		objects = append(objects, Object{NodePool: form(pool)})
	}
	return objects
}

func lastingForm(pool nodepool.Pool) *karpv1.NodePool { return pool.NodePool }

// openForm takes any pod, but disrupts none: consolidation would move pods back
// to the old nodes, and losing the taint marks every node as drifted.
func (b *builder) openForm(pool nodepool.Pool) *karpv1.NodePool {
	open := pool.NodePool.DeepCopy()
	disruption := &open.Spec.Disruption
	disruption.ConsolidationPolicy = karpv1.ConsolidationPolicyWhenEmpty
	disruption.ConsolidateAfter = karpv1.MustParseNillableDuration("5m")
	disruption.Budgets = append(disruption.Budgets, karpv1.Budget{
		Nodes: "0", Reasons: []karpv1.DisruptionReason{karpv1.DisruptionReasonDrifted},
	})

	// Tainted and untainted nodes each need the whole limit, and a node more in every zone for rollouts.
	const sides = 2
	zones := b.zoneCount(pool)
	for name, limit := range open.Spec.Limits {
		room := pool.LargestNode[name].DeepCopy()
		room.Mul(int64(zones))
		room.Add(limit)
		room.Mul(sides)
		open.Spec.Limits[name] = room
	}
	return open
}

func (b *builder) zoneCount(pool nodepool.Pool) int {
	var zones []string
	unplaced := 0
	for _, name := range pool.Groups {
		g := b.byName[name]
		zones = append(zones, g.Zones...)
		if len(g.Zones) == 0 {
			// Each subnet may be in a zone of its own.
			unplaced += len(g.Subnets)
		}
	}
	slices.Sort(zones)
	return max(1, len(slices.Compact(zones))+unplaced)
}

// heldForm takes no pod that was not sent to it.
func (b *builder) heldForm(pool nodepool.Pool) *karpv1.NodePool {
	held := b.openForm(pool)
	if b.config.Strategy == config.Taint {
		held.Spec.Template.Spec.Taints = append(held.Spec.Template.Spec.Taints, workload.MigrationTaint())
		return held
	}
	if held.Spec.Limits == nil {
		held.Spec.Limits = karpv1.Limits{}
	}
	held.Spec.Limits[corev1.ResourceCPU] = resource.MustParse("0")
	return held
}

// checkObjects validates what the held form changes in each pool. Convert has validated the classes
// and the lasting form, and the open one is the held one less a taint, or with another limit.
func (b *builder) checkObjects() {
	// Validating is slow, and many pools change alike.
	verdicts := map[string]error{}
	for _, held := range b.poolObjects(b.heldForm) {
		changes := withoutSelection(held.NodePool)
		key, _ := json.Marshal(changes.Spec) // The validator reports a pool that cannot be encoded.
		err, known := verdicts[string(key)]
		if !known {
			err = b.validator.Validate(changes)
			verdicts[string(key)] = err
		}
		if err != nil {
			b.report(finding.New("pool-form-invalid", held.String(), "The API server would reject it in %s: %v", Coexist, err))
		}
	}
}

// withoutSelection leaves out what says which nodes a pool launches, since no form changes that.
func withoutSelection(pool *karpv1.NodePool) *karpv1.NodePool {
	bare := pool.DeepCopy()
	template := &bare.Spec.Template
	template.ObjectMeta, template.Spec.NodeClassRef.Name = karpv1.ObjectMeta{}, "any"
	template.Spec.Requirements = []karpv1.NodeSelectorRequirementWithMinValues{}
	return bare
}
