package account

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"golang.org/x/time/rate"
)

const (
	throttledAttempts = 30
	// Calls a second: after the first throttling, at the least, and gained by each success.
	firstRate, leastRate, rateGain = 12, 2, 0.1
)

// pacer is a retry policy that runs at full speed until it is throttled, and then
// feels for the limit. Retrying harder would starve Cluster Autoscaler, which shares
// the account's quota; the SDK's adaptive mode falls to one call in two seconds
// when a burst of concurrent calls is throttled together.
type pacer struct {
	*retry.Standard
	// faultAttempts applies to failures other than throttling.
	faultAttempts int
	limiter       *rate.Limiter

	mu       sync.Mutex
	slowedAt time.Time
}

func newPacer() *pacer {
	return &pacer{
		Standard: retry.NewStandard(func(o *retry.StandardOptions) {
			o.MaxAttempts, o.RateLimiter = throttledAttempts, ratelimit.None
			o.Retryables = append(o.Retryables, retry.RetryableHTTPStatusCode{Codes: map[int]struct{}{429: {}}})
		}),
		faultAttempts: 5,
		limiter:       rate.NewLimiter(rate.Inf, 1),
	}
}

func (p *pacer) GetAttemptToken(ctx context.Context) (func(error) error, error) {
	if err := p.limiter.Wait(ctx); err != nil {
		return nil, err
	}
	return func(err error) error {
		p.adjust(err)
		return nil
	}, nil
}

func (p *pacer) adjust(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch limit := p.limiter.Limit(); {
	case err == nil && limit != rate.Inf:
		p.limiter.SetLimit(limit + rateGain)
	// Calls already under way are throttled too, and count as one.
	case isThrottled(err) && time.Since(p.slowedAt) > time.Second:
		p.slowedAt = time.Now()
		if limit == rate.Inf {
			p.limiter.SetLimit(firstRate)
		} else {
			p.limiter.SetLimit(max(limit*0.7, leastRate))
		}
	}
}

func (p *pacer) RetryDelay(attempt int, err error) (time.Duration, error) {
	if !isThrottled(err) && attempt >= p.faultAttempts {
		return 0, err
	}
	ceiling := 100 * time.Millisecond << min(attempt, 4)
	return ceiling/2 + rand.N(ceiling/2), nil
}

func isThrottled(err error) bool {
	return err != nil && (retry.IsErrorThrottles(retry.DefaultThrottles).IsErrorThrottle(err) == aws.TrueTernary || httpStatus(err) == 429)
}
