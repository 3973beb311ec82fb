package config

import (
	"path"
	"slices"
)

// Allows reports whether one of the entries consents to the harm for the subject.
func Allows(consent []Consent, harm Harm, subject string) bool {
	return slices.ContainsFunc(consent, func(c Consent) bool {
		return c.Allow == harm && matches(c.Subject, subject)
	})
}

func matches(pattern, subject string) bool {
	matched, err := path.Match(pattern, subject)
	return err == nil && matched
}
