package review

import (
	"github.com/samber/lo"
	"github.com/samber/lo/parallel"

	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/decide"
	"github.com/karpentermigrate/karpenter-migrate/plan/planfile"
)

// checkObjects validates each form that a phase gives a NodePool, whole. A class
// has one form, which converting has validated.
func checkObjects(d decide.Decision) []finding.Finding {
	type form struct {
		phase  string
		object planfile.Object
	}
	var forms []form
	for _, phase := range d.Phases {
		for _, step := range phase.Steps {
			for _, object := range step.Objects {
				if object.NodePool != nil {
					forms = append(forms, form{phase.Name, object})
				}
			}
		}
	}
	errs := parallel.Map(forms, func(f form, _ int) error {
		// A pool that was read from the cluster may lack its kind.
		pool := f.object.NodePool.DeepCopy()
		pool.TypeMeta, _ = f.object.Meta()
		return d.Groups.Validator.Validate(pool)
	})
	var findings []finding.Finding
	for i, f := range forms {
		if errs[i] != nil {
			findings = append(findings, finding.New("pool-form-invalid", f.object.String(), "The API server would reject it in %s: %v", f.phase, errs[i]))
		}
	}
	// A fault of one form is nearly always in the later ones too.
	return lo.UniqBy(findings, func(f finding.Finding) string { return f.Subject })
}
