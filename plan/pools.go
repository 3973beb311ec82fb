package plan

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/nodepool"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/placement"
)

func (b *builder) convertGroups() {
	converted := nodepool.Convert(b.conversionInput())
	b.pools, b.validator = converted.Pools, converted.Validator
	poolGroup := map[string]*group{}
	for _, pool := range b.pools {
		metav1.SetMetaDataLabel(&pool.NodePool.ObjectMeta, ManagedByLabel, ManagedBy)
		metav1.SetMetaDataLabel(&pool.NodeClass.ObjectMeta, ManagedByLabel, ManagedBy)
		b.poolTargets.All = append(b.poolTargets.All, placement.Pool(pool.NodePool))
		for _, name := range pool.Groups {
			planned := b.byName[name].planned
			planned.Pools = append(planned.Pools, pool.NodePool.Name)
		}
		poolGroup[pool.NodePool.Name] = b.byName[pool.Groups[0]]
	}
	// A pod that has already moved still counts towards the group that it left.
	b.leftGroup = map[string]*group{}
	for _, node := range b.snapshot.Kubernetes.Nodes {
		if g := poolGroup[node.Labels[karpv1.NodePoolLabelKey]]; g != nil {
			b.leftGroup[node.Name] = g
		}
	}
	for _, g := range b.groups {
		if g.kept() {
			g.planned.Ledger = nil
			continue
		}
		g.planned.Ledger = slices.Concat(converted.Ledgers[g.Name], g.planned.Ledger)
		b.reportLedger(g.subject(), g.planned.Ledger)
	}
}

func (b *builder) conversionInput() nodepool.Input {
	k := &b.snapshot.Kubernetes
	in := nodepool.Input{
		Inventory: &b.snapshot.AWS, DaemonSets: k.DaemonSets, CRDs: k.CRDs,
		SelectedLabels: b.selectedLabels(), KarpenterVersion: b.plan.Karpenter.Version,
		Scaling: map[string]nodegroup.Scaling{}, Overrides: map[string]nodepool.Override{},
		Improve: nodepool.Improve(b.config.Improve),
	}
	for _, g := range b.groups {
		if g.kept() {
			continue
		}
		o := b.config.Groups[g.Name]
		in.Groups, in.Scaling[g.Name] = append(in.Groups, g.Group), g.scaling
		in.Overrides[g.Name] = nodepool.Override{
			Role: o.Role, InstanceProfile: o.InstanceProfile, AMIFamily: o.AMIFamily, AMI: o.AMI,
			InstanceTypes: o.InstanceTypes, MaxPods: o.MaxPods, UserData: o.UserData,
		}
	}
	for _, pool := range k.NodePools {
		in.TakenNames = append(in.TakenNames, pool.Name)
	}
	for _, class := range k.NodeClasses {
		in.TakenNames = append(in.TakenNames, class.Name)
	}
	return in
}

// selectedLabels returns the node labels that decide where some workload goes.
func (b *builder) selectedLabels() []string {
	keys := map[string]bool{}
	for _, w := range b.workloads.All {
		// The controller never runs on a pool, whatever labels the pool has.
		if w != b.controller {
			for _, key := range placement.Keys(&w.Template.Spec) {
				keys[key] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(keys))
}
