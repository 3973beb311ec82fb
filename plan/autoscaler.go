package plan

import (
	"errors"
	"strings"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup/autoscaler"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

func (b *builder) findAutoscaler() {
	k := &b.snapshot.Kubernetes
	ca, err := autoscaler.Find(k.Deployments, k.ConfigMaps)
	if refusal, ok := errors.AsType[*autoscaler.Refusal](err); ok {
		b.report(finding.New(refusal.Code, refusal.Subject, "%s", refusal.Message))
		return
	}
	if ca == nil {
		b.report(finding.New("autoscaler-not-found", finding.ClusterSubject,
			"The input has no Cluster Autoscaler Deployment. The pools assume its default settings, and cutover stops nothing."))
		return
	}
	b.autoscaler = ca
	b.plan.Autoscaler = &Autoscaler{
		Deployment: workload.Ref{Kind: workload.Deployment, Namespace: ca.Namespace, Name: ca.Name},
		Container:  ca.Container, Replicas: ca.Replicas, Flags: append([]string{}, ca.Flags...), Ledger: ca.Ledger,
	}
	b.reportLedger(ca.Subject(), ca.Ledger)
}

// listedASGs returns the Auto Scaling groups that Cluster Autoscaler's --nodes flags name.
func (b *builder) listedASGs() []string {
	if b.autoscaler == nil {
		return nil
	}
	var names []string
	for _, flag := range b.autoscaler.Flags {
		if parts := strings.SplitN(flag, ":", 3); strings.HasPrefix(flag, "--nodes=") && len(parts) == 3 {
			names = append(names, parts[2])
		}
	}
	return names
}

func (b *builder) isAutoscaler(m *mover) bool {
	return b.plan.Autoscaler != nil && b.plan.Autoscaler.Deployment == m.Ref
}

// isStoppedAutoscaler is false for a Cluster Autoscaler that is only narrowed, which moves like any workload.
func (b *builder) isStoppedAutoscaler(m *mover) bool {
	return b.isAutoscaler(m) && len(b.plan.Autoscaler.NarrowTo) == 0
}
