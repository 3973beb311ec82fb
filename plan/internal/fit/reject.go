package fit

import (
	"fmt"

	"github.com/karpentermigrate/karpenter-migrate/plan/finding"
	"github.com/karpentermigrate/karpenter-migrate/plan/planfile"
)

// rejection is the reason why a pod does not land.
type rejection struct {
	code, reason string
	// fix replaces the code's general advice.
	fix string
}

func reject(code, format string, args ...any) *rejection {
	return &rejection{code: code, reason: fmt.Sprintf(format, args...)}
}

func (r *rejection) withFix(format string, args ...any) *rejection {
	r.fix = fmt.Sprintf(format, args...)
	return r
}

// about makes the finding, whose message is the lead followed by the reason.
func (r *rejection) about(t *tenant, phase, lead string) finding.Finding {
	f := finding.New(r.code, t.Ref.String(), "%s: %s.", lead, r.reason)
	if f.Severity == finding.Blocker {
		f.Phase = stoppedBy(phase)
	}
	if r.fix != "" {
		f.Fix = r.fix
	}
	return f
}

// stoppedBy returns the first phase that must not run if pods would find no node in the given one.
// Cutover takes the autoscaler from the groups, so from then on only a pool can serve what is still on them.
func stoppedBy(phase string) string {
	if phase == planfile.Drain {
		return planfile.Cutover
	}
	return phase
}
