package nodepool_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/nodepool"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
)

// checkOutput holds for any input: each group has valid pools or a blocker, and every finding can be explained.
func checkOutput(t interface{ Fatalf(string, ...any) }, groups []*nodegroup.Group, out nodepool.Output) {
	served := map[string]bool{}
	for _, pool := range out.Pools {
		for _, object := range []any{pool.NodePool, pool.NodeClass} {
			if err := nodepool.NewValidator(nil).Validate(object); err != nil {
				t.Fatalf("invalid manifest: %v", err)
			}
		}
		for name, limit := range pool.NodePool.Spec.Limits {
			if node := pool.LargestNode[name]; limit.Sign() < 0 || node.Sign() <= 0 {
				t.Fatalf("%s is limited to %s, with a largest node of %s", name, &limit, &node)
			}
		}
		for _, name := range pool.Groups {
			served[name] = true
		}
	}
	for _, g := range groups {
		blocked := false
		for _, entry := range out.Ledgers[g.Name] {
			page, known := finding.Lookup(entry.Code)
			if entry.Setting == "" || entry.Fate == "" || entry.Code != "" && (!known || entry.Note == "") {
				t.Fatalf("incomplete ledger entry %+v", entry)
			}
			blocked = blocked || page.Severity == finding.Blocker
		}
		if !served[g.Name] && !blocked {
			t.Fatalf("group %q has neither a pool nor a blocker: %+v", g.Name, out.Ledgers[g.Name])
		}
	}
}

var awkward = []string{"", "a", "Web_1", "0", "-1", "$Latest", "sg-1", "subnet-a", "ami-1", "cr-1", "pg-1", "/dev/xvda", "/dev/sda1", "m5.*", "m5.large",
	"x.metal", "efa", "vcpu", "aws:x", "karpenter.sh/x", "kubernetes.io/x", "a b\n", strings.Repeat("n", 80), "resolve:ssm:/p", nodeTemplate + "taint/t", "v:NoSchedule"}

// scramble sets one field, at any depth, to a value that its type allows.
func scramble(t *rapid.T, value reflect.Value) {
	switch value.Kind() {
	case reflect.Pointer:
		if !value.IsNil() && rapid.IntRange(0, 4).Draw(t, "clear") == 4 {
			value.SetZero()
			return
		}
		if value.IsNil() {
			value.Set(reflect.New(value.Type().Elem()))
		}
		scramble(t, value.Elem())
	case reflect.Struct:
		var fields []int
		for i := range value.NumField() {
			if value.Field(i).CanSet() {
				fields = append(fields, i)
			}
		}
		if len(fields) > 0 {
			// rapid favours small numbers, which would starve the later fields.
			scramble(t, value.Field(fields[rapid.Uint64().Draw(t, "field")*2654435761%uint64(len(fields))]))
		}
	case reflect.Slice:
		if value.Len() == 0 || rapid.Bool().Draw(t, "append") {
			value.Set(reflect.Append(value, reflect.Zero(value.Type().Elem())))
		}
		scramble(t, value.Index(value.Len()-1))
	case reflect.Map:
		value.Set(reflect.ValueOf(rapid.MapOfN(rapid.SampledFrom(awkward), rapid.SampledFrom(awkward), 0, 3).Draw(t, "map")))
	case reflect.String:
		if values := value.MethodByName("Values"); values.IsValid() {
			all := values.Call(nil)[0]
			value.Set(all.Index(rapid.IntRange(0, all.Len()-1).Draw(t, "enum")))
		} else {
			value.SetString(rapid.SampledFrom(awkward).Draw(t, "text"))
		}
	case reflect.Bool:
		value.SetBool(rapid.Bool().Draw(t, "switch"))
	case reflect.Int32, reflect.Int64:
		value.SetInt(rapid.SampledFrom([]int64{-1, 0, 1, 2, 50, 100, 1024, 1<<31 - 1}).Draw(t, "number"))
	case reflect.Float64:
		value.SetFloat(rapid.Float64Range(-1, 100).Draw(t, "fraction"))
	}
}

func anySite(t *rapid.T) *site {
	base := rapid.SampledFrom(slices.Concat(poolConversions, classConversions, selfManagedConversions)).Draw(t, "base")
	s := base.site()
	base.alter(s)
	if s.ng == nil && s.asg.LaunchTemplate != nil && rapid.Bool().Draw(t, "mixed") {
		s.mix(rapid.Int32Range(0, 3).Draw(t, "base"), rapid.Int32Range(0, 100).Draw(t, "percent"))
	}
	s.KarpenterVersion = fmt.Sprint("1.", rapid.IntRange(0, 14).Draw(t, "minor"))
	parts := []any{s.template, &s.Improve}
	if s.ng != nil {
		parts = append(parts, s.ng)
	}
	if s.asg != nil {
		parts = append(parts, s.asg)
	}
	for range rapid.IntRange(0, 12).Draw(t, "changes") {
		scramble(t, reflect.ValueOf(rapid.SampledFrom(parts).Draw(t, "part")).Elem())
	}
	return s
}

func TestAnyGroupGivesValidManifestsOrABlocker(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		if err := seed.Value.Set("1"); err != nil {
			t.Fatal(err)
		}
	}
	asJSON := func(t *rapid.T, value any) string {
		text, err := json.Marshal(value)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	rapid.Check(t, func(t *rapid.T) {
		s := anySite(t)
		before := asJSON(t, s.inv)
		out := s.convert()
		checkOutput(t, nodegroup.Resolve(&s.inv, s.nodes), out)
		if asJSON(t, out) != asJSON(t, s.convert()) {
			t.Fatal("converting twice gave different results")
		}
		if asJSON(t, s.inv) != before {
			t.Fatal("converting changed its input")
		}
	})
}
