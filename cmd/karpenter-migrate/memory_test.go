package main

import (
	"runtime/debug"
	"testing"
)

func TestTheMemoryLimitEndsWithTheReadAndYieldsToTheUser(t *testing.T) {
	limit := func() int64 { return debug.SetMemoryLimit(-1) }
	before := limit()
	for _, test := range []struct {
		gomemlimit, gogc string
		want             int64
	}{{"", "", readingLimit}, {"off", "", before}, {"", "200", before}} {
		t.Setenv("GOMEMLIMIT", test.gomemlimit)
		t.Setenv("GOGC", test.gogc)
		lift := limitMemory()
		during := limit()
		lift()
		if after := limit(); during != test.want || after != before {
			t.Errorf("%+v: the limit was %d while reading and %d afterwards", test, during, after)
		}
	}
}
