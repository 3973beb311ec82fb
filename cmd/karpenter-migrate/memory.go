package main

import (
	"os"
	"runtime"
	"runtime/debug"
)

const (
	// readingLimit holds down the garbage of decoding a large cluster. It is soft:
	// a larger heap makes the collector work harder, and nothing fails.
	readingLimit = 850 << 20
	// Once read, a heap above largeHeap may grow by largeHeapGrowth percent between
	// collections, not double. Unlike a limit, that costs the same share at any size.
	largeHeap, largeHeapGrowth = 256 << 20, 40
)

// limitMemory is for the time that a cluster is being read. It yields to the user's own GOMEMLIMIT and GOGC.
func limitMemory() (lift func()) {
	if os.Getenv("GOMEMLIMIT") != "" || os.Getenv("GOGC") != "" {
		return func() {}
	}
	before := debug.SetMemoryLimit(readingLimit)
	return func() {
		var memory runtime.MemStats
		if runtime.ReadMemStats(&memory); memory.HeapAlloc > largeHeap {
			debug.SetGCPercent(largeHeapGrowth)
		}
		debug.SetMemoryLimit(before)
	}
}
