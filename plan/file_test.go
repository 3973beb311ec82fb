package plan_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/document"
)

// frozenPlan was written by the first release. Never regenerate it: every later one must open it.
const frozenPlan = "testdata/plan-v1.yaml"

func TestAFrozenPlanOpens(t *testing.T) {
	p := must(plan.Read(frozenPlan))(t)
	expect(t, "cluster", p.Cluster.ARN, "arn:aws:eks:us-east-1:111122223333:cluster/legacy")
	expect(t, "strategy and soak", []string{string(p.Settings.Strategy), p.Settings.Pace.Soak.Duration.String()}, []string{"taint", "30s"})
	expect(t, "last phase", outline(p)[len(p.Phases)-1], "retire: delete-groups")
	for _, object := range p.ObjectsAfter(plan.Coexist) {
		if pool := object.NodePool; pool != nil && len(pool.Spec.Template.Spec.Taints) == 0 {
			t.Errorf("%s lost its taint", object)
		}
	}
}

func TestAPlanSurvivesItsFile(t *testing.T) {
	p := planOf(t, smallCluster(), "groups: {general: {userData: \"#!/bin/sh\\necho 'on: yes'\\n\"}}")
	digest, path := p.Digest, filepath.Join(t.TempDir(), "plan.yaml")
	if err := errors.Join(os.WriteFile(path, []byte("old"), 0o644), p.Write(path)); err != nil {
		t.Fatal(err)
	}
	text, read := must(os.ReadFile(path))(t), must(plan.Read(path))(t)
	expect(t, "digest", read.Digest, digest)
	expect(t, "written again", string(must(read.Marshal())(t)), string(text))
	expect(t, "mode", must(os.Stat(path))(t).Mode().Perm(), 0o600)
	expect(t, "files", len(must(os.ReadDir(filepath.Dir(path)))(t)), 1)
	if !bytes.Contains(text, []byte("userData: |")) {
		t.Error("the user data is not a block")
	}
}

func TestReadTellsItsRefusalsApart(t *testing.T) {
	text := string(must(os.ReadFile(frozenPlan))(t))
	var fields map[string]any
	if err := yaml.Unmarshal([]byte(text), &fields); err != nil {
		t.Fatal(err)
	}
	reformatted := string(must(yaml.Marshal(fields))(t))
	delete(fields, "digest")
	fields["safeguard"] = true
	fields["digest"] = document.Digest(fields)

	for name, test := range map[string]struct {
		text string
		want error
	}{
		"BOM and CRLF":       {"\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"), nil},
		"reformatted":        {reformatted, nil},
		"edited":             {strings.Replace(text, "batchNodes: 5", "batchNodes: 50", 1), plan.ErrDamaged},
		"with no digest":     {strings.Replace(text, "\ndigest:", "\n#", 1), plan.ErrDamaged},
		"cut short":          {text[:len(text)/2], plan.ErrDamaged},
		"a merge conflict":   {strings.Replace(text, "\nsettings:", "\n<<<<<<< HEAD\nsettings:", 1), plan.ErrDamaged},
		"run together":       {text + "---\n" + text, plan.ErrDamaged},
		"a later version":    {strings.Replace(text, "karpenter-migrate/v1", "karpenter-migrate/v2", 1), plan.ErrNewerFormat},
		"with a later key":   {string(must(yaml.Marshal(fields))(t)), plan.ErrNewerFormat},
		"empty":              {"", plan.ErrNotAPlan},
		"prose":              {"Migrate on Tuesday.", plan.ErrNotAPlan},
		"a snapshot":         {`{"apiVersion": "karpenter-migrate/v1", "kind": "Snapshot"}`, plan.ErrNotAPlan},
		"another kind of it": {"apiVersion: upgrade.example.com/v1\nkind: Plan\n", plan.ErrNotAPlan},
		"too many values":    {"[" + strings.Repeat("1,", 4_000_000) + "]", plan.ErrNotAPlan},
	} {
		path := filepath.Join(t.TempDir(), "plan.yaml")
		if err := os.WriteFile(path, []byte(test.text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := plan.Read(path); !errors.Is(err, test.want) || err != nil && !strings.Contains(err.Error(), path) {
			t.Errorf("%s: got %v, want %v with the file's name", name, err, test.want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(must((&plan.Plan{Phases: []plan.Phase{{Name: plan.Protect, Summary: "a\nb\n"}}}).Marshal())(f))
	f.Add(must(planOf(f, smallCluster(), "").Marshal())(f))
	f.Fuzz(func(t *testing.T, text []byte) {
		// A mutation all but never keeps its digest, so also try it with the digest that it needs.
		var fields map[string]any
		texts := [][]byte{text}
		if yaml.Unmarshal(text, &fields) == nil && fields != nil {
			delete(fields, "digest")
			fields["digest"] = document.Digest(fields)
			texts = append(texts, must(document.YAML(fields))(t))
		}
		for _, text := range texts {
			p, err := plan.Parse(text)
			if err != nil {
				if !errors.Is(err, plan.ErrNotAPlan) && !errors.Is(err, plan.ErrDamaged) && !errors.Is(err, plan.ErrNewerFormat) {
					t.Errorf("an unclassified refusal: %v", err)
				}
				continue
			}
			p.ObjectsAfter(plan.Finalize)
			if written, err := p.Marshal(); err == nil {
				must(plan.Parse(written))(t)
			}
		}
	})
}
