package main

import (
	"os"
	"runtime/debug"
)

// readingLimit keeps the garbage of decoding the largest clusters under 1 GiB, code
// included. It is soft: a larger heap makes the collector work harder, and nothing fails.
const readingLimit = 850 << 20

// limitMemory is for the time that a cluster is being read. It yields to the user's own GOMEMLIMIT.
func limitMemory() (lift func()) {
	if os.Getenv("GOMEMLIMIT") != "" {
		return func() {}
	}
	before := debug.SetMemoryLimit(readingLimit)
	return func() { debug.SetMemoryLimit(before) }
}
