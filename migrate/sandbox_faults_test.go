package migrate_test

import (
	"bytes"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"

	"github.com/karpentermigrate/karpenter-migrate/fixtures/sandbox"
	"github.com/karpentermigrate/karpenter-migrate/fixtures/watcher"
)

// during runs the binary, and calls act once, just after its first write that contains the text.
func (r *rig) during(write string, act func(*os.Process), code int, args ...string) output {
	r.t.Helper()
	var text bytes.Buffer
	command := r.Command(args...)
	command.Stdout, command.Stderr = &text, &text
	var once sync.Once
	var starting sync.Mutex
	acted := false
	r.OnWrite(nil, func(call sandbox.Call) {
		if strings.Contains(call.String(), write) {
			starting.Lock()
			defer starting.Unlock()
			once.Do(func() { act(command.Process); acted = true })
		}
	})
	defer r.OnWrite(nil, nil)
	starting.Lock()
	err := command.Start()
	starting.Unlock()
	if err == nil {
		err = command.Wait()
	}
	starting.Lock()
	defer starting.Unlock()
	if got := exitCodeOf(r.t, err); got != code || !acted {
		r.t.Fatalf("%v exited with %d, not %d (it wrote %q: %t):\n%s", args, got, code, write, acted, text.String())
	}
	return output{r.t, text.String()}
}

func applying(phase string, flags ...string) []string {
	return append([]string{"apply", planFile, "--yes", "--through", phase}, flags...)
}

// flaky gives every so often a call one of the faults that pass by themselves. The first of each kind of write loses its reply.
func flaky() func(sandbox.Call) sandbox.Fault {
	random, seen := rand.New(rand.NewPCG(1, 2)), map[string]bool{}
	return func(call sandbox.Call) sandbox.Fault {
		kind := call.Service + call.Action + call.Resource
		faults := []sandbox.Fault{sandbox.Throttle, sandbox.ServerError}
		switch {
		case call.Write && !seen[kind]:
			seen[kind] = true
			return sandbox.LostReply
		case call.Action == "watch":
			faults = []sandbox.Fault{sandbox.BrokenWatch}
		case call.Write && call.Service == "kubernetes":
			faults = append(faults, sandbox.Conflict, sandbox.LostReply)
		case call.Write:
			faults = append(faults, sandbox.LostReply)
		}
		if random.IntN(10) == 0 {
			return faults[random.IntN(len(faults))]
		}
		return ""
	}
}

func TestPassingFaultsAreRiddenOut(t *testing.T) {
	r := newRig(t, small, "")
	before := r.state()
	defer r.Inject(flaky())()
	r.watched(r.asPlanned(), func() {
		r.during("pods/eviction", func(*os.Process) { r.BreakWatches() }, 0, applying("finalize")...)
	})
	r.assertMigrated()
	r.watched(watcher.Options{}, func() { r.rollback() })
	r.assertRestored(before)
	for _, fault := range []sandbox.Fault{sandbox.Throttle, sandbox.ServerError, sandbox.LostReply, sandbox.Conflict} {
		if !slices.ContainsFunc(r.Calls(), func(call sandbox.Call) bool { return call.Fault == fault }) {
			t.Errorf("no call met the fault %s", fault)
		}
	}
}

func TestLastingFaultsStopWithTheirCause(t *testing.T) {
	r := newRig(t, small, "")
	failing := func(match string, fault sandbox.Fault) func() {
		return r.Inject(func(call sandbox.Call) sandbox.Fault {
			if call.Write && strings.Contains(call.String(), match) {
				return fault
			}
			return ""
		})
	}
	r.watched(r.asPlanned(), func() {
		fix := failing("poddisruptionbudgets", sandbox.ExpiredCredentials)
		r.apply(3).says("no longer accepts your credentials", "To resume:")
		fix()

		r.during("create nodepools", func(p *os.Process) { _ = p.Signal(os.Interrupt) }, 3, applying("coexist")...).
			says("interrupted at a safe point", "To resume:    karpenter-migrate apply plan.yaml --phase coexist",
				"To roll back: karpenter-migrate rollback plan.yaml")
		if status := r.status(); status.Phases[1].State != "started" || status.Operator != "" {
			t.Errorf("after Ctrl-C coexist should be started and the lock free: %+v", status)
		}

		fix = failing("patch deployments", sandbox.WebhookDenial)
		r.apply(3, "--through", "shift-1").says("changing Deployment/default/", "admission webhook", "To resume:")
		r.assertReady()
		fix()

		fix = failing("TerminateInstance", sandbox.ExpiredCredentials)
		r.apply(3, "--through", "drain").says("AWS credentials have expired", "To resume:")
		r.assertReady()
		fix()

		r.apply(0, "--through", "finalize")
	})
	r.assertMigrated()
	r.writesNothing(func() { r.answer("yes", 3, "apply", planFile, "--phase", "retire").says("Type the cluster's name") })
	r.answer(r.Cluster, 0, "apply", planFile, "--phase", "retire").says("The migration is complete")
}

func TestTheClusterKeepsChanging(t *testing.T) {
	r := newRig(t, small, "waves: [{workloads: [Deployment/default/api]}, {workloads: [Deployment/default/front]}]\n")
	r.during("create nodepools", func(*os.Process) {
		go func() {
			if err := r.RestartAPIServer(t.Context()); err != nil {
				t.Error(err)
			}
		}()
	}, 0, applying("coexist")...)

	t.Log("a scale-up, as an HPA makes it, and a deploy land in the middle of a shift")
	r.watched(watcher.Options{}, func() {
		r.during("patch deployments default/api", func(*os.Process) {
			r.kubectl("scale", "deployment", "api", "--replicas=4")
			r.kubectl("set", "image", "deployment/api", "*=api:v2")
		}, 0, applying("shift-1")...)
	})
	if moved := r.onKarpenter("api"); moved != 4 {
		t.Errorf("%d of 4 pods are on Karpenter's nodes", moved)
	}

	r.kubectl("patch", "deployment", "api", "-p", `{"spec":{"template":{"spec":{"nodeSelector":{"topology.kubernetes.io/zone":"us-east-1a"}}}}}`)
	r.kubectl("rollout", "status", "deployment/api", "--timeout=5m")
	const narrowed = "Deployment/default/api ran in 2 zones and now runs in 1"
	r.expect(0, "status", planFile).says("Spread got worse", narrowed)

	r.kubectl("delete", "deployment", "front")
	r.apply(0, "--through", "cutover").says("Deployment/default/front no longer exists", "spread got worse: "+narrowed)

	t.Log("a node dies and the group grows in the middle of the drain")
	r.during("create pods karpenter-migrate", func(*os.Process) {
		if err := r.KillNode(r.pods("db")[0].Spec.NodeName); err != nil {
			t.Error(err)
		}
		must(autoscaling.NewFromConfig(r.AWS).UpdateAutoScalingGroup(t.Context(), &autoscaling.UpdateAutoScalingGroupInput{
			AutoScalingGroupName: r.asgs()["web"].AutoScalingGroupName, DesiredCapacity: aws.Int32(5),
		}))
	}, 0, applying("drain")...)
	r.apply(0, "--phase", "finalize")
	r.assertMigrated()
	if kept := r.kubectl("get", "deployment", "api", "-o", "jsonpath={.spec.replicas} {.spec.template.spec.containers[0].image}"); kept != "4 api:v2" {
		t.Errorf("others' changes should stay, and the Deployment has %q", kept)
	}

	t.Log("there are more pods to take back than the group ever held")
	r.kubectl("patch", "deployment", "api", "-p", `{"spec":{"replicas":6,"template":{"spec":{"nodeSelector":null}}}}`)
	r.kubectl("set", "resources", "deployment/api", "--requests=cpu=1100m")
	r.kubectl("rollout", "status", "deployment/api", "--timeout=5m")
	r.watched(watcher.Options{}, func() { r.rollback() })
	r.assertReady()
	if size := *r.asgs()["web"].DesiredCapacity; size < 6 || r.onKarpenter("") != 0 {
		t.Errorf("the group should have grown to take every pod, and has %d nodes", size)
	}
}
