package step

import (
	"context"
	"fmt"
	"slices"
	"time"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/move"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/objects"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/forecast"
	"github.com/karpentermigrate/karpenter-migrate/plan/planfile"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
)

// replaceNodes is undone with the pools, in untune.go.
var replaceNodes = Kind{
	Left: func(w *World, _ string, step plan.Step) (plan.Step, bool) {
		return step, !w.round.Began(planfile.Calm) && !w.savedAfterCalm()
	},
	Diff: func(_ context.Context, w *World, _ plan.Step) ([]plan.Change, error) {
		if w.round.Finished(planfile.Tune) {
			return nil, nil
		}
		return noted("delete", "those of the tuned pools that spare room or a cheaper node can replace, once they are drained", "Node/*"), nil
	},
	Do: doReplaceNodes, Lapse: CatchesUp,
}

// chooser plays the plan's levers on the cluster as it is, before each batch.
type chooser struct {
	run   *run.Run
	names []string
	tuned []tuned
	// types is read once.
	types *snapshot.Snapshot
	// quietUntil is when the quiet hours that were last found end.
	quietUntil time.Time
}

func doReplaceNodes(ctx context.Context, r *run.Run, step plan.Step) error {
	const name = "the tuned pools"
	c := &chooser{run: r, names: step.Pools, tuned: tunedPools(r.Plan)}
	err := move.Replace(ctx, r, name, c, func(leaving func(*corev1.Node) bool) move.Fleet { return newKarpenterFleet(r, name, leaving) })
	if err != nil {
		return err
	}
	view, err := r.Cluster.View(ctx)
	if err == nil {
		c.report(view)
	}
	return err
}

func (c *chooser) Includes(node *corev1.Node) bool {
	return slices.Contains(c.names, cluster.PoolOf(node))
}

func (c *chooser) Next(ctx context.Context, view *cluster.View, progress plan.BatchProgress) (_ plan.Batch, err error) {
	k := *view.Kubernetes
	if k.NodePools, err = c.pools(ctx); err == nil {
		k.NodeClasses, err = cluster.List[awsv1.EC2NodeClass](ctx, c.run.Cluster, cluster.NodeClasses)
	}
	if err == nil {
		k.Volumes, err = listVolumes(ctx, c.run.Cluster)
	}
	if err == nil && c.types == nil {
		c.types, err = ReadTypes(ctx, c.run, k.Nodes, k.NodePools)
	}
	if err != nil {
		return plan.Batch{}, err
	}
	return plan.NextBatch(c.run.Plan, snapshot.Snapshot{AWS: c.types.AWS, Kubernetes: k}, c.names, progress), nil
}

// pools returns all the cluster's, if the tuned ones still have the form of this phase.
func (c *chooser) pools(ctx context.Context) ([]*karpv1.NodePool, error) {
	pools, err := objects.Pools(ctx, c.run.Cluster)
	if err != nil {
		return nil, err
	}
	for _, t := range c.tuned {
		if live := pools[t.Name]; live == nil || !t.forms().Has(live, t.Tune.NodePool) {
			return nil, &run.Blocked{Summary: "a change was reverted", Obstacles: []run.Obstacle{{
				What: poolSubject(t.Name) + " no longer has the settings of tune", Fix: "find what changes or deletes it, and stop that; or roll the tuning back",
			}}}
		}
	}
	return lo.Values(pools), nil
}

func listVolumes(ctx context.Context, c *cluster.Cluster) ([]*corev1.PersistentVolume, error) {
	list, err := cluster.Fetch(ctx, func(ctx context.Context) (*corev1.PersistentVolumeList, error) {
		return c.Kube.CoreV1().PersistentVolumes().List(ctx, metav1.ListOptions{})
	})
	if err != nil {
		return nil, fmt.Errorf("listing PersistentVolumes: %w", err)
	}
	return lo.ToSlicePtr(list.Items), nil
}

// ReadTypes returns the instance types that a tuning chooses from. A read that is refused gives a *run.Blocked.
func ReadTypes(ctx context.Context, r *run.Run, nodes []*corev1.Node, pools []*karpv1.NodePool) (*snapshot.Snapshot, error) {
	types, err := snapshot.ScanTypes(ctx, r.AWS, nodes, pools)
	if err != nil {
		return nil, err
	}
	if gap, found := lo.Find(types.Gaps, func(gap snapshot.Gap) bool { return !gap.Optional }); found {
		return nil, &run.Blocked{Summary: "no node can be chosen", Obstacles: []run.Obstacle{{
			What: "could not read " + gap.What + ": " + gap.Reason, Fix: "grant " + lo.CoalesceOrEmpty(gap.Permission, "the read") + ", or try again",
		}}}
	}
	return types, nil
}

type clockAt struct {
	clock.RealClock
	at time.Time
}

func (c clockAt) Now() time.Time { return c.at }

// Barred keeps to the pools' scheduled budgets, as Karpenter would.
func (c *chooser) Barred() []run.Obstacle {
	const aWeek = 7 * 24 * time.Hour
	now := time.Now()
	barredAt := func(at time.Time) bool {
		return slices.ContainsFunc(c.tuned, func(t tuned) bool {
			return t.Tune.NodePool.MustGetAllowedDisruptions(clockAt{at: at}, 1, karpv1.DisruptionReasonUnderutilized) == 0
		})
	}
	if !barredAt(now) {
		return nil
	}
	if !now.Before(c.quietUntil) {
		for c.quietUntil = now.Truncate(time.Minute); barredAt(c.quietUntil) && c.quietUntil.Sub(now) < 2*aWeek; {
			c.quietUntil = c.quietUntil.Add(time.Minute)
		}
	}
	if c.quietUntil.Sub(now) > aWeek {
		return []run.Obstacle{{What: "the pools' scheduled budgets allow no consolidation for more than a week", Fix: "roll the tuning back, narrow them, and run optimize again"}}
	}
	return []run.Obstacle{{What: "a pool's scheduled budget allows no consolidation until " + c.quietUntil.UTC().Format("Mon 15:04 MST"), Planned: true}}
}

func describeFleet(fleet forecast.Fleet) string {
	if fleet.HourlyUSD == nil {
		return wording.Count(lo.FromPtr(fleet.Nodes), "node")
	}
	return fmt.Sprintf("%s at $%.2f/h", wording.Count(lo.FromPtr(fleet.Nodes), "node"), *fleet.HourlyUSD)
}

func (c *chooser) report(view *cluster.View) {
	var before, after forecast.Fleet
	add := func(sum *forecast.Fleet, part forecast.Fleet) {
		if first := sum.Nodes == nil; part.HourlyUSD != nil && (first || sum.HourlyUSD != nil) {
			sum.HourlyUSD = new(lo.FromPtr(sum.HourlyUSD) + *part.HourlyUSD)
		} else {
			sum.HourlyUSD = nil
		}
		sum.Nodes = new(lo.FromPtr(sum.Nodes) + lo.FromPtr(part.Nodes))
	}
	for _, pool := range lo.FromPtr(c.run.Plan.Forecast).Groups {
		if slices.Contains(c.names, pool.Name) {
			add(&before, pool.Today)
			add(&after, pool.Consolidated)
		}
	}
	fleets, _ := plan.PriceNodes(c.run.Plan, map[string][]*corev1.Node{"": view.NodesWhere(c.Includes)})
	now := fleets[""]
	c.run.Say("the tuned pools have settled at %s; the forecast was %s, from %s", describeFleet(now), describeFleet(after), describeFleet(before))
	if unsent := len(Uncommitted(c.run.Plan, view)); unsent > 0 {
		c.run.Say("that forecast counts on the new pools, and the selector or toleration has yet to be committed for %s", wording.Count(unsent, "workload"))
		return
	}
	if now.HourlyUSD == nil || before.HourlyUSD == nil || after.HourlyUSD == nil {
		return
	}
	if promised := *before.HourlyUSD - *after.HourlyUSD; promised > 0 && *before.HourlyUSD-*now.HourlyUSD < promised/2 {
		c.run.Warn("that is less than half of the saving that was forecast. The workloads may have grown, or be unwell; after calm, `optimize` says what holds the rest back")
	}
}
