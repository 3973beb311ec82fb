package plan

import (
	"slices"

	"k8s.io/utils/ptr"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/nodegroup/bootstrap"
	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
)

const secretCode = "user-data-secret"

func (b *builder) checkSecrets() {
	// Searching is slow, and most texts are the same in every group.
	holdsSecret := map[string]bool{}
	search := func(text string) bool {
		if _, searched := holdsSecret[text]; !searched {
			_, holdsSecret[text] = bootstrap.MaskSecrets(text)
		}
		return holdsSecret[text]
	}
	for _, g := range b.groups {
		reported := slices.ContainsFunc(g.planned.Ledger, func(entry nodegroup.Entry) bool { return entry.Code == secretCode })
		if !reported && slices.ContainsFunc(b.quotedTexts(g), search) {
			b.report(finding.New(secretCode, g.subject(), "Its user data has what look like secrets, and the plan file holds them unmasked."))
		}
	}
}

// quotedTexts covers the ledger, which also quotes user data that no class holds.
func (b *builder) quotedTexts(g *group) []string {
	var texts []string
	for _, entry := range g.planned.Ledger {
		texts = append(texts, entry.Value, entry.Result, entry.Note)
	}
	for _, pool := range b.pools {
		if slices.Contains(pool.Groups, g.Name) {
			texts = append(texts, ptr.Deref(pool.NodeClass.Spec.UserData, ""))
		}
	}
	return texts
}
