package snapshot

import (
	"sync"
	"time"
)

const progressInterval = 2 * time.Second

// reportProgress passes line's text to progress, which may be nil, until stop is called.
func reportProgress(progress func(string), line func() string) (stop func()) {
	if progress == nil {
		return func() {}
	}
	done := make(chan struct{})
	var reporting sync.WaitGroup
	reporting.Go(func() {
		for ticks := time.Tick(progressInterval); ; {
			select {
			case <-ticks:
				progress(line())
			case <-done:
				return
			}
		}
	})
	return func() {
		close(done)
		reporting.Wait()
	}
}
