package config

import (
	"path"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Allows reports whether one of the entries consents to the harm for the subject.
func Allows(consent []Consent, harm Harm, subject string) bool {
	return slices.ContainsFunc(consent, func(c Consent) bool {
		return c.Allow == harm && matches(c.Subject, subject)
	})
}

// Covers reports whether the waiver accepts the finding of that code and subject.
func (w Waiver) Covers(code, subject string) bool {
	return w.Code == code && (w.Subject == "" || matches(w.Subject, subject))
}

// Names reports whether the wave lists the workload, given as Kind/namespace/name.
func (w Wave) Names(workload string) bool {
	return slices.ContainsFunc(w.Workloads, func(pattern string) bool { return matches(pattern, workload) })
}

// Picks reports whether the wave matches the workload by name, namespace or pod labels.
func (w Wave) Picks(workload, namespace string, podLabels map[string]string) bool {
	if w.Names(workload) || slices.ContainsFunc(w.Namespaces, func(pattern string) bool { return matches(pattern, namespace) }) {
		return true
	}
	selector, err := metav1.LabelSelectorAsSelector(w.Selector)
	return err == nil && selector.Matches(labels.Set(podLabels))
}

func matches(pattern, subject string) bool {
	matched, err := path.Match(pattern, subject)
	return err == nil && matched
}
