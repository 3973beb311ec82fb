package migrate_test

import (
	"bufio"
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"sigs.k8s.io/yaml"

	"github.com/karpentermigrate/karpenter-migrate/fixtures/sandbox"
	"github.com/karpentermigrate/karpenter-migrate/fixtures/watcher"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
)

const trackingID = "argocd.argoproj.io/tracking-id"

func ownedByArgo() (*snapshot.Snapshot, error) {
	c := smallCluster()
	for _, deployment := range c.Kubernetes.Deployments {
		if deployment.Name == "api" || strings.Contains(deployment.Name, "cluster-autoscaler") {
			metav1.SetMetaDataAnnotation(&deployment.ObjectMeta, trackingID, "platform:apps/Deployment:"+deployment.Namespace+"/"+deployment.Name)
		}
	}
	return c.Snapshot()
}

// repository stands for Git and a self-healing controller: it holds the wanted
// specs of the owned Deployments, and puts back any that differs.
type repository struct {
	mu     sync.Mutex
	wanted map[string]appsv1.Deployment
	// reverts counts the changes of others that it has put back, and committed holds what it has yet to sync.
	reverts   map[string]int
	committed map[string]bool
}

func (repo *repository) reverted(subject string) int {
	repo.mu.Lock()
	defer repo.mu.Unlock()
	return repo.reverts[subject]
}

func (r *rig) syncFromRepository() *repository {
	repo := &repository{wanted: map[string]appsv1.Deployment{}, reverts: map[string]int{}, committed: map[string]bool{}}
	for _, deployment := range must(r.Client.AppsV1().Deployments("").List(r.t.Context(), metav1.ListOptions{})).Items {
		if deployment.Annotations[trackingID] != "" {
			repo.wanted["Deployment/"+deployment.Namespace+"/"+deployment.Name] = deployment
		}
	}
	var syncing sync.WaitGroup
	r.t.Cleanup(syncing.Wait)
	syncing.Go(func() {
		for ctx := r.t.Context(); ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
			repo.heal(ctx, r)
		}
	})
	return repo
}

func (repo *repository) heal(ctx context.Context, r *rig) {
	repo.mu.Lock()
	defer repo.mu.Unlock()
	for subject, wanted := range repo.wanted {
		api := r.Client.AppsV1().Deployments(wanted.Namespace)
		if live, err := api.Get(ctx, wanted.Name, metav1.GetOptions{}); err == nil && !equality.Semantic.DeepEqual(live.Spec, wanted.Spec) {
			live.Spec = wanted.Spec
			// A conflict is tried again on the next turn.
			if _, err := api.Update(ctx, live, metav1.UpdateOptions{}); err == nil {
				repo.reverts[subject] += lo.Ternary(repo.committed[subject], 0, 1)
				delete(repo.committed, subject)
			}
		}
	}
}

var request = regexp.MustCompile(`(?s)belongs to Argo CD \(platform\).*patch to (\S+):\n(.*)`)

// commitWhatIsAsked runs the binary with --gitops, and commits each patch that it prints.
func (r *rig) commitWhatIsAsked(repo *repository, args ...string) (commits int) {
	r.t.Helper()
	written := len(r.Writes())
	command := r.Command(append(args, "--gitops", "--log-format", "json")...)
	lines := bufio.NewScanner(must(command.StderrPipe()))
	if err := command.Start(); err != nil {
		r.t.Fatal(err)
	}
	var event struct{ Level, Message string }
	for lines.Scan() {
		if err := json.Unmarshal(lines.Bytes(), &event); err != nil {
			r.t.Errorf("a log line is not JSON: %s", lines.Text())
		}
		if match := request.FindStringSubmatch(event.Message); event.Level == "request" && match != nil {
			repo.mu.Lock()
			var patched appsv1.Deployment
			text := must(strategicpatch.StrategicMergePatch(must(json.Marshal(repo.wanted[match[1]])), must(yaml.YAMLToJSON([]byte(match[2]))), patched))
			if err := json.Unmarshal(text, &patched); err != nil {
				r.t.Error(err)
			}
			repo.wanted[match[1]], repo.committed[match[1]] = patched, true
			repo.mu.Unlock()
			commits++
		}
	}
	if err := command.Wait(); err != nil {
		r.t.Fatalf("%v: %v: %s", args, err, event.Message)
	}
	if slices.ContainsFunc(r.Writes()[written:], func(call sandbox.Call) bool {
		_, owned := repo.wanted["Deployment/"+call.Namespace+"/"+call.Name]
		return owned && call.Resource == "deployments"
	}) {
		r.t.Error("an owned object was written to")
	}
	return commits
}

func TestARevertingControllerIsNeverFought(t *testing.T) {
	r := newRig(t, ownedByArgo, "waves: [{workloads: [Deployment/default/api]}]\n")
	before, repo := r.state(), r.syncFromRepository()
	ca := r.plan.Autoscaler.Deployment
	r.watched(watcher.Options{}, func() {
		r.apply(0, "--through", "shift-1").says("Deployment/default/api has lost its shift", "Argo CD (platform)", "--gitops")
		r.rollback("--to", "coexist")
		if commits := r.commitWhatIsAsked(repo, applying("shift-1")...); commits != 1 || r.onKarpenter("api") != 2 {
			t.Errorf("one commit should have shifted the workload, and there were %d", commits)
		}

		// The revert may come during cutover, or only be seen by the next phase's preflight.
		text, err := r.Command(applying("drain")...).CombinedOutput()
		output{t, string(text)}.says(ca.String(), "Argo CD (platform)")
		shifts, stops := repo.reverted("Deployment/default/api"), repo.reverted(ca.String())
		if err == nil || shifts != 1 || stops != 1 || *r.asgs()["web"].DesiredCapacity < 3 {
			t.Errorf("each change should be made once, and nothing drained: %v, %d and %d reverts", err, shifts, stops)
		}

		r.commitWhatIsAsked(repo, applying("finalize")...)
		r.assertMigrated()
		r.commitWhatIsAsked(repo, "rollback", planFile, "--yes")
	})
	r.assertRestored(before)
}
