package plan

import (
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup/autoscaler"
	"github.com/karpentermigrate/karpenter-migrate/nodegroup/shell"
	"github.com/karpentermigrate/karpenter-migrate/plan/config"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/protect"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

func (b *builder) protectWorkloads() {
	in := protect.Input{
		Policy: b.config.Protection, Workloads: b.workloads.All, PDBs: b.snapshot.Kubernetes.PDBs,
		Implicit: autoscaler.Protections{SystemPods: true, LocalStorage: true, CustomControllerPods: true},
	}
	if b.autoscaler != nil {
		in.Implicit = b.autoscaler.Protects
	}
	for _, m := range b.movers {
		// What is on Fargate or on the user's own pools is no concern of this migration.
		if m.confined == "" && (m.leaves || len(m.hosts) > 0) {
			in.Exposed = append(in.Exposed, m.Workload)
		}
	}
	b.protection = protect.Convert(in)
	for _, pdb := range b.protection.PDBs {
		metav1.SetMetaDataLabel(&pdb.ObjectMeta, ManagedByLabel, ManagedBy)
	}
	b.report(b.protection.Findings...)
}

// decideAnnotation finds a time to add do-not-disrupt that costs no restart of its own.
func (b *builder) decideAnnotation(m *mover) {
	subject := m.Ref.String()
	_, _, rolls := m.Rollout()
	var when, obstacle string
	switch move := m.planned.Move; {
	case m.Object == nil, m.Owner().IsOperator():
		obstacle = "another controller writes its pod template"
	case m.Ref.Kind == workload.Job, m.Ref.Kind == workload.Pod:
		obstacle = "a " + m.Ref.Kind + " has no template that can be changed"
	case workload.DoNotDisrupt.In(m.Template):
		obstacle = fmt.Sprintf("its template already sets it to %q", m.Template.Annotations[karpv1.DoNotDisruptAnnotationKey])
	case patchRestartsNothing(m.Workload):
		m.annotateEarly, when = true, "in protect, which restarts nothing"
	case move == workload.Shift, move == workload.Surge, move == workload.Evict && m.RollsSafely() && !b.rolloutStalls(m),
		move == workload.Restart && rolls && b.consents(config.Downtime, subject):
		m.planned.DoNotDisrupt, when = true, "in the restart that moves it"
	case move == workload.Stay, move == workload.Wait:
		obstacle = "the migration does not restart it"
	case move == workload.Restart && rolls:
		obstacle = "restarting it needs consent"
	default:
		obstacle = "a rollout is not a safe way to move it"
	}
	if obstacle == "" {
		b.report(finding.New("do-not-disrupt-added", subject,
			"It gets %s %s. Karpenter will not consolidate or replace a node while one of its pods is there.", karpv1.DoNotDisruptAnnotationKey, when))
		return
	}
	b.report(finding.New("do-not-disrupt-needed", subject,
		"Cluster Autoscaler does not evict it, but Karpenter will. The plan cannot add %s: %s.", karpv1.DoNotDisruptAnnotationKey, obstacle).
		WithFix("%s", annotationAdvice(m.Workload)))
}

func patchRestartsNothing(w *workload.Workload) bool {
	if set, ok := w.Object.(*appsv1.StatefulSet); ok && set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
		return true
	}
	return w.Ref.Kind == workload.CronJob || w.Ref.Kind == workload.ReplicaSet || w.Replicas == 0
}

func annotationAdvice(w *workload.Workload) string {
	const patch = `{"metadata":{"annotations":{"` + karpv1.DoNotDisruptAnnotationKey + `":"true"}}}`
	kubectl := func(patch string) string {
		return shell.Command("kubectl", "--namespace", w.Ref.Namespace, "patch", strings.ToLower(w.Ref.Kind), w.Ref.Name, "--patch", patch)
	}
	switch {
	case w.Ref.Kind == workload.Pod:
		return "Annotate the pod, and whatever creates it:\n" + kubectl(patch)
	case w.Object == nil, w.Ref.Kind == workload.Job, w.Owner().IsOperator():
		return "Merge this into the pod template, in whatever creates it:\n" + patch
	}
	return "At a time when its pods may restart, run:\n" + kubectl(`{"spec":{"template":`+patch+`}}`)
}
