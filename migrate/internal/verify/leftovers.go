package verify

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/capacity"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/journal"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/objects"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/rollout"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/step"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/verification"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// markPrefix begins the key of each label, annotation and taint that a run puts on a node.
const markPrefix = "karpenter-migrate/"

const journalSubject = "ConfigMap/" + plan.Namespace + "/journal-*"

// leftovers looks for what a run should have removed by now, which depends on how far the latest round has come.
func (c *comparison) leftovers(ctx context.Context, traces Traces) verification.Check {
	k, j := &check{verification.Check{Name: "leftovers"}}, c.run.Journal
	stored, err := objects.List(ctx, c.run.Cluster)
	if err != nil {
		k.unreadable("NodePool/*", err)
	}
	err = journal.Free(ctx, c.run.Cluster.Kube)
	if _, running := errors.AsType[journal.HeldError](err); !running && err != nil {
		k.unreadable("Lease/"+plan.Namespace+"/lock", err)
	} else if !running {
		c.leftByARun(ctx, k, traces)
		for _, probe := range lo.Intersect(step.Probes(j), lo.Keys(stored)) {
			k.worse(probe, "apply coexist again, or roll back", "a probe's copy of a pool is left")
		}
	}

	if c.lost {
		k.unknown(journalSubject, "without it, what is still needed cannot be told from what is left behind")
		return k.summed(found(k))
	}
	parked := j.Rollback != nil && j.Rollback.Parked
	if parked {
		k.worse("Rollback/latest", "free what `status` names, and run rollback again", "it keeps nodes or pools for workloads that could not move back")
	}
	undone := !c.run.Round.Followed() && (j.Rollback == nil && !c.run.Round.Begun() || parked && j.Rollback.To == "")
	if (!undone || !parked) && c.run.Round.UnderWay() {
		expected := lo.Ternary(c.run.Round.LatestIsTuning(), "cordons", "patches, taints and cordons")
		return k.summed(found(k), "the "+expected+" of a round under way are expected")
	}
	// A tuning's plan knows nothing of the groups.
	if c.leftByATuning(k); c.plan.Tuning != nil {
		return k.summed(found(k))
	}
	again := lo.Ternary(undone, "run rollback again", "apply finalize again")
	c.leftInTemplates(k, undone, again)
	c.leftOnNodes(k)
	for name, object := range stored {
		record, recorded := j.Get(journal.ObjectRecord, name)
		madeSince := c.compared && !object.GetCreationTimestamp().Time.Before(c.before.Time)
		switch {
		case undone && recorded && record.Round == j.Round:
			k.worse(name, again, "the round made it, and its rollback has left it")
		case undone && !recorded && madeSince:
			k.worse(name, "remove it where it is deployed from", "it is a plan's, and is there again after the rollback")
		case objects.IsFrozen(object) && j.Rollback == nil:
			k.worse(name, "remove its first disruption budget, and its annotation "+markPrefix+"frozen", "a rollback has left it unable to disrupt nodes")
		}
	}
	if undone && c.compared && len(j.Rounds) == 0 {
		c.leftClass(ctx, k)
	}
	return k.summed(found(k))
}

func found(k *check) string {
	left := lo.CountBy(k.Items, func(item verification.Item) bool { return item.Result == verification.Worse })
	return lo.Ternary(left == 0, "none found", wording.Count(left, "thing")+" of ours left behind")
}

// leftByARun finds what is only there while a run is.
func (c *comparison) leftByARun(ctx context.Context, k *check, traces Traces) {
	const fix = "the next apply or rollback removes it"
	for _, pod := range c.view.Placeholders {
		if isLive(pod) {
			k.worse(run.PodRef(pod), fix, "a run that was killed has left this placeholder")
		}
	}
	changes, err := traces(ctx)
	if err != nil {
		k.unreadable("Node/*", err)
	}
	for _, change := range changes {
		k.worse(change.Subject, "run apply or rollback", "an earlier run has left a trace; the next one %s", change.Note)
	}
}

func hasShiftEdit(w *workload.Workload) bool {
	return workload.Tolerate.In(w.Template) || workload.Prefer.In(w.Template)
}

// leftInTemplates goes by the journal, and also finds the edits that a deploy has brought back, or copied, since they were taken out.
func (c *comparison) leftInTemplates(k *check, undone bool, again string) {
	changes, err := rollout.Undoing(c.run.Journal, func(_ workload.Ref, edit workload.Edit, _ string) bool {
		// The other two are meant to outlast finalize.
		return undone || edit != workload.DoNotDisrupt && edit != workload.Roll
	})
	if err != nil {
		k.unknown(journalSubject, "%v", err)
	}
	recorded := lo.KeyBy(changes, func(change rollout.Change) workload.Ref { return change.Ref })
	for _, w := range c.view.Workloads.All {
		left := lo.Filter(recorded[w.Ref].Remove, func(edit workload.Edit, _ int) bool { return edit.In(w.Template) })
		switch {
		case w.Object == nil:
		case len(left) > 0:
			k.worse(w.Ref, again+", which takes it out or says why it cannot", "its pod template still has our patch: %s",
				strings.Join(lo.Map(left, func(edit workload.Edit, _ int) string { return string(edit) }), ", "))
		case !serves(w) || c.before.Workloads[w.Ref].Patched:
		case c.compared && hasShiftEdit(w), c.run.Round.Begun() && workload.Prefer.In(w.Template):
			k.worse(w.Ref, "take it out where it is deployed from, or with "+run.Kubectl(w.Ref, "edit"),
				"its pod template has a shift's toleration or preference, which a deploy has put there")
		}
	}
}

func marksOn(node *corev1.Node) []string {
	keys := slices.Concat(lo.Keys(node.Labels), lo.Keys(node.Annotations), lo.Map(node.Spec.Taints, func(t corev1.Taint, _ int) string { return t.Key }))
	return slices.Sorted(slices.Values(lo.Filter(keys, func(key string, _ int) bool {
		return strings.HasPrefix(key, markPrefix) || key == workload.MigrationTaintKey
	})))
}

// leftOnNodes passes over the marks of a drained group's standby and home nodes, which stay until it is retired.
func (c *comparison) leftOnNodes(k *check) {
	if c.groupsErr != nil {
		k.unreadable("NodeGroup/*", c.groupsErr)
	}
	occupied := map[string][]string{}
	for _, node := range c.view.Nodes {
		group, marks := c.groupOf[node.Name], ownMarks(node, marksOn(node))
		planned, _ := c.run.Group(group)
		switch {
		case node.DeletionTimestamp != nil, cluster.PoolOf(node) == "" && c.groupsErr != nil:
		case c.run.Round.Reached(group, plan.Drain):
			if planned.Role == plan.Migrated && len(c.view.PodsToMove(node.Name)) > 0 {
				occupied[group] = append(occupied[group], node.Name)
			}
		case len(marks) > 0 && !cluster.IsDiscouraged(node):
			k.worse("Node/"+node.Name, "take them off with `kubectl edit node`, and uncordon it; or drain and delete it", "it still has %s", strings.Join(marks, ", "))
		}
	}
	for _, group := range slices.Sorted(maps.Keys(occupied)) {
		k.worse(finding.GroupSubject(group), "apply drain again, and stop whatever grew the group", "it was drained, and pods run on %s", wording.List(occupied[group]))
	}
}

func (c *comparison) leftClass(ctx context.Context, k *check) {
	const subject = "PriorityClass/" + capacity.ClassName
	classes, err := capacity.ListClasses(ctx, c.run.Cluster)
	if err != nil {
		k.unreadable(subject, err)
	} else if own := classes.Own(); own != nil && cluster.IsOurs(own) && !own.CreationTimestamp.Time.Before(c.before.Time) {
		k.worse(subject, "`kubectl delete priorityclass "+capacity.ClassName+"`", "the round made it, and its rollback has left it")
	}
}
