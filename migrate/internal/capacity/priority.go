package capacity

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/journal"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

const (
	// ClassName names the PriorityClass of the engine's own pods.
	ClassName = "karpenter-migrate"
	// ClassRecord is the kind of record which says that a run may have created that class.
	ClassRecord = "priority-class"

	classSubject = "PriorityClass/" + ClassName
	allowIt      = "allow that; docs/permissions.md has the least that is needed"
	// defaultCutoff is Cluster Autoscaler's.
	defaultCutoff = -10
	// highestPriority is the most that a class other than the built-in ones may have.
	highestPriority = 1_000_000_000
)

// cutoffOf returns the priority below which Cluster Autoscaler adds no node for a pod.
func cutoffOf(p *plan.Plan) int32 {
	for _, flag := range lo.FromPtr(p.Autoscaler).Flags {
		text, named := strings.CutPrefix(flag, "--expendable-pods-priority-cutoff=")
		if cutoff, err := strconv.ParseInt(text, 10, 32); named && err == nil {
			return min(int32(cutoff), highestPriority)
		}
	}
	return defaultCutoff
}

// ownClass has the priority of a pod with no class, unless the cutoff is higher. With less, every new pod could take
// reserved room. With more, an important pod that finds no room would preempt a real pod and spare a placeholder.
func ownClass(p *plan.Plan) *schedulingv1.PriorityClass {
	return &schedulingv1.PriorityClass{
		ObjectMeta:       metav1.ObjectMeta{Name: ClassName, Labels: ownLabels(p)},
		Value:            max(0, cutoffOf(p)),
		PreemptionPolicy: ptr.To(corev1.PreemptNever),
		Description:      "For the placeholder pods of karpenter-migrate, which must never preempt.",
	}
}

func preempts(class *schedulingv1.PriorityClass) bool {
	return ptr.Deref(class.PreemptionPolicy, "") != corev1.PreemptNever
}

// Classes are a cluster's PriorityClasses.
type Classes []schedulingv1.PriorityClass

// ListClasses reads them.
func ListClasses(ctx context.Context, c *cluster.Cluster) (Classes, error) {
	list, err := cluster.Fetch(ctx, func(ctx context.Context) (*schedulingv1.PriorityClassList, error) {
		return c.Kube.SchedulingV1().PriorityClasses().List(ctx, metav1.ListOptions{})
	})
	if err != nil {
		return nil, fmt.Errorf("listing PriorityClasses: %w", err)
	}
	return list.Items, nil
}

// Own returns the class named ClassName, whoever made it, or nil.
func (all Classes) Own() *schedulingv1.PriorityClass {
	if i := slices.IndexFunc(all, func(class schedulingv1.PriorityClass) bool { return class.Name == ClassName }); i >= 0 {
		return &all[i]
	}
	return nil
}

// Unfit says why the class that has our name cannot be used, if it cannot. Neither of the two fields can be changed.
func (all Classes) Unfit(p *plan.Plan) (run.Obstacle, bool) {
	obstacle := run.Obstacle{Fix: "`kubectl delete priorityclass " + ClassName + "`; the next run creates it"}
	switch own := all.Own(); {
	case own == nil:
	case preempts(own):
		obstacle.What = classSubject + " lacks preemptionPolicy: Never, so placeholders would preempt your pods"
	case own.Value < cutoffOf(p):
		obstacle.What = fmt.Sprintf("%s has the value %d, and Cluster Autoscaler ignores pods below %d", classSubject, own.Value, cutoffOf(p))
	}
	return obstacle, obstacle.What != ""
}

// gentlest returns the class whose pods displace least and still get nodes. The one with no name is having no class.
func (all Classes) gentlest(cutoff int32) schedulingv1.PriorityClass {
	if !slices.ContainsFunc(all, func(class schedulingv1.PriorityClass) bool { return class.GlobalDefault }) {
		all = append(Classes{{}}, all...)
	}
	usable := lo.Filter(all, func(class schedulingv1.PriorityClass, _ int) bool {
		return class.Value >= cutoff && class.Value <= highestPriority
	})
	if harmless := lo.Reject(usable, func(class schedulingv1.PriorityClass, _ int) bool { return preempts(&class) }); len(harmless) > 0 {
		usable = harmless
	}
	return lo.MinBy(usable, func(a, b schedulingv1.PriorityClass) bool { return a.Value < b.Value })
}

// ensureClass returns the class for new placeholders, and creates it if it is missing.
// A rollback goes on without it, since the roles of the first release may not create one.
func ensureClass(ctx context.Context, r *run.Run) (*schedulingv1.PriorityClass, error) {
	all, err := ListClasses(ctx, r.Cluster)
	if err != nil {
		return nil, err
	}
	obstacle, unfit := all.Unfit(r.Plan)
	substitute := all.gentlest(cutoffOf(r.Plan))
	switch {
	case all.Own() != nil && !unfit:
		return all.Own(), nil
	case r.Backward && r.BorrowsClass:
		return &substitute, nil
	case !unfit:
		if err = createClass(ctx, r); err == nil {
			return ownClass(r.Plan), nil
		} else if !isRefusal(err) {
			return nil, err
		}
		obstacle = run.Obstacle{What: err.Error(), Fix: allowIt}
	}
	if !r.Backward {
		return nil, &run.Blocked{Summary: "the placeholders have no PriorityClass", Obstacles: []run.Obstacle{obstacle}}
	}
	r.BorrowsClass = true
	r.Warn("%s. Placeholders get %s instead, and %s", obstacle.What,
		lo.Ternary(substitute.Name == "", "the default priority", "PriorityClass/"+substitute.Name),
		lo.Ternary(preempts(&substitute), "keep off the nodes where they would preempt", "never preempt"))
	return &substitute, nil
}

func createClass(ctx context.Context, r *run.Run) error {
	record := journal.Record{Kind: ClassRecord, Subject: classSubject, Phase: plan.Protect}
	if err := r.Journal.Add(ctx, record); err != nil {
		return err
	}
	err := r.Cluster.Write(ctx, func(ctx context.Context) error {
		_, err := r.Cluster.Kube.SchedulingV1().PriorityClasses().Create(ctx, ownClass(r.Plan), metav1.CreateOptions{})
		return cluster.Made(err)
	})
	if err != nil {
		return fmt.Errorf("creating %s: %w", classSubject, err)
	}
	r.Say("created %s, so that placeholders preempt nothing", classSubject)
	return nil
}

// RemoveClass deletes the class if this round created it. Where that is refused it warns, since the class does no harm.
func RemoveClass(ctx context.Context, r *run.Run) error {
	records := r.Journal.Records(ClassRecord)
	if len(records) == 0 {
		return nil
	}
	all, err := ListClasses(ctx, r.Cluster)
	if err != nil {
		return err
	}
	if own := all.Own(); own != nil && cluster.IsOurs(own) {
		err = r.Cluster.Write(ctx, func(ctx context.Context) error {
			return cluster.Gone(r.Cluster.Kube.SchedulingV1().PriorityClasses().Delete(ctx, ClassName, metav1.DeleteOptions{}))
		})
	}
	if isRefusal(err) {
		r.Warn("%s stays, and no pod uses it; remove it with `kubectl delete priorityclass %s`: %v", classSubject, ClassName, err)
	} else if err != nil {
		return fmt.Errorf("deleting %s: %w", classSubject, err)
	}
	return r.Journal.Remove(ctx, records...)
}
