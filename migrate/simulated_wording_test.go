package migrate_test

import (
	"strings"
	"testing"

	"github.com/karpentermigrate/karpenter-migrate/migrate"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

func TestAnOperatorIsToldInPlainWords(t *testing.T) {
	newScene(t, everyStep(), "").play(t, func(s *simulated) {
		s.run(through(plan.Drain))
		told := s.events
		for _, to := range []string{"", "shift-1"} {
			s.run(func(_ *simulated, m *migrate.Migration) error {
				proposal, err := m.ProposeRollback(to)
				told = append(told, proposal.Steps...)
				for _, change := range proposal.Changes {
					told = append(told, change.Subject+": "+change.Note)
				}
				return err
			})
		}
		text := strings.Join(told, "\n")
		for _, phrase := range []string{
			"group managed: 2 nodes to go, draining 2 now",
			"Delete 2 EC2NodeClasses",
			"Deployment/default/web: removes the toleration and the preference for Karpenter's nodes; its pods restart",
			"CronJob/default/report: removes do-not-disrupt",
			"NodePool/own: its pods restart on the groups",
			"Put the pools back as they were after shift-1",
			"NodePool/own: only nodes launched since cutover",
		} {
			if !strings.Contains(text, phrase) {
				s.t.Errorf("%q is not in:\n%s", phrase, text)
			}
		}
	})
}
