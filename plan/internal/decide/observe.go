package decide

import (
	"errors"
	"slices"

	"github.com/samber/lo"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup/autoscaler"
	"github.com/karpentermigrate/karpenter-migrate/nodepool/likeness"
	"github.com/karpentermigrate/karpenter-migrate/plan/config"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/selection"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// Input is the config, and the cluster as it would be without the migration's own changes.
type Input struct {
	Config    config.Config
	Snapshot  *snapshot.Snapshot
	Workloads *workload.Set
	// Autoscaler and Controller, which is Karpenter's, are nil when absent.
	Autoscaler         *autoscaler.Autoscaler
	Controller         *workload.Workload
	ControllerSettings map[string]string
	// Selectors is whatever selects nodes, but for the controller: that never runs on a pool, whatever labels it has.
	Selectors *selection.Set
	// KarpenterVersion is the release to write manifests for.
	KarpenterVersion string
	Karpenter        likeness.Karpenter

	applied applied
	// reachesIAM is set when Karpenter has been seen to make an instance profile.
	reachesIAM bool
}

// Observe finds the workloads, the two autoscalers and what plans have applied so far.
func Observe(s *snapshot.Snapshot, c config.Config) (*Input, []finding.Finding) {
	in := &Input{Config: c, reachesIAM: slices.ContainsFunc(s.Kubernetes.NodeClasses, hasMadeProfile)}
	in.Snapshot, in.applied = withoutOwnChanges(s)
	k := &in.Snapshot.Kubernetes
	in.Workloads = workload.Index(k)
	in.Workloads.Direct(c.Moves)
	in.Workloads.Space(lo.FromPtr(c.Pace.Spacing))

	deployment, detected := FindKarpenter(k.Deployments)
	if deployment != nil {
		in.Controller = in.Workloads.Get(workload.Ref{Kind: workload.Deployment, Namespace: deployment.Namespace, Name: deployment.Name})
		in.ControllerSettings = KarpenterSettings(deployment)
		in.Karpenter = expectations(in.ControllerSettings)
	}
	in.Selectors = selection.Find(k, lo.Without(in.Workloads.All, in.Controller))
	var ofAutoscaler, ofKarpenter []finding.Finding
	in.Autoscaler, ofAutoscaler = findAutoscaler(k)
	in.KarpenterVersion, ofKarpenter = chooseRelease(in.Controller, detected, release(c.KarpenterVersion))
	return in, slices.Concat(ofAutoscaler, ofKarpenter)
}

func findAutoscaler(k *snapshot.Kubernetes) (*autoscaler.Autoscaler, []finding.Finding) {
	ca, err := autoscaler.Find(k.Deployments, k.ConfigMaps)
	if refusal, ok := errors.AsType[*autoscaler.Refusal](err); ok {
		return nil, []finding.Finding{finding.New(refusal.Code, refusal.Subject, "%s", refusal.Message)}
	}
	if ca == nil {
		return nil, []finding.Finding{finding.New("autoscaler-not-found", finding.ClusterSubject,
			"The input has no Cluster Autoscaler Deployment. The pools assume its default settings, and cutover stops nothing.")}
	}
	return ca, ledgerFindings(ca.Subject(), ca.Ledger)
}
