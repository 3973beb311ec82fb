package step

import (
	"context"
	"fmt"
	"slices"
	"strings"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"github.com/awslabs/operatorpkg/status"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/journal"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/objects"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// objectRecord says that a plan created its subject.
const objectRecord = "object"

var applyObjects = Kind{Diff: diffObjects, Do: doObjects, Standing: true, Undo: undoObjects}

func diffObjects(ctx context.Context, w *World, step plan.Step) ([]plan.Change, error) {
	var changes []plan.Change
	for _, wanted := range step.Objects {
		before, after, err := w.applyObject(ctx, wanted)
		if err != nil {
			return nil, err
		}
		change, err := update(wanted.String(), readable(before), readable(after))
		if err != nil {
			return nil, err
		}
		if before == nil {
			change.Verb, change.Before = "create", ""
		}
		if change.Before != change.After {
			changes = append(changes, change)
		}
	}
	return changes, nil
}

// readable leaves out what controllers and the API server keep for themselves.
func readable(object *unstructured.Unstructured) *unstructured.Unstructured {
	if object == nil {
		return nil
	}
	shown := object.DeepCopy()
	unstructured.RemoveNestedField(shown.Object, "status")
	unstructured.RemoveNestedField(shown.Object, "metadata")
	shown.SetName(object.GetName())
	shown.SetNamespace(object.GetNamespace())
	shown.SetLabels(object.GetLabels())
	return shown
}

func doObjects(ctx context.Context, r *run.Run, step plan.Step) error {
	records := make([]journal.Record, len(step.Objects))
	for i, object := range step.Objects {
		records[i] = journal.Record{Kind: objectRecord, Subject: object.String(), Phase: plan.Coexist}
		if object.PDB != nil {
			records[i].Phase = plan.Protect
		}
	}
	if err := r.Journal.Add(ctx, records...); err != nil {
		return err
	}
	for _, object := range step.Objects {
		changed, err := objects.Apply(ctx, r.Cluster, object)
		if err != nil {
			return err
		}
		if changed {
			r.Say("applied %s", object)
		}
	}
	if r.Backward {
		// The way back must not depend on Karpenter being well.
		return nil
	}
	return awaitReady(ctx, r, step.Objects)
}

func awaitReady(ctx context.Context, r *run.Run, waiting []plan.Object) error {
	return r.Await(ctx, "the new objects", func(*cluster.View) ([]run.Obstacle, error) {
		var obstacles []run.Obstacle
		var still []plan.Object
		for _, object := range waiting {
			obstacle, err := unready(ctx, r, object)
			if err != nil {
				return nil, err
			}
			if obstacle.What != "" {
				obstacles, still = append(obstacles, obstacle), append(still, object)
			}
		}
		waiting = still
		return obstacles, nil
	})
}

func unready(ctx context.Context, r *run.Run, wanted plan.Object) (run.Obstacle, error) {
	live, err := objects.Get(ctx, r.Cluster, wanted)
	if err != nil {
		return run.Obstacle{}, err
	}
	if live == nil {
		return run.Obstacle{}, fmt.Errorf("%s was deleted as soon as it was applied; stop whatever prunes it", wanted)
	}
	object, err := objects.Typed(live)
	var conditions []status.Condition
	switch {
	case err != nil:
		return run.Obstacle{}, err
	case object.PDB != nil && object.PDB.Status.ObservedGeneration < object.PDB.Generation:
		return run.Obstacle{What: wanted.String() + " has no status yet", Fix: "check the control plane's health"}, nil
	case object.PDB != nil:
		return run.Obstacle{}, nil
	case object.NodePool != nil:
		conditions = object.NodePool.Status.Conditions
	default:
		conditions = object.NodeClass.Status.Conditions
	}
	if why := cluster.NotReady(conditions, live.GetGeneration()); why != "" {
		return run.Obstacle{
			What: wanted.String() + " is not Ready: " + why,
			Fix:  "check that Karpenter is running, and mend what the condition names",
		}, nil
	}
	return run.Obstacle{}, nil
}

// recordedObject returns an object with only the kind and name of the record's subject.
func recordedObject(record journal.Record) plan.Object {
	kind, name, _ := strings.Cut(record.Subject, "/")
	switch kind {
	case "NodePool":
		return plan.Object{NodePool: &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: name}}}
	case "EC2NodeClass":
		return plan.Object{NodeClass: &awsv1.EC2NodeClass{ObjectMeta: metav1.ObjectMeta{Name: name}}}
	}
	namespace, name, _ := strings.Cut(name, "/")
	return plan.Object{PDB: &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}}
}

// ourPools returns the names of the pools that any plan has made in this cluster.
func ourPools(j *journal.Journal) []string {
	var names []string
	for _, record := range j.Records(objectRecord) {
		if pool := recordedObject(record).NodePool; pool != nil {
			names = append(names, pool.Name)
		}
	}
	return names
}

func undoObjects(r *run.Run, to Target) ([]Action, error) {
	var pools, classes, pdbs []journal.Record
	for _, record := range to.records(r.Journal, objectRecord) {
		switch object := recordedObject(record); {
		case object.NodePool != nil:
			pools = append(pools, record)
		case object.NodeClass != nil:
			classes = append(classes, record)
		default:
			pdbs = append(pdbs, record)
		}
	}
	var actions []Action
	if names := ourPools(r.Journal); len(names) > 0 {
		actions = vacatePools(r, to, names)
	}
	for _, set := range []struct {
		stage   stage
		noun    string
		records []journal.Record
	}{{deletePools, "NodePool", pools}, {deletePools, "EC2NodeClass", classes}, {revertProtection, "PodDisruptionBudget", pdbs}} {
		if len(set.records) > 0 {
			actions = append(actions, Action{
				stage: set.stage, Summary: "Delete " + run.Count(len(set.records), set.noun), Changes: noted("delete", "", subjectsOf(set.records)...),
				Do: func(ctx context.Context) error { return deleteObjects(ctx, r, set.records) },
			})
		}
	}
	return actions, nil
}

// vacatePools stops the pools from disrupting, and takes the pods off the nodes that the target has no use for.
func vacatePools(r *run.Run, to Target, pools []string) []Action {
	amend := func(ctx context.Context, change func(*karpv1.NodePool)) error {
		for _, name := range pools {
			if err := objects.AmendPool(ctx, r.Cluster, name, change); err != nil {
				return err
			}
		}
		return nil
	}
	ours := func(node *corev1.Node) bool { return slices.Contains(pools, cluster.PoolOf(node)) }
	leaving := func(node *corev1.Node) bool {
		return ours(node) && (to.Undoes(plan.Coexist) || to.Undoes(plan.Cutover) && !cluster.HasTaint(node, workload.MigrationTaintKey))
	}
	actions := []Action{{
		stage: freezePools, Summary: "Stop Karpenter from disrupting nodes",
		Do: func(ctx context.Context) error {
			return amend(ctx, func(pool *karpv1.NodePool) { pool.Spec.Disruption.Budgets = []karpv1.Budget{{Nodes: "0"}} })
		},
	}}
	cordon := Action{stage: cordonPools, Summary: "Cordon the Karpenter nodes that are to go", Do: func(ctx context.Context) error {
		view, err := r.Cluster.View(ctx)
		if err == nil {
			err = r.Cluster.Uncordon(ctx, view.NodesWhere(func(node *corev1.Node) bool { return ours(node) && !leaving(node) }))
		}
		if err != nil {
			return err
		}
		return r.Cluster.Cordon(ctx, view.NodesWhere(leaving))
	}}
	if !to.Undoes(plan.Cutover) {
		cordon.Summary = "Uncordon Karpenter's nodes"
		return append(actions, cordon)
	}
	summary, note := "Close the pools", "its pods restart on the groups, with room made first"
	if !to.Undoes(plan.Coexist) {
		summary, note = "Put the pools back as they were after "+string(to), "only nodes launched since cutover, with room made first"
	}
	return append(actions, cordon, Action{
		stage: emptyPools, Summary: summary + ", and drain those nodes onto the groups",
		Changes: noted("drain", note, prefixed("NodePool/", pools)...),
		Do: func(ctx context.Context) error {
			var err error
			if to.Undoes(plan.Coexist) {
				err = amend(ctx, closePool)
			} else {
				// In their earlier form the pools are tainted, or closed.
				err = doObjects(ctx, r, plan.Step{Objects: r.Plan.ObjectsAfter(string(to))})
			}
			if err != nil {
				return err
			}
			return removeNodes(ctx, r, "Karpenter's nodes", leaving)
		},
	})
}

func closePool(pool *karpv1.NodePool) {
	if pool.Spec.Limits == nil {
		pool.Spec.Limits = karpv1.Limits{}
	}
	pool.Spec.Limits[corev1.ResourceCPU] = resource.MustParse("0")
}

// deleteObjects deletes those of the recorded objects that are still ours, and waits until they are gone.
func deleteObjects(ctx context.Context, r *run.Run, records []journal.Record) error {
	err := r.Await(ctx, "deletions", func(*cluster.View) ([]run.Obstacle, error) {
		var obstacles []run.Obstacle
		for _, record := range records {
			object := recordedObject(record)
			live, err := objects.Get(ctx, r.Cluster, object)
			if err != nil {
				return nil, err
			}
			if live == nil || !cluster.IsOurs(live) {
				continue
			}
			if live.GetDeletionTimestamp() == nil {
				if err := r.Cluster.Delete(ctx, objects.Resource(object), live.GetNamespace(), live.GetName()); err != nil {
					return nil, err
				}
			}
			obstacles = append(obstacles, run.Obstacle{
				What: record.Subject + " is being deleted", Fix: "check that Karpenter is running, and that no other NodePool uses the class",
			})
		}
		return obstacles, nil
	})
	if err != nil {
		return err
	}
	return r.Journal.Remove(ctx, records...)
}
