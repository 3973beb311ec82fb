package wording_test

import (
	"testing"

	"github.com/karpentermigrate/karpenter-migrate/plan/wording"
)

func TestWording(t *testing.T) {
	names := []string{"a", "b", "c"}
	for _, test := range []struct{ got, want string }{
		{wording.Count(0, "node"), "0 nodes"},
		{wording.Count(1, "EC2NodeClass"), "1 EC2NodeClass"},
		{wording.Count(2, "EC2NodeClass"), "2 EC2NodeClasses"},
		{wording.First(3, names), "a, b, c"},
		{wording.First(2, names), "a, b and 1 more"},
	} {
		if test.got != test.want {
			t.Errorf("got %s, want %s", test.got, test.want)
		}
	}
}
