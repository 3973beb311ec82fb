package main

import (
	"os"
	"runtime/debug"
)

const (
	// memoryLimit keeps a plan for the largest clusters under 1 GiB, code included. It is
	// soft: a larger heap makes the collector work harder, and nothing fails.
	memoryLimit  = 850 << 20
	ballastBytes = 40 << 20
)

// ballast is never touched, so it takes no memory. The collector counts it, and so
// runs a few times while the heap is small instead of every few milliseconds.
var ballast []byte //nolint:unused // It only has to stay alive.

// tuneMemory yields to the user's own GOMEMLIMIT.
func tuneMemory() {
	if os.Getenv("GOMEMLIMIT") == "" {
		ballast = make([]byte, ballastBytes)
		debug.SetMemoryLimit(memoryLimit + ballastBytes)
	}
}
