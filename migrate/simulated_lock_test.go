package migrate_test

import (
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/karpentermigrate/karpenter-migrate/migrate"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

func TestADeadOperatorsLockExpires(t *testing.T) {
	newScene(t, everyStep(), "").play(t, func(s *simulated) {
		s.dieAfter("create pods", through(plan.Retire))
		time.Sleep(lockExpiry / 2)
		s.refused(through(plan.Retire), "another operator, first/", "its lock expires in")
		s.refused(backTo(""), "another operator, first/")
		time.Sleep(lockExpiry / 2)
		s.run(through(plan.Retire))
		s.assertRetired()
	})
}

func TestAnOperatorThatWasCutOff(t *testing.T) {
	sc := newScene(t, everyStep(), "")
	// cutOff runs a migration whose connection fails after the write, for as long as meanwhile takes.
	cutOff := func(s *simulated, write string, meanwhile func()) (writesSince []string, err error) {
		operator, cut, result := s.Connect(), make(chan struct{}), make(chan error, 1)
		operator.After = func(made string) {
			if strings.Contains(made, write) {
				operator.Fail(apierrors.NewServiceUnavailable("the VPN is down"))
				operator.After = func(made string) { writesSince = append(writesSince, made) }
				close(cut)
			}
		}
		first := &simulated{scene: s.scene, Cluster: s.Cluster, t: s.t}
		go func() { result <- first.runAs(operator, migrate.Options{Operator: "first"}, through(plan.Retire)) }()
		<-cut
		meanwhile()
		operator.Fail(nil)
		err = <-result
		return writesSince, err
	}
	for _, write := range []string{"create nodepools", "patch deployments", "patch nodes", "eviction"} {
		t.Run("stops before its next write if it lost the lock after "+write, func(t *testing.T) {
			sc.play(t, func(s *simulated) {
				writes, err := cutOff(s, write, func() {
					time.Sleep(lockExpiry)
					s.run(backTo(""))
				})
				if s.failedWith(err, "lost the lock to another operator"); len(writes) > 0 {
					s.t.Errorf("it went on to %v", writes)
				}
				s.assertAsItBegan()
			})
		})
	}
	t.Run("carries on if nobody took the lock", func(t *testing.T) {
		sc.play(t, func(s *simulated) {
			if _, err := cutOff(s, "eviction", func() { time.Sleep(2 * lockExpiry) }); err != nil {
				s.t.Fatal(err)
			}
			s.assertRetired()
		})
	})
}
