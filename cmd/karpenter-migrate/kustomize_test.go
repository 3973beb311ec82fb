package main

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/fixtures/sandbox"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

// repository is a user's git repository: a base of workloads, and the exported folders beside it.
type repository struct {
	*testing.T
	sandbox *sandbox.Sandbox
}

func (r repository) write(name, text string) {
	if err := os.WriteFile(filepath.Join(r.sandbox.Dir, name), []byte(text), 0o600); err != nil {
		r.Fatal(err)
	}
}

// build returns the base with the component laid over it.
func (r repository) build(base, component string) string {
	r.write("base.yaml", base)
	r.write("kustomization.yaml", "resources: [base.yaml]\ncomponents: ["+component+"]\n")
	return succeed(r.T, r.sandbox.Kubectl("kustomize", "."))
}

func (r repository) workloads(manifests string) *workload.Set {
	s, err := snapshot.Load([]string{"-"}, strings.NewReader(manifests), nil)
	if err != nil {
		r.Fatal(err)
	}
	return workload.Index(&s.Kubernetes)
}

// baseOf returns only the controllers, as a repository would hold them.
func (r repository) baseOf(set *workload.Set) string {
	var text bytes.Buffer
	for _, w := range set.All {
		if w.Object != nil && w.Ref.Kind != workload.Pod {
			text.WriteString("---\n")
			if err := json.NewEncoder(&text).Encode(w.Object); err != nil {
				r.Fatal(err)
			}
		}
	}
	return text.String()
}

func (r repository) expectSame(what string, got, want *workload.Set) {
	for _, w := range want.All {
		if diff := cmp.Diff(w.Object, got.Get(w.Ref).Object, cmpopts.EquateEmpty()); diff != "" {
			r.Errorf("%s, %s (-want +got):\n%s", what, w.Ref, diff)
		}
	}
}

func TestExportedFoldersPatchAndReverse(t *testing.T) {
	s := lightSandbox(t, "minimal", sandbox.Options{})
	shop, err := fixtures.Example("shop")
	if err != nil {
		t.Fatal(err)
	}
	r := repository{t, s}
	base := r.baseOf(workload.Index(&shop.Kubernetes))
	succeed(t, s.Command("plan", "--example", "shop"))
	succeed(t, s.Command("manifests", "plan.yaml", "--dir", "out"))
	p, err := plan.Read(filepath.Join(s.Dir, "plan.yaml"))
	if err != nil {
		t.Fatal(err)
	}

	before := r.workloads(base)
	for i, phase := range p.Phases {
		folder := "out/" + phase.Name
		if got, want := strings.Count("\n"+succeed(t, s.Kubectl("kustomize", folder)), "\nkind: "), len(p.ObjectsAfter(phase.Name)); got != want {
			t.Errorf("%s alone builds %d objects, not %d", folder, got, want)
		}
		after := r.workloads(r.build(base, folder))
		ca := after.Get(p.Autoscaler.Deployment)
		if phase.Name == plan.Retire {
			if ca != nil {
				t.Error("retire leaves Cluster Autoscaler")
			}
			continue
		}
		if stopped := *ca.Object.(*appsv1.Deployment).Spec.Replicas == 0; stopped != (i >= p.PhaseIndex(plan.Cutover)) {
			t.Errorf("after %s, Cluster Autoscaler's being stopped is %t", phase.Name, stopped)
		}
		for _, w := range p.Workloads {
			if len(w.RestartsIn) == 0 || after.Get(w.Ref) == nil {
				continue
			}
			template, started := after.Get(w.Ref).Template, i >= p.PhaseIndex(w.RestartsIn[0])
			patched := started && i < p.PhaseIndex(plan.Finalize)
			got := []bool{workload.Tolerate.In(template), workload.Prefer.In(template), workload.DoNotDisrupt.In(template)}
			want := []bool{patched && (w.Move == workload.Shift || w.Move == workload.Stay), patched && w.Move == workload.Shift, started && w.DoNotDisrupt}
			if !cmp.Equal(got, want) {
				t.Errorf("after %s, %s has [toleration, pin, do-not-disrupt] %v, not %v", phase.Name, w.Ref, got, want)
			}
		}
		succeed(t, s.Kubectl("kustomize", folder+"/reverse"))
		r.expectSame(folder+" over the phase before", r.workloads(r.build(r.baseOf(before), folder)), after)
		r.expectSame(folder+" reversed", r.workloads(r.build(r.baseOf(after), folder+"/reverse")), before)
		before = after
	}

	r.write("config.yaml", "groups: {gpu: {keep: autoscaled}}")
	succeed(t, s.Command("plan", "--example", "shop", "-c", "config.yaml"))
	succeed(t, s.Command("manifests", "plan.yaml", "--dir", "out"))
	narrowed := r.workloads(r.build(base, "out/cutover"))
	container := narrowed.Get(p.Autoscaler.Deployment).Template.Spec.Containers[0]
	if flags := strings.Join(append(container.Command, container.Args...), " "); container.Image == "" ||
		!strings.Contains(flags, "auto-discovery=asg:tag=") || !strings.Contains(flags, ",eks:nodegroup-name=gpu") {
		t.Errorf("Cluster Autoscaler is not narrowed: %+v", container)
	}
	r.expectSame("narrowing reversed", r.workloads(r.build(r.baseOf(narrowed), "out/cutover/reverse")), r.workloads(r.build(base, "out/shift-2")))
}
