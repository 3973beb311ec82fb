package main

import (
	"os"
	"runtime/debug"
)

// memoryLimit keeps a plan for the largest clusters under 1 GiB, code included. It is
// soft: a larger heap makes the collector work harder, and nothing fails.
const memoryLimit = 850 << 20

// limitMemory yields to the user's own GOMEMLIMIT.
func limitMemory() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(memoryLimit)
	}
}
