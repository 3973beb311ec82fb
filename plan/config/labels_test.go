package config_test

import (
	"strings"
	"testing"
)

func TestPlaceholderLabels(t *testing.T) {
	if got, err := load(t, "placeholderLabels: {example.com/team: platform, tier: 1}"); err != nil || got.PlaceholderLabels["tier"] != "1" {
		t.Errorf("got %v, %v", got.PlaceholderLabels, err)
	}
	for label, want := range map[string]string{
		"a b: c":                          "is no label key",
		"team: a b":                       `cannot be "a b"`,
		"karpenter-migrate/slot: a":       "is set by the migration",
		"app.kubernetes.io/managed-by: a": "is set by the migration",
	} {
		if _, err := load(t, "placeholderLabels:\n  "+label); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "line 2") {
			t.Errorf("%s: got %v, want %q and the line", label, err, want)
		}
	}
}
