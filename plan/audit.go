package plan

import (
	"slices"

	policyv1 "k8s.io/api/policy/v1"

	"github.com/karpentermigrate/karpenter-migrate/plan/internal/audit"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

func (b *builder) auditWorkloads() {
	in := audit.Input{
		Cluster: &b.snapshot.Kubernetes, AWS: &b.snapshot.AWS, Workloads: b.workloads, Moves: map[workload.Ref]audit.Move{},
		IsPlanned: func(pdb *policyv1.PodDisruptionBudget) bool { return isOurs(pdb) },
	}
	if b.autoscaler != nil {
		in.ExpendableCutoff = &b.autoscaler.ExpendableCutoff
	}
	for _, pool := range b.pools {
		in.Pools = append(in.Pools, pool.NodePool)
		in.NodeRoles = append(in.NodeRoles, pool.NodeClass.Spec.Role)
	}
	for _, g := range b.groups {
		in.Groups = append(in.Groups, audit.Group{
			Name: g.Name, RoleARN: g.RoleARN, Owner: g.Owner, Managed: g.Managed, Drained: g.drains(), Retired: g.planned.Role == Migrated,
		})
	}
	for _, m := range b.movers {
		if m.planned.Move == workload.Stay {
			continue
		}
		var pools []string
		for _, g := range m.hosts {
			pools = append(pools, g.planned.Pools...)
		}
		slices.Sort(pools)
		in.Moves[m.Ref] = audit.Move{
			How: m.planned.Move, Drained: m.drained, Pools: slices.Compact(pools),
			DoNotDisrupt: m.planned.DoNotDisrupt || m.annotateEarly, MayRespread: m.planned.MayRespread,
		}
	}
	b.report(audit.Run(in)...)
}
