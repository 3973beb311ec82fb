package migrate_test

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/samber/lo"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/fixtures/sandbox"
	"github.com/karpentermigrate/karpenter-migrate/fixtures/watcher"
	"github.com/karpentermigrate/karpenter-migrate/migrate"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

const (
	planFile = "plan.yaml"
	// quickPace has a timeout that no healthy wait reaches on a busy machine, and a delay that suits the sandbox's load balancers.
	quickPace = "pace: {soak: 1s, timeout: 5m, loadBalancerDelay: 5s}\n"
)

// rig drives the built binary in a sandbox, with no more than the shipped roles.
type rig struct {
	// corrections counts the evictions by which a command has said that it keeps a workload in a zone.
	corrections map[string]int
	*sandbox.Sandbox
	t    *testing.T
	plan *plan.Plan
}

func newRig(t *testing.T, from func() (*snapshot.Snapshot, error), config string) *rig {
	t.Helper()
	t.Parallel()
	if testing.Short() {
		t.Skip("needs the sandbox")
	}
	cluster, err := from()
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{t: t, Sandbox: sandbox.New(t, cluster, sandbox.Options{NodeBoot: time.Second, PodReady: 500 * time.Millisecond, JobRun: 5 * time.Second})}
	// On a slow machine a test may outlast the autoscaler's own patience.
	r.SetScaleDownAfter(time.Hour)
	r.useShippedRoles()
	r.replan(config)
	return r
}

func example(name string) func() (*snapshot.Snapshot, error) {
	return func() (*snapshot.Snapshot, error) { return fixtures.Example(name) }
}

func (r *rig) useShippedRoles() {
	r.kubectl("apply", "-f", shipped(r.t, "rbac.yaml"))
	r.ActAs("karpenter-migrate", "karpenter-migrate")
	r.AllowAWS(shippedActions(r.t)...)
	r.t.Cleanup(r.ResetCalls)
}

// ResetCalls checks the calls before it forgets them: one that is denied may only have cost a warning.
func (r *rig) ResetCalls() {
	allowed := shippedActions(r.t)
	for _, call := range r.Calls() {
		if action := call.Service + ":" + call.Action; call.Service != "kubernetes" && !slices.Contains(allowed, action) {
			r.t.Errorf("the shipped IAM policies do not list %s", action)
			allowed = append(allowed, action)
		}
	}
	r.Sandbox.ResetCalls()
}

func shipped(t *testing.T, name string) string {
	path, err := filepath.Abs(filepath.Join("..", "docs", "deploy", name))
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func shippedActions(t *testing.T) []string { return actionsIn(t, shipped(t, "")) }

// actionsIn returns what the two IAM policies in the folder allow.
func actionsIn(t *testing.T, folder string) []string {
	var actions []string
	for _, name := range []string{"iam-read.json", "iam-apply.json"} {
		var policy struct{ Statement []struct{ Action []string } }
		text, err := os.ReadFile(filepath.Join(folder, name))
		if err == nil {
			err = json.Unmarshal(text, &policy)
		}
		if err != nil {
			t.Fatal(err)
		}
		for _, statement := range policy.Statement {
			actions = append(actions, statement.Action...)
		}
	}
	return actions
}

func (r *rig) write(name, text string) {
	r.t.Helper()
	if err := os.WriteFile(filepath.Join(r.Dir, name), []byte(text), 0o600); err != nil {
		r.t.Fatal(err)
	}
}

// replan plans from the live cluster, at quickPace unless the config has its own.
func (r *rig) replan(config string) {
	r.t.Helper()
	if !strings.HasPrefix(config, "pace:") {
		config = quickPace + config
	}
	r.write("config.yaml", config)
	r.expect(0, "plan", "--cluster", r.Cluster, "-c", "config.yaml", "-o", planFile)
	var err error
	if r.plan, err = plan.Read(filepath.Join(r.Dir, planFile)); err != nil {
		r.t.Fatal(err)
	}
}

// output is what a run printed, on both streams.
type output struct {
	t    *testing.T
	text string
}

func (o output) says(phrases ...string) output {
	o.t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(o.text, phrase) {
			o.t.Errorf("the output lacks %q:\n%s", phrase, o.text)
		}
	}
	return o
}

func exitCodeOf(t *testing.T, err error) int {
	t.Helper()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	if err != nil {
		t.Fatal(err)
	}
	return 0
}

// expect runs the binary, and ends the test unless it exits with the code.
func (r *rig) expect(code int, args ...string) output {
	r.t.Helper()
	began := time.Now()
	text, err := r.Command(args...).CombinedOutput()
	r.t.Logf("%s: %s", strings.Join(args, " "), time.Since(began).Round(time.Second))
	if got := exitCodeOf(r.t, err); got != code {
		r.t.Fatalf("%v exited with %d, not %d:\n%s\n%s", args, got, code, text, r.kubectl("get", "nodes,nodeclaims,pods", "-A", "-o", "wide"))
	}
	for line := range strings.Lines(string(text)) {
		_, message, _ := strings.Cut(strings.TrimSpace(line), " ")
		if said := keepsZone.FindStringSubmatch(message); said != nil && r.corrections != nil {
			r.corrections[said[1]]++
		}
	}
	return output{r.t, string(text)}
}

func (r *rig) apply(code int, flags ...string) output {
	r.t.Helper()
	return r.expect(code, append([]string{"apply", planFile, "--yes"}, flags...)...)
}

func (r *rig) rollback(flags ...string) output {
	r.t.Helper()
	return r.expect(0, append([]string{"rollback", planFile, "--yes"}, flags...)...)
}

func (r *rig) kubectl(args ...string) string {
	r.t.Helper()
	text, err := r.Kubectl(args...).CombinedOutput()
	if err != nil {
		r.t.Fatalf("kubectl %v: %v\n%s", args, err, text)
	}
	return string(text)
}

func (r *rig) status() migrate.Status {
	r.t.Helper()
	var status migrate.Status
	if err := json.Unmarshal([]byte(r.expect(0, "status", planFile, "--format", "json").text), &status); err != nil {
		r.t.Fatal(err)
	}
	return status
}

// writesNothing fails the test if the operator writes anything during do.
func (r *rig) writesNothing(do func()) {
	r.t.Helper()
	before := len(r.Writes())
	do()
	if writes := r.Writes()[before:]; len(writes) > 0 {
		r.t.Errorf("it should write nothing, and wrote %v", writes)
	}
}

func (r *rig) eventually(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(5 * time.Minute); !holds(); time.Sleep(250 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// watched runs do under the safety watcher.
func (r *rig) watched(options watcher.Options, do func()) {
	r.t.Helper()
	for _, violation := range r.violations(options, do) {
		r.t.Errorf("safety: %s", violation)
	}
}

func (r *rig) violations(options watcher.Options, do func()) []watcher.Violation {
	r.t.Helper()
	w := r.watch(options)
	defer w.Stop()
	do()
	return w.Stop()
}

func (r *rig) watch(options watcher.Options) *watcher.Watcher {
	r.t.Helper()
	options.Dynamic, options.Groups = r.Dynamic, func() []asgtypes.AutoScalingGroup { return lo.Values(r.asgs()) }
	for _, group := range r.plan.Groups {
		if group.Role == plan.KeptFixed {
			options.KeptGroups = append(options.KeptGroups, group.Name)
		}
	}
	w, err := watcher.Start(r.t.Context(), r.Client, options)
	if err != nil {
		r.t.Fatal(err)
	}
	return w
}

// asPlanned allows each workload the restarts that the plan announces, and no more.
func (r *rig) asPlanned(consented ...string) watcher.Options {
	r.corrections = map[string]int{}
	options := watcher.Options{Consented: consented, Restarts: map[string]int{}, Corrections: r.corrections}
	for _, w := range r.plan.Workloads {
		options.Restarts[w.Ref.String()] = len(w.RestartsIn)
		// A shift announces that a few pods may move once more.
		if w.Move == workload.Shift {
			options.Restarts[w.Ref.String()]++
		}
	}
	return options
}
