package review

import (
	"fmt"
	"strings"

	"github.com/aws/karpenter-provider-aws/pkg/providers/instancetype"
	"k8s.io/apimachinery/pkg/util/sets"
	utilversion "k8s.io/apimachinery/pkg/util/version"

	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/decide"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/spelling"
)

// firstKarpenterFor gives the first Karpenter release that supports each Kubernetes release.
var firstKarpenterFor = map[string]string{"1.31": "1.0.5", "1.32": "1.2", "1.33": "1.5", "1.34": "1.6", "1.35": "1.9", "1.36": "1.13"}

func checkKubernetesSupport(d decide.Decision) []finding.Finding {
	target, kubernetes := d.KarpenterVersion, d.Groups.Cluster.Version
	needed := firstKarpenterFor[kubernetes]
	have, err := utilversion.ParseGeneric(target)
	// A release without a patch number stands for its newest patch.
	if needed == "" || err != nil || strings.HasPrefix(needed, target+".") || !have.LessThan(utilversion.MustParseGeneric(needed)) {
		return nil
	}
	return []finding.Finding{finding.New("karpenter-older-than-cluster", finding.ClusterSubject,
		"The plan is for Karpenter %s, and Kubernetes %s needs %s or later.", target, kubernetes, needed)}
}

// checkInstanceTypes looks for mistyped names in the config. A type can be newer
// than this program, so they are findings, which can be waived, and not errors.
func checkInstanceTypes(d decide.Decision) (findings []finding.Finding) {
	for _, g := range d.Groups.All {
		if !g.InRound() || len(g.Settings.InstanceTypes) == 0 {
			continue
		}
		known := sets.KeySet(instancetype.Limits).Insert(g.InstanceTypes...)
		for _, info := range d.Snapshot.AWS.InstanceTypes {
			known.Insert(string(info.InstanceType))
		}
		for _, name := range g.Settings.InstanceTypes {
			if known.Has(name) {
				continue
			}
			ending := "."
			if closest := spelling.Closest(name, sets.List(known)); closest != "" {
				ending = fmt.Sprintf("; did you mean %q?", closest)
			}
			findings = append(findings, finding.New("instance-type-not-found", g.Subject(),
				"The config gives it the instance type %q, which neither the input nor Karpenter %s knows%s", name, decide.NewestKarpenter, ending))
		}
	}
	return findings
}
