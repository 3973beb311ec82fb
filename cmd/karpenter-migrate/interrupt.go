package main

import (
	"context"
	"errors"
)

// interruptibly lets Ctrl-C end work that writes nothing and takes no context,
// such as waiting on standard input.
func interruptibly[T any](ctx context.Context, work func() (T, error)) (T, error) {
	var result T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = work()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		var none T
		return none, errors.New("interrupted; nothing was written")
	}
}
