package rollout

import (
	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// forOwner returns the part of the change that the workload's owner has yet to make, if there is one.
// The restart annotation is none of it: a sync keeps it, as it keeps that of kubectl rollout restart.
func forOwner(r *run.Run, w *workload.Workload, change Change) (Change, bool) {
	// An operator may rewrite the whole template, so it is asked even for that.
	if metav1.GetControllerOfNoCopy(w.Object) == nil {
		change.Add, change.Remove = lo.Without(change.Add, workload.Roll), lo.Without(change.Remove, workload.Roll)
	}
	return change, r.LeavesToOwner(w) && !change.InEffect(w.Template)
}
