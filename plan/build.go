package plan

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/karpentermigrate/karpenter-migrate/plan/config"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/decide"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/review"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
)

// Build decides one round of the migration; by default that is all of it. It does no I/O and
// leaves the snapshot as it is, and the same input gives the same plan. Trouble in the cluster
// becomes a finding; an error means that the input or the config cannot be used.
func Build(s *snapshot.Snapshot, c config.Config) (*Plan, error) {
	decision, decided, err := decide.All(s, c)
	if err != nil {
		return nil, err
	}
	reviewed, forecast := review.Check(decision)

	p := decision.Plan()
	p.Findings, p.Forecast = review.Waive(review.Attribute(decision, slices.Concat(decided, reviewed)), c.Waive), forecast
	verdicts := review.Verdicts(decision, p.Findings)
	for i := range p.Groups {
		p.Groups[i].Verdict = verdicts[p.Groups[i].Name]
	}
	p.Findings = finding.Merge(p.Findings)
	return p, p.Seal()
}

// Recheck judges the cluster's workloads as they are now, before the named phase of the plan. It returns
// what the plan neither provides for nor waives; a blocker's Phase is the first that it would harm.
// The snapshot needs only the groups, the nodes, the workloads with their PDBs, and Karpenter's objects. Whatever
// else it has that selects nodes is judged too.
func Recheck(p *Plan, now *snapshot.Snapshot, phase string) ([]finding.Finding, error) {
	return review.Recheck(p, now, phase)
}

// FindKarpenter returns the Deployment of Karpenter's controller, or nil, and
// its release, such as "1.8.2", where the image or a label shows it.
func FindKarpenter(deployments []*appsv1.Deployment) (controller *appsv1.Deployment, version string) {
	return decide.FindKarpenter(deployments)
}

// KarpenterSettings returns what that Deployment's flags and environment set, by the names of the variables.
func KarpenterSettings(controller *appsv1.Deployment) map[string]string {
	return decide.KarpenterSettings(controller)
}
