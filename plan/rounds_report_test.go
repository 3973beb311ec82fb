package plan_test

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/samber/lo"

	"github.com/karpentermigrate/karpenter-migrate/fixtures"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/installkit"
	"github.com/karpentermigrate/karpenter-migrate/plan/report"
)

func TestReportsOfRounds(t *testing.T) {
	const toMine = "groups: {general: {pool: mine}}\n"
	s := withOwnPool(t, asItIs)
	shows := func(p *plan.Plan, wanted ...string) {
		t.Helper()
		for format, write := range map[string]func(io.Writer, *plan.Plan) error{"text": report.Text, "markdown": report.Markdown, "html": report.HTML} {
			var out strings.Builder
			if err := write(&out, p); err != nil {
				t.Fatal(err)
			}
			for _, want := range wanted {
				if !strings.Contains(out.String(), want) {
					t.Errorf("the %s report lacks %q", format, want)
				}
			}
		}
	}
	first := build(t, s, toMine+"only: [small]")
	shows(first, "small; 1 group left for later", "not checked", "waits for a later round")
	finishRound(t, s, first)
	second := build(t, s, toMine)
	shows(second, "general; 1 group moved already", "your NodePool", "nothing")
	finishRound(t, s, second)
	shows(build(t, s, toMine), "no new group; 2 groups moved already", "no workloads")
}

func TestTheSummaryShowsTheRoundsGroupsFirst(t *testing.T) {
	var out strings.Builder
	p := planOf(t, teams("a", "b", "c", "d", "e", "f", "g", "last"), "only: [last]")
	if err := report.Summary(&out, p, "plan.yaml"); err != nil || !strings.Contains(out.String(), "NodePool last") {
		t.Errorf("got %v and\n%s", err, &out)
	}
}

func TestTheInstallKitOfOneRoundSaysWhatItLacks(t *testing.T) {
	c := fixtures.NewCluster("test")
	c.AddGroup(fixtures.Group{Name: "core", Nodes: 3})
	c.AddGroup(fixtures.Group{Name: "web", Nodes: 3})
	for configText, want := range map[string]bool{"": false, "only: [web]": true} {
		p := planOf(t, c, configText)
		expect(t, "the controller's hosts", lo.Map(p.Karpenter.Install.Hosts, func(h plan.Host, _ int) string { return h.Group }), []string{"core"})
		warned := slices.ContainsFunc(must(installkit.Files(p))(t), func(f installkit.File) bool { return bytes.Contains(f.Content, []byte("without --group")) })
		expect(t, "warned with "+configText, warned, want)
	}
}
