package dump

import (
	"cmp"
	"errors"
)

// queuedObjects bounds memory: each may be as large as maxObjectBytes.
const queuedObjects = 16

var errHandlerStopped = errors.New("the handler has stopped")

// relay stands in for a Handler that runs on another goroutine.
type relay struct {
	Handler
	queue   chan<- Object
	stopped <-chan struct{}
}

func (r relay) Handle(o Object) error {
	select {
	case r.queue <- o:
		return nil
	case <-r.stopped:
		return errHandlerStopped
	}
}

// overlapped lets h decode objects, in their order, while cut finds the next ones.
// An error from h is about an earlier place in the file, so it outranks one from cut.
func overlapped(h Handler, cut func(Handler) error) error {
	queue, stopped := make(chan Object, queuedObjects), make(chan struct{})
	var handlerErr error
	go func() {
		defer close(stopped)
		for o := range queue {
			if handlerErr = h.Handle(o); handlerErr != nil {
				return
			}
		}
	}()
	cutErr := cut(relay{h, queue, stopped})
	close(queue)
	<-stopped
	return cmp.Or(handlerErr, cutErr)
}
