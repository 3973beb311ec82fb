package migrate_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/karpentermigrate/karpenter-migrate/fixtures/sandbox"
	"github.com/karpentermigrate/karpenter-migrate/fixtures/watcher"
)

var killSeeds = flag.Int("kill-seeds", 1, "how many seeded runs of TestSIGKILL to make")

// killedUntilDone runs the command again and again, killing it just before or just
// after a write some way in, until one run gets to its end. It returns the number of kills.
func (r *rig) killedUntilDone(random *rand.Rand, args ...string) (kills int) {
	r.t.Helper()
	for {
		command := r.Command(args...)
		left, before := 4+random.IntN(24), random.IntN(2) == 0
		var mu sync.Mutex
		strike := func(call sandbox.Call, now bool) (struck bool) {
			mu.Lock()
			defer mu.Unlock()
			if now && call.Resource != "leases" {
				if left--; left == 0 {
					_ = command.Process.Kill()
				}
			}
			return left <= 0
		}
		r.OnWrite(func(call sandbox.Call) bool { return !strike(call, before) }, func(call sandbox.Call) { strike(call, !before) })
		text, err := command.CombinedOutput()
		r.OnWrite(nil, nil)
		switch code := exitCodeOf(r.t, err); code {
		case 0:
			return kills
		case -1:
			kills++
		default:
			r.t.Fatalf("%v exited with %d after %d kills:\n%s", args, code, kills, text)
		}
		// In place of waiting for the dead run's lock to expire, which other tests do.
		r.kubectl("delete", "lease", "-n", "karpenter-migrate", "lock", "--ignore-not-found")
	}
}

func TestSIGKILL(t *testing.T) {
	t.Parallel()
	for seed := range uint64(*killSeeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r := newRig(t, small, "")
			random, before := rand.New(rand.NewPCG(seed, 0)), r.state()
			var forward, backward int
			r.watched(r.asPlanned(), func() { forward = r.killedUntilDone(random, applying("finalize")...) })
			r.assertMigrated()
			r.watched(watcher.Options{}, func() { backward = r.killedUntilDone(random, "rollback", planFile, "--yes") })
			r.assertRestored(before)
			if t.Logf("killed %d times on the way there and %d on the way back", forward, backward); forward == 0 || backward == 0 {
				t.Error("a run was never killed")
			}
		})
	}
}
