package snapshot

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyLongReadsShowProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for duration, want := range map[time.Duration]int64{time.Second: 0, 5 * time.Second: 2} {
			var lines atomic.Int64
			stop := reportProgress(func(string) { lines.Add(1) }, func() string { return "" })
			time.Sleep(duration)
			stop()
			time.Sleep(time.Minute)
			if lines.Load() != want {
				t.Errorf("a read of %s printed %d lines, want %d", duration, lines.Load(), want)
			}
		}
	})
}
