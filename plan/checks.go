package plan

import (
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo/parallel"
	"k8s.io/utils/ptr"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/nodegroup/bootstrap"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// checkInput says what the input leaves unknown.
func (b *builder) checkInput() {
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
	partial(len(unseen) > 0, "controller for the pods of "+listed(names(unseen)), "the plan cannot patch them", workloads)

	if len(b.groups) == 0 {
		b.report(finding.New("no-node-groups", finding.ClusterSubject, "The input has no node group, so the plan creates no pool."))
		return
	}
	var resolved []*nodegroup.Group
	for _, g := range b.groups {
		resolved = append(resolved, g.Group)
	}
	var strays []string
	for _, node := range nodegroup.Ungrouped(resolved, k.Nodes) {
		strays = append(strays, node.Name)
	}
	if len(strays) > 0 {
		b.report(finding.New("nodes-outside-groups", finding.ClusterSubject,
			"No group in the input accounts for %s: %s. The plan leaves them, and after cutover nothing scales them.", counted(len(strays), "node"), listed(strays)))
	}
}

// checkObjects validates the pools' held form. Convert has validated the classes and the lasting
// form, and the open one is the held one less a taint, or with another limit.
func (b *builder) checkObjects() {
	held := b.poolObjects(b.heldForm)
	for i, err := range parallel.Map(held, func(pool Object, _ int) error { return b.validator.Validate(pool) }) {
		if err != nil {
			b.report(finding.New("pool-form-invalid", held[i].String(), "The API server would reject it in %s: %v", Coexist, err))
		}
	}
}

// checkOwners raises one finding for all the patched objects that a tool could put back.
func (b *builder) checkOwners() {
	byTool, reverts := map[string][]workload.Ref{}, false
	ca := b.plan.Autoscaler
	for _, m := range b.movers {
		patched := m.planned.Move == workload.Shift || m.planned.DoNotDisrupt || m.annotateEarly || b.needsToleration(m) ||
			m.planned.Move == workload.Surge && m.drained || ca != nil && ca.Deployment == m.Ref
		if owner := m.Owner(); patched && owner.Tool != "" {
			byTool[owner.Tool], reverts = append(byTool[owner.Tool], m.Ref), reverts || owner.Reverts
		}
	}
	var parts []string
	for _, tool := range slices.Sorted(maps.Keys(byTool)) {
		parts = append(parts, tool+" ("+listed(names(byTool[tool]))+")")
	}
	switch owners := strings.Join(parts, "; "); {
	case reverts:
		b.report(finding.New("owner-may-revert-patches", finding.ClusterSubject, "The plan patches objects that these tools own and may put back: %s.", owners))
	case owners != "":
		b.report(finding.New("upgrade-may-revert-patches", finding.ClusterSubject, "The plan patches objects that an upgrade by these tools would put back: %s.", owners))
	}
}

func (b *builder) checkSecrets() {
	// Searching is slow, and most texts are the same in every group.
	holdsSecret := map[string]bool{}
	search := func(text string) bool {
		if _, searched := holdsSecret[text]; !searched {
			_, holdsSecret[text] = bootstrap.MaskSecrets(text)
		}
		return holdsSecret[text]
	}
	for _, g := range b.groups {
		reported := slices.ContainsFunc(g.planned.Ledger, func(entry nodegroup.Entry) bool { return entry.Code == secretCode })
		if !reported && slices.ContainsFunc(b.quotedTexts(g), search) {
			b.report(finding.New(secretCode, g.subject(), "Its user data has what look like secrets, and the plan file holds them unmasked."))
		}
	}
}

// quotedTexts covers the ledger, which also quotes user data that no class holds.
func (b *builder) quotedTexts(g *group) []string {
	var texts []string
	for _, entry := range g.planned.Ledger {
		texts = append(texts, entry.Value, entry.Result, entry.Note)
	}
	for _, pool := range b.pools {
		if slices.Contains(pool.Groups, g.Name) {
			texts = append(texts, ptr.Deref(pool.NodeClass.Spec.UserData, ""))
		}
	}
	return texts
}

const secretCode = "user-data-secret"

// HoldsSecrets reports whether the plan file has likely secrets that no waiver accepts.
func (p *Plan) HoldsSecrets() bool {
	return slices.ContainsFunc(p.Findings, func(f finding.Finding) bool { return f.Code == secretCode && f.Waived == "" })
}

func names(refs []workload.Ref) []string {
	texts := make([]string, len(refs))
	for i, ref := range refs {
		texts[i] = ref.String()
	}
	return texts
}
