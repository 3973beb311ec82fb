package rules_test

import (
	"flag"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/nodepool/internal/rules"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
)

var update = flag.Bool("update", false, "rewrite docs/conversion.md")

var tables = []struct {
	rules.Table
	of reflect.Type
}{
	{rules.Nodegroup, reflect.TypeFor[ekstypes.Nodegroup]()},
	{rules.AutoScalingGroup, reflect.TypeFor[asgtypes.AutoScalingGroup]()},
	{rules.LaunchTemplate, reflect.TypeFor[ec2types.ResponseLaunchTemplateData]()},
	{rules.LaunchConfiguration, reflect.TypeFor[asgtypes.LaunchConfiguration]()},
	{rules.InstanceRequirements, reflect.TypeFor[ec2types.InstanceRequirements]()},
	{rules.InstanceRequirements, reflect.TypeFor[asgtypes.InstanceRequirements]()},
}

// walk returns the fields of a type that have a rule, and those that have none.
func walk(table rules.Table, field string, of reflect.Type) (ruled, unruled []string) {
	for of.Kind() == reflect.Pointer || of.Kind() == reflect.Slice {
		of = of.Elem()
	}
	isStruct := of.Kind() == reflect.Struct && of != reflect.TypeFor[time.Time]()
	// A converted struct needs a rule for each field, or a new one would pass unseen.
	if rule, found := table.Find(field); found && (!isStruct || rule.Fate != nodegroup.Converted || of.Name() == "InstanceRequirements") {
		return []string{field}, nil
	}
	if !isStruct {
		return nil, []string{field}
	}
	for child := range of.Fields() {
		if child.IsExported() {
			with, without := walk(table, strings.TrimPrefix(field+"."+child.Name, "."), child.Type)
			ruled, unruled = append(ruled, with...), append(unruled, without...)
		}
	}
	return ruled, unruled
}

func TestEveryFieldOfTheSDKHasOneRule(t *testing.T) {
	used := map[string]bool{}
	for _, table := range tables {
		ruled, unruled := walk(table.Table, "", table.of)
		if len(unruled) > 0 {
			t.Errorf("%s has no rule for %v", table.of, unruled)
		}
		for _, field := range ruled {
			used[table.Title+field] = true
		}
	}
	for _, table := range tables {
		for _, rule := range table.Rules {
			if first, _ := table.Find(rule.Field); !used[table.Title+rule.Field] || !reflect.DeepEqual(first, rule) {
				t.Errorf("%s: the rule for %s is never used", table.Title, rule.Field)
			}
			if _, known := finding.Lookup(rule.Code); rule.Code != "" && !known {
				t.Errorf("%s: %s has no page", table.Title, rule.Code)
			}
		}
	}
}

func TestAFieldWithoutARuleIsReported(t *testing.T) {
	table := rules.LaunchTemplate
	table.Rules = slices.DeleteFunc(slices.Clone(table.Rules), func(r rules.Rule) bool { return r.Field == "Placement.Tenancy" })
	if _, unruled := walk(table, "", reflect.TypeFor[ec2types.ResponseLaunchTemplateData]()); !slices.Equal(unruled, []string{"Placement.Tenancy"}) {
		t.Errorf("the walk found %v", unruled)
	}
	entries := table.Unconverted("template", &ec2types.ResponseLaunchTemplateData{Placement: &ec2types.LaunchTemplatePlacement{Tenancy: "host"}})
	if len(entries) != 1 || entries[0].Setting != "template.Placement.Tenancy" || entries[0].Value != "host" || entries[0].Code != "setting-lost" {
		t.Errorf("got %+v", entries)
	}
}

func TestConversionPageIsCurrent(t *testing.T) {
	const page, marker = "../../../docs/conversion.md", "<!-- The rest is generated: go test ./nodepool/internal/rules -update -->\n"
	current, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	introduction, _, _ := strings.Cut(string(current), marker)
	var text strings.Builder
	text.WriteString(introduction + marker)
	for _, table := range tables[:len(tables)-1] {
		fmt.Fprintf(&text, "\n## %s\n\n| Field | Becomes |\n|---|---|\n", table.Title)
		var rows []string
		fields := map[string][]string{}
		for _, rule := range table.Rules {
			row := fate(rule)
			rows, fields[row] = append(rows, row), append(fields[row], "`"+rule.Field+"`")
		}
		for _, row := range rows {
			if names := fields[row]; names != nil {
				fmt.Fprintf(&text, "| %s | %s |\n", strings.Join(names, ", "), row)
				delete(fields, row)
			}
		}
	}
	if *update {
		if err := os.WriteFile(page, []byte(text.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if text.String() != string(current) {
		t.Error("docs/conversion.md is out of date: run go test ./nodepool/internal/rules -update")
	}
}

func fate(rule rules.Rule) string {
	switch page, _ := finding.Lookup(rule.Code); {
	case rule.Fate == "":
		return "Nothing: identity or state, not a setting"
	case rule.Fate == nodegroup.Converted:
		return rule.Target
	case rule.Code == "":
		return "No equivalent. " + rule.Note
	case len(rule.Harmless) > 0:
		return fmt.Sprintf("No equivalent: %s `%s`, unless `%s`. %s", page.Severity, rule.Code, strings.Join(rule.Harmless, "` or `"), rule.Note)
	default:
		return fmt.Sprintf("No equivalent: %s `%s`. %s", page.Severity, rule.Code, rule.Note)
	}
}
