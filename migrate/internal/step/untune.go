package step

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/capacity"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/journal"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/objects"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/rollout"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/nodegroup/shell"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// Untuning is the rollback of a tuning, as the cluster is at one moment.
type Untuning struct {
	Changes []plan.Change
	Steps   []string
	// Drifts is how many running nodes Karpenter will replace.
	Drifts int

	run     *run.Run
	view    *cluster.View
	pools   map[string]*karpv1.NodePool
	records []journal.Record
	// restored are the pools that get settings back: their earlier ones or, if the tuning made them and they stay, the calm ones.
	restored []commit
	removed  []commit
	// drifted are the nodes that the restored pools no longer allow, and held those of them that Karpenter could not replace safely.
	drifted, held []*corev1.Node
	// cordoned are those whose drain was cut short.
	cordoned []*corev1.Node
}

// Untune works out the rollback of the run's round from the journal, and notes in the run what keeps a pool. It writes nothing.
func Untune(ctx context.Context, r *run.Run) (*Untuning, error) {
	u := &Untuning{run: r, records: r.Journal.Records(r.Journal.PerRound(tunedRecord))}
	var err error
	if u.view, err = r.Cluster.View(ctx); err != nil {
		return nil, err
	}
	if u.pools, err = objects.Pools(ctx, r.Cluster); err != nil {
		return nil, err
	}
	all := make([]tuned, len(u.records))
	for i, record := range u.records {
		if err := record.Decode(&all[i]); err != nil {
			return nil, err
		}
	}
	made := lo.FilterMap(all, func(t tuned, _ int) (string, bool) { return t.Name, t.Before == nil })
	for _, t := range all {
		live := u.pools[t.Name]
		switch {
		case live == nil:
		case t.Before != nil:
			err = u.restore(t, live, t.Before.NodePool)
		case u.isNeeded(live, lo.Values(lo.OmitByKeys(u.pools, made))):
			err = u.restore(t, live, t.Calm.NodePool)
		default:
			c := commit{pool: t.Name, owner: t.owner(live)}
			u.removed = append(u.removed, c)
			u.Changes = append(u.Changes, noted("delete", lo.Ternary(c.owner == "", "", "yours to commit, since "+c.owner+" has it"), poolSubject(t.Name))...)
		}
		if err != nil {
			return nil, err
		}
	}
	u.cordoned = u.view.NodesWhere(func(node *corev1.Node) bool {
		return cluster.IsCordoned(node) && slices.ContainsFunc(all, func(t tuned) bool { return t.Name == cluster.PoolOf(node) })
	})
	u.Changes = append(u.Changes, noted("update", "uncordons it", lo.Map(u.cordoned, func(node *corev1.Node, _ int) string { return "Node/" + node.Name })...)...)
	u.Drifts = len(u.drifted) - len(u.held)
	u.describe()
	return u, nil
}

func (u *Untuning) restore(t tuned, live, form *karpv1.NodePool) error {
	c := commit{pool: t.Name, owner: t.owner(live), reshape: func(pool *karpv1.NodePool) *karpv1.NodePool { return t.forms().Give(pool, form) }}
	u.restored = append(u.restored, c)
	after, notes := c.reshape(live), []string{}
	// Some may have been drifted by an earlier run of this rollback.
	drifted := u.view.NodesWhere(driftedByPool(t.forms().Give(live, t.Tune.NodePool), after))
	u.drifted, u.held = append(u.drifted, drifted...), append(u.held, u.unsafeToReplace(after, drifted)...)
	if t.forms().Has(live, form) {
		return nil
	}
	if c.owner != "" {
		notes = append(notes, "yours to commit, since "+c.owner+" has it")
	}
	if len(drifted) > 0 {
		notes = append(notes, "drifts "+wording.Count(len(drifted), "running node"))
	}
	change, err := poolChange(live, after, notes)
	u.Changes = append(u.Changes, change)
	return err
}

// unsafeToReplace returns the drifted nodes that the pool's settings would let Karpenter take too many of at once, or take by force.
func (u *Untuning) unsafeToReplace(pool *karpv1.NodePool, drifted []*corev1.Node) []*corev1.Node {
	standing := pool.DeepCopy()
	standing.Spec.Disruption.Budgets = lo.Filter(standing.Spec.Disruption.Budgets, func(b karpv1.Budget, _ int) bool { return b.Schedule == nil })
	size := len(nodesOfPools(u.view, []string{pool.Name}))
	atOnce := min(len(drifted), standing.MustGetAllowedDisruptions(clockAt{at: time.Now()}, size, karpv1.DisruptionReasonDrifted))
	if atOnce > max(u.run.Plan.Settings.Pace.BatchNodes, size/4) {
		return drifted
	}
	// With a grace period, drift waits for neither PDBs nor a pod's do-not-disrupt once that is over.
	return lo.Filter(drifted, func(node *corev1.Node, _ int) bool {
		pods := u.view.PodsToMove(node.Name)
		return pool.Spec.Template.Spec.TerminationGracePeriod != nil && (len(losingWork(u.run, u.view, pods)) > 0 || slices.ContainsFunc(pods, u.isPinned))
	})
}

func (u *Untuning) isPinned(pod *corev1.Pod) bool {
	return pod.Annotations[karpv1.DoNotDisruptAnnotationKey] != "" ||
		slices.ContainsFunc(u.view.Workloads.Of(pod).PDBs, func(pdb *policyv1.PodDisruptionBudget) bool { return pdb.Status.DisruptionsAllowed == 0 })
}

// isNeeded notes the workloads that run on a pool which the tuning made, or that no pool which stays would take.
func (u *Untuning) isNeeded(pool *karpv1.NodePool, staying []*karpv1.NodePool) (needed bool) {
	keep := func(ref workload.Ref, what, fix string) {
		stuck, found := u.run.Left.Pods[ref]
		if !found {
			stuck.Obstacle = run.Obstacle{What: what, Fix: fix}
		}
		stuck.Pools = lo.Union(stuck.Pools, []string{pool.Name})
		u.run.Left.Pods[ref], needed = stuck, true
	}
	for _, w := range u.view.Workloads.All {
		admits := func(pool *karpv1.NodePool) bool { return workload.PoolAdmits(pool, &w.Template.Spec) }
		ended := w.Ref.Kind == workload.Job && !slices.ContainsFunc(w.Pods, cluster.MustMove)
		if !w.PerNode() && !ended && admits(pool) && !slices.ContainsFunc(staying, admits) {
			keep(w.Ref, "it selects a pool that the tuning made", "take that selector and toleration out of its source, and let it roll out")
		}
	}
	for _, pod := range podsOfPools(u.view, []string{pool.Name}) {
		if pod.DeletionTimestamp == nil {
			keep(u.view.Workloads.Of(pod).Ref, "pod "+cluster.PodName(pod)+" runs on a pool that the tuning made", "take its toleration out, and let that pod end or be replaced")
		}
	}
	return needed
}

func (u *Untuning) describe() {
	add := func(n int, format, noun string) {
		if n > 0 {
			u.Steps = append(u.Steps, fmt.Sprintf(format, wording.Count(n, noun)))
		}
	}
	add(len(u.cordoned), "Uncordon %s.", "node")
	add(len(u.held), "Hold %s with do-not-disrupt: the earlier settings would drift them, and replace too many at once or by force.", "node")
	add(lo.CountBy(u.restored, func(c commit) bool {
		return !equality.Semantic.DeepEqual(c.reshape(u.pools[c.pool]).Spec, u.pools[c.pool].Spec)
	}), "Restore the settings of %s.", "NodePool")
	add(u.Drifts, "Leave %s of the added types for Karpenter to replace, within each pool's budget for drift and the PDBs.", "node")
	add(len(u.removed), "Delete %s that the tuning made.", "NodePool")
	u.Steps = append(u.Steps, "Take the tuning's do-not-disrupt off pods and nodes that no longer need it.")
}

// exposed returns the pods whose work the drift would lose.
func (u *Untuning) exposed() []*corev1.Pod {
	return losingWork(u.run, u.view, lo.FlatMap(u.drifted, func(node *corev1.Node, _ int) []*corev1.Pod { return u.view.PodsToMove(node.Name) }))
}

// Do carries the rollback out. It may be repeated from any point, with a new Untuning. It does not wait for Karpenter.
func (u *Untuning) Do(ctx context.Context) error {
	r := u.run
	shield := func() error {
		now, err := Untune(ctx, r)
		if err != nil {
			return err
		}
		u.view, u.drifted, u.held = now.view, now.drifted, now.held
		if err := r.Cluster.ShieldNodes(ctx, u.held, true); err != nil {
			return err
		}
		return r.Cluster.ShieldPods(ctx, u.exposed(), true)
	}
	if err := r.Cluster.Uncordon(ctx, u.cordoned); err != nil {
		return err
	}
	if err := shield(); err != nil {
		return err
	}
	owed, ours := lo.FilterReject(u.restored, func(c commit, _ int) bool { return c.owner != "" })
	for _, c := range ours {
		if changed, err := objects.Reshape(ctx, r.Cluster, c.pool, c.reshape); err != nil {
			return err
		} else if changed {
			r.Say("restored %s", poolSubject(c.pool))
		}
	}
	err := awaitOwners(ctx, r, owed, shield)
	if err == nil {
		err = unshield(ctx, r, u.held, u.exposed())
	}
	if err == nil {
		err = u.removePools(ctx)
	}
	if err != nil {
		return err
	}
	u.nameShielded()
	if len(r.Left.Pods) > 0 {
		return nil
	}
	if err := capacity.RemoveClass(ctx, r); err != nil {
		return err
	}
	// The annotation that moved a single replica stays: taking it out would only restart the pod again.
	return r.Journal.Remove(ctx, slices.Concat(u.records, r.Journal.Records(journal.ObjectRecord), rollout.Records(r.Journal, workload.Roll))...)
}

func (u *Untuning) removePools(ctx context.Context) error {
	r := u.run
	return r.Await(ctx, "deletions", func(*cluster.View) (obstacles []run.Obstacle, err error) {
		pools, err := objects.Pools(ctx, r.Cluster)
		for _, c := range u.removed {
			switch live, subject := pools[c.pool], poolSubject(c.pool); {
			case err != nil || live == nil:
			case c.owner != "":
				obstacles = append(obstacles, r.Ask(subject, c.owner, "the removal of "+subject)...)
			default:
				if live.DeletionTimestamp == nil {
					err = r.Cluster.Delete(ctx, cluster.NodePools, "", c.pool)
				}
				obstacles = append(obstacles, run.Obstacle{What: subject + " is being deleted", Fix: "see which finalizer holds it"})
			}
		}
		return obstacles, err
	})
}

func (u *Untuning) nameShielded() {
	if len(u.held) > 0 {
		release := shell.Command("kubectl", "annotate", "node", u.held[0].Name) + " " + karpv1.DoNotDisruptAnnotationKey + "- " + cluster.ShieldMark + "-"
		u.run.Warn("these drifted nodes are held: %s. Let Karpenter replace them one by one, as with `%s`", wording.List(namesOfNodes(u.held)), release)
	}
	if pods := u.exposed(); len(pods) > 0 {
		u.run.Warn("these pods would lose their work, and keep their drifted nodes until they end: %s",
			wording.List(lo.Map(pods, func(pod *corev1.Pod, _ int) string { return cluster.PodName(pod) })))
	}
}
