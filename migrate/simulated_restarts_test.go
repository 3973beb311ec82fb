package migrate_test

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/karpentermigrate/karpenter-migrate/fixtures/watcher"
	"github.com/karpentermigrate/karpenter-migrate/migrate"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// restarts is what the watcher allows of a run that may be interrupted, planned again and rolled back. A phase earns
// the restarts that its plan announces when it begins, and earns nothing more by being resumed.
type restarts struct {
	// allowed and corrections are shared with the watcher, which reads them at the end.
	allowed, corrections map[string]int
	earned               map[announcement]bool
	round                int
	// rolledBack lets the phases earn their restarts once more.
	rolledBack bool
}

type announcement struct {
	round      int
	rolledBack bool
	phase      string
	workload   workload.Ref
	// zone is set on the correction that brings the workload back there.
	zone string
}

func newRestarts() *restarts {
	return &restarts{allowed: map[string]int{}, corrections: map[string]int{}, earned: map[announcement]bool{}}
}

func (r *restarts) clone() *restarts {
	return &restarts{maps.Clone(r.allowed), maps.Clone(r.corrections), maps.Clone(r.earned), r.round, r.rolledBack}
}

func (r *restarts) earn(a announcement) {
	if !r.earned[a] {
		r.earned[a] = true
		lo.Ternary(a.zone == "", r.allowed, r.corrections)[a.workload.String()]++
	}
}

var keepsZone = regexp.MustCompile(`^evicted pod \S+ to keep (\S+) in (\S+)$`)

// hear allows one eviction in a phase for each zone that a workload has lost, if the run tells of it.
func (r *restarts) hear(e migrate.Event) {
	if said := keepsZone.FindStringSubmatch(e.Message); said != nil {
		a := announcement{round: r.round, rolledBack: r.rolledBack, phase: e.Phase, zone: said[2]}
		lo.Must0(a.workload.UnmarshalText([]byte(said[1])))
		r.earn(a)
	}
}

// begin notes that a phase of the plan, or its rollback, is running.
func (r *restarts) begin(p *plan.Plan, phase string) {
	if phase == "rollback" {
		r.beginRollback(p)
		return
	}
	// A new plan may number the waves differently.
	kind := strings.TrimRight(phase, "0123456789")
	for _, w := range p.Workloads {
		if slices.Contains(w.RestartsIn, phase) {
			r.earn(announcement{round: r.round, rolledBack: r.rolledBack, phase: kind, workload: w.Ref})
		}
	}
}

// beginRollback allows one restart to each workload that the round has begun to move.
func (r *restarts) beginRollback(p *plan.Plan) {
	for _, w := range p.Workloads {
		if slices.ContainsFunc(lo.Keys(r.earned), func(a announcement) bool { return a.round == r.round && a.workload == w.Ref }) {
			r.earn(announcement{round: r.round, phase: "rollback", workload: w.Ref})
		}
	}
	r.rolledBack = true
}

func TestOneRestartTooManyIsCaught(t *testing.T) {
	newScene(t, everyStep(), standbyConfig).play(t, func(s *simulated) {
		kube := s.Connect().Kube
		strict := must(watcher.Start(s.t.Context(), kube, watcher.Options{Restarts: s.restarts.allowed, Corrections: s.restarts.corrections}))
		s.run(through(plan.Finalize))
		// Running the phases again must not raise the allowance.
		s.restarts.begin(s.plan, plan.Drain)
		lo.Must0(kube.CoreV1().Pods("default").Delete(s.t.Context(), "queue-0", metav1.DeleteOptions{}))
		s.settled()
		got := lo.Map(strict.Stop(), func(v watcher.Violation, _ int) string { return string(v.Check) + " " + v.Subject })
		if !slices.Equal(got, []string{"too-many-restarts StatefulSet/default/queue"}) {
			s.t.Errorf("the watcher found %v", got)
		}
	})
}
