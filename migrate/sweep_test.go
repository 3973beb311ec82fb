package migrate_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/karpentermigrate/karpenter-migrate/migrate"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/simulation"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

var wholeSweep = flag.Bool("whole-sweep", false, "under -short, still try every interruption point and not a sample")

// shortSample is how many interruption points of each sweep -short tries.
const shortSample = 4

// interruption is the cluster as an operator that died at one point would leave it.
type interruption struct {
	*simulation.Moment
	name string
	// made is set just after a write, and unset just before it.
	made bool
	// retiring is set once there is no way back.
	retiring bool
}

// interruptions runs the command to its end, and saves the cluster just before and just after
// each of its writes. The operator is no part of a saved cluster, so it cleans nothing up there.
func (s *simulated) interruptions(do command) []interruption {
	s.t.Helper()
	var points []interruption
	operator, confirmed := s.Connect(), ""
	save := func(write string, made bool) {
		when := map[bool]string{false: "before", true: "after"}[made]
		name := fmt.Sprintf("%03d %s %s %s", len(points)/2+1, confirmed, when, strings.ReplaceAll(write, "/", " "))
		retiring := confirmed == plan.Retire && (made || points[len(points)-1].retiring)
		points = append(points, interruption{s.Save(), name, made, retiring})
	}
	operator.Before, operator.After = func(write string) { save(write, false) }, func(write string) { save(write, true) }
	options := migrate.Options{Confirm: func(p migrate.Proposal) error { confirmed = p.Phase; return nil }}
	if err := s.runAs(operator, options, do); err != nil {
		s.t.Fatal(err)
	}
	return points
}

// sweep runs each test from each point, once the dead operator's lock has expired.
func (sc scene) sweep(t *testing.T, points []interruption, tests map[string]func(*simulated, interruption)) {
	if t.Failed() {
		return
	}
	t.Logf("%d writes, so %d interruption points", len(points)/2, len(points))
	if testing.Short() && !*wholeSweep {
		points = slices.Clone(points)
		rand.New(rand.NewPCG(6, 1)).Shuffle(len(points), func(i, j int) { points[i], points[j] = points[j], points[i] })
		points = points[:shortSample]
	}
	for _, point := range points {
		for name, test := range tests {
			t.Run(name+" "+point.name, func(t *testing.T) {
				t.Parallel()
				sc.playFrom(t, point.Moment, func(s *simulated) {
					// Just after a write, what it set going is still under way for the next
					// operator. Just before the next write, all of that has had time to end.
					if point.made {
						s.Stall(lockExpiry)
					}
					time.Sleep(lockExpiry)
					test(s, point)
				})
			})
		}
	}
}

func resumeToTheEnd(s *simulated, _ interruption) {
	s.run(through(plan.Retire))
	s.assertRetired()
}

func rollAllTheWayBack(s *simulated, point interruption) {
	if point.retiring {
		s.refused(backTo(""), "retire has begun")
		return
	}
	s.run(backTo(""))
	s.assertAsItBegan()
}

func TestSweepOfAMigration(t *testing.T) {
	sc := newScene(t, everyStep(), standbyConfig)
	var points []interruption
	sc.play(t, func(s *simulated) {
		points = s.interruptions(through(plan.Retire))
		s.assertRetired()
	})
	for _, write := range []string{
		"create poddisruptionbudgets", "patch cronjobs", "create ec2nodeclasses", "patch nodepools", "patch daemonsets", "delete nodeclaims",
		"patch deployments default web", "patch deployments default admin", "queue-0 eviction", "patch nodes", "delete deployments",
		"SuspendProcesses", "UpdateNodegroupConfig", "UpdateAutoScalingGroup", "TerminateInstance", "DeleteNodegroup", "DeleteAutoScalingGroup",
	} {
		if !slices.ContainsFunc(points, func(point interruption) bool { return strings.Contains(point.name, write) }) {
			t.Errorf("the migration never makes the write %q, so the sweep would not cover it", write)
		}
	}
	sc.sweep(t, points, map[string]func(*simulated, interruption){"resume": resumeToTheEnd, "rollback": rollAllTheWayBack})
}

func TestSweepOfARollback(t *testing.T) {
	sc := newScene(t, everyStep(), standbyConfig)
	for name, reach := range map[string]func(*simulated){
		"after finalize": func(s *simulated) { s.run(through(plan.Finalize)) },
		"from mid-drain": func(s *simulated) { s.dieAfter("TerminateInstance", through(plan.Drain)); time.Sleep(lockExpiry) },
	} {
		t.Run(name, func(t *testing.T) {
			var points []interruption
			sc.play(t, func(s *simulated) {
				reach(s)
				points = s.interruptions(backTo(""))
				s.assertAsItBegan()
			})
			sc.sweep(t, points, map[string]func(*simulated, interruption){"rollback": rollAllTheWayBack})
		})
	}
}

// dieAfter runs the command until it has made such a write. Every later call of that operator fails.
func (s *simulated) dieAfter(write string, do command) {
	s.t.Helper()
	operator := s.Connect()
	operator.After = func(made string) {
		if strings.Contains(made, write) {
			operator.Fail(fmt.Errorf("died after %s", write))
		}
	}
	s.failedWith(s.runAs(operator, migrate.Options{Operator: "first"}, do), "died after "+write)
}
