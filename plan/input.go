package plan

import (
	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// checkInput says what the input leaves unknown.
func (b *builder) checkInput() {
	b.checkGaps()
	b.checkMissingKinds()
	b.checkGroupsCoverNodes()
}

func (b *builder) checkGaps() {
	for _, gap := range b.snapshot.Gaps {
		f := finding.New("read-failed", finding.ClusterSubject, "Could not read %s: %s", gap.What, gap.Reason)
		if gap.Optional {
			f = finding.New("optional-read-failed", finding.ClusterSubject, "Could not read %s: %s", gap.What, gap.Reason)
		}
		if gap.Permission != "" {
			f = f.WithFix("Grant %s, and plan again.", gap.Permission)
		}
		b.report(f)
	}
}

func (b *builder) checkMissingKinds() {
	k := &b.snapshot.Kubernetes
	partial := func(lacks bool, what, consequence, command string) {
		if lacks {
			b.report(finding.New("input-partial", finding.ClusterSubject, "The input has no %s, so %s.", what, consequence).
				WithFix("Plan with --cluster, or add the output of:\n%s", command))
		}
	}
	partial(b.snapshot.AWS.Cluster == nil, "description of the cluster", "its version, network and security group are unknown",
		"aws eks describe-cluster --name CLUSTER")
	partial(len(k.Nodes) == 0, "nodes", "what runs on each group is unknown", "kubectl get nodes -o yaml")
	const workloads = "kubectl get pods,deployments,replicasets,statefulsets,daemonsets,jobs,cronjobs,pdb,hpa,pvc,pv -A -o yaml"
	partial(len(b.workloads.All) == 0, "workloads", "none is protected, shifted or checked", workloads)
	partial(len(b.workloads.All) > 0 && len(k.Pods) == 0, "pods", "templates stand in for them and bare pods go unseen", workloads)
	unseen := b.refs(func(m *mover) bool { return m.Object == nil && (m.Scalable() || m.Ref.Kind == workload.DaemonSet) })
	partial(len(unseen) > 0, "controller for the pods of "+wording.List(names(unseen)), "the plan cannot patch them", workloads)
}

func (b *builder) checkGroupsCoverNodes() {
	if len(b.groups) == 0 {
		b.report(finding.New("no-node-groups", finding.ClusterSubject, "The input has no node group, so the plan creates no pool."))
		return
	}
	var resolved []*nodegroup.Group
	for _, g := range b.groups {
		resolved = append(resolved, g.Group)
	}
	var strays []string
	for _, node := range nodegroup.Ungrouped(resolved, b.snapshot.Kubernetes.Nodes) {
		strays = append(strays, node.Name)
	}
	if len(strays) > 0 {
		b.report(finding.New("nodes-outside-groups", finding.ClusterSubject,
			"No group in the input accounts for %s: %s. The plan leaves them, and after cutover nothing scales them.",
			wording.Count(len(strays), "node"), wording.List(strays)))
	}
}
