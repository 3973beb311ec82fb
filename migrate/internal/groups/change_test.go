package groups_test

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/aws/aws-sdk-go-v2/aws"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/groups"
)

func TestNoWriteIsRetriedOnceTheLockIsLost(t *testing.T) {
	ctx, one := context.Background(), aws.Int32(1)
	own, managed := groups.State{Name: "own", ASG: "own"}, groups.State{Name: "managed", Managed: true}
	for name, write := range map[string]func(*groups.API) error{
		"resize":         func(a *groups.API) error { return a.Resize(ctx, own, one, one) },
		"resize managed": func(a *groups.API) error { return a.Resize(ctx, managed, one, one) },
		"standby":        func(a *groups.API) error { return a.SetStandby(ctx, managed, true) },
		"suspend":        func(a *groups.API) error { return a.Suspend(ctx, own, []string{"Launch"}) },
		"resume":         func(a *groups.API) error { return a.Resume(ctx, own, []string{"Launch"}) },
		"terminate":      func(a *groups.API) error { return a.Terminate(ctx, own, "i-1") },
		"delete":         func(a *groups.API) error { return a.Delete(ctx, own) },
		"delete managed": func(a *groups.API) error { return a.Delete(ctx, managed) },
	} {
		synctest.Test(t, func(t *testing.T) {
			sent := 0
			api := groups.New(aws.Config{Region: "us-east-1", HTTPClient: smithyhttp.ClientDoFunc(func(*http.Request) (*http.Response, error) {
				sent++
				return &http.Response{StatusCode: http.StatusServiceUnavailable, Body: http.NoBody}, nil
			})}, "cluster")
			api.Fence = func(context.Context) error {
				if sent > 0 {
					return errors.New("lost the lock")
				}
				return nil
			}
			if err := write(api); err == nil || sent != 1 {
				t.Errorf("%s was sent %d times, and gave %v", name, sent, err)
			}
		})
	}
}
