package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
)

const (
	retryFor       = 2 * time.Minute
	firstPause     = 50 * time.Millisecond
	longestPause   = 5 * time.Second
	requestTimeout = 30 * time.Second
	// An API server that is starting denies everyone until it has read the RBAC rules.
	// So a denial is doubted for a moment, and after an outage for longer.
	doubtDenialFor     = 5 * time.Second
	doubtAfterAnOutage = 45 * time.Second
)

// Sleep waits, unless ctx ends first.
func Sleep(ctx context.Context, duration time.Duration) error {
	timer := time.NewTimer(duration)
	defer timer.Stop()
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-timer.C:
		return nil
	}
}

// Retry repeats a request for as long as its failure may pass by itself.
// A request that has been sent is not cancelled, so Ctrl-C leaves no doubt about it.
func Retry(ctx context.Context, request func(context.Context) error) error {
	deadline, doubtUntil := time.Now().Add(retryFor), time.Now().Add(doubtDenialFor)
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		attempt, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
		err := request(attempt)
		cancel()
		switch {
		case apierrors.IsUnauthorized(err):
			return fmt.Errorf("the API server no longer accepts your credentials; renew them: %w", err)
		case DeniedByRBAC(err) && time.Now().Before(doubtUntil):
		case !mayPass(err):
			return err
		case time.Now().After(deadline):
			return fmt.Errorf("still failing after %s: %w", retryFor, err)
		default:
			doubtUntil = time.Now().Add(doubtAfterAnOutage)
		}
		if err := Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// DeniedByRBAC tells a lack of permission from a refusal by admission, which has the same code.
func DeniedByRBAC(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "is forbidden: User ")
}

// mayPass reports whether the failure is of a kind that goes away by itself.
func mayPass(err error) bool {
	var status apierrors.APIStatus
	if errors.As(err, &status) {
		return status.Status().Code >= 500 || apierrors.IsTooManyRequests(err) || apierrors.IsConflict(err)
	}
	var network net.Error
	return errors.As(err, &network) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || utilnet.IsHTTP2ConnectionLost(err)
}

// Fetch is Retry for a request with a result.
func Fetch[T any](ctx context.Context, request func(context.Context) (T, error)) (T, error) {
	var result T
	err := Retry(ctx, func(ctx context.Context) (err error) {
		result, err = request(ctx)
		return err
	})
	return result, err
}

// Once gives a request whose answer can be done without one try, and a deadline.
func Once[T any](ctx context.Context, request func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return request(ctx)
}

// Write is Retry for a request that changes something. The request must be safe to repeat.
func (c *Cluster) Write(ctx context.Context, request func(context.Context) error) error {
	return Retry(ctx, func(attempt context.Context) error {
		if err := c.Fence(ctx); err != nil {
			return err
		}
		return request(attempt)
	})
}

// Gone treats an object that does not exist as deleted.
func Gone(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// Made treats an object that exists as created.
func Made(err error) error {
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}
