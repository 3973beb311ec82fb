package plan

import (
	"fmt"
	"maps"
	"slices"

	"github.com/aws/karpenter-provider-aws/pkg/providers/instancetype"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/nodepool"
	"github.com/karpentermigrate/karpenter-migrate/plan/config"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/placement"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/spelling"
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
		b.reportLedger(g.subject(), b.withoutEchoes(g))
		b.checkInstanceTypes(g)
	}
}

// templateEchoes are the codes of what a launch template would have shown.
var templateEchoes = []string{
	"ami-unknown", "ami-family-unknown", "capacity-block-unknown", "instance-types-unknown", "limits-unknown",
	"role-unknown", "security-groups-unknown",
}

// withoutEchoes returns the group's ledger, less what only follows from a missing launch template.
// Once that blocker is waived the rest are back, since they are then all that stops a group with no pool.
func (b *builder) withoutEchoes(g *group) []nodegroup.Entry {
	const cause = "launch-template-missing"
	ledger := g.planned.Ledger
	missing := slices.ContainsFunc(ledger, func(entry nodegroup.Entry) bool { return entry.Code == cause })
	if !missing || slices.ContainsFunc(b.config.Waive, func(w config.Waiver) bool { return w.Covers(cause, g.subject()) }) {
		return ledger
	}
	return slices.DeleteFunc(slices.Clone(ledger), func(entry nodegroup.Entry) bool { return slices.Contains(templateEchoes, entry.Code) })
}

// checkInstanceTypes looks for mistyped names in the config. A type can be newer
// than this program, so they are findings, which can be waived, and not errors.
func (b *builder) checkInstanceTypes(g *group) {
	configured := b.config.Groups[g.Name].InstanceTypes
	if len(configured) == 0 {
		return
	}
	known := sets.KeySet(instancetype.Limits).Insert(g.InstanceTypes...)
	for _, info := range b.snapshot.AWS.InstanceTypes {
		known.Insert(string(info.InstanceType))
	}
	for _, name := range configured {
		if known.Has(name) {
			continue
		}
		ending := "."
		if closest := spelling.Closest(name, sets.List(known)); closest != "" {
			ending = fmt.Sprintf("; did you mean %q?", closest)
		}
		b.report(finding.New("instance-type-not-found", g.subject(),
			"The config gives it the instance type %q, which neither the input nor Karpenter %s knows%s", name, newestKarpenter, ending))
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
