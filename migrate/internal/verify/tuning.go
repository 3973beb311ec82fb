package verify

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/step"
	"github.com/karpentermigrate/karpenter-migrate/plan/forecast"
	"github.com/karpentermigrate/karpenter-migrate/plan/savings"
	"github.com/karpentermigrate/karpenter-migrate/plan/verification"
)

// forecastMargin is how far above its forecast a tuning may end without remark.
const forecastMargin = 1.1

// judgeTunedCost goes by the pools' sum, since pods move between them.
func (c *comparison) judgeTunedCost(k *check, was, now site, foreseen forecast.Fleet) {
	const subject = "NodePool/*"
	switch {
	case !c.run.Round.Over() || c.run.Journal.Rollback != nil:
	case outgrows(was, now, foreseen):
		k.worse(subject, seeWhatBlocks, "the pools run %s; they ran %s", figures(now.Fleet), figures(was.Fleet))
	case foreseen.HourlyUSD != nil && lo.FromPtr(now.HourlyUSD) > forecastMargin**foreseen.HourlyUSD:
		k.note(subject, "the pools run %s for %d pods, and %s was forecast for %d%s", figures(now.Fleet), now.Pods, figures(foreseen), was.Pods,
			lo.Ternary(len(step.Uncommitted(c.plan, c.view)) == 0, "; Karpenter removes spare nodes only after consolidateAfter", "; not every workload has been sent to the new pools yet"))
	}
}

// leftByATuning finds the do-not-disrupt annotations that its rollback has left.
func (c *comparison) leftByATuning(k *check) {
	for _, node := range c.view.Nodes {
		if cluster.IsShielded(node) {
			k.add(verification.Note, "Node/"+node.Name, "remove its annotations karpenter.sh/do-not-disrupt and "+cluster.ShieldMark+" when Karpenter may replace it",
				"the rollback of a tuning holds it")
		}
	}
	for _, pod := range c.view.Pods {
		if cluster.IsShielded(pod) && cluster.MustMove(pod) {
			k.note(run.PodRef(pod), "a tuning's do-not-disrupt keeps its node until it ends")
		}
	}
}

// ownMarks leaves out those of the node's marks that are not left over: a tuning's, and the one by which a spot or arm64 pool is selected.
func ownMarks(node *corev1.Node, marks []string) []string {
	return slices.DeleteFunc(marks, func(key string) bool {
		return key == cluster.ShieldMark || cluster.PoolOf(node) != "" && (key == markPrefix+savings.Spot || key == markPrefix+savings.ARM64)
	})
}
