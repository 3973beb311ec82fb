package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/plan"
)

const (
	lockName = "lock"
	// lockLasts is when others may take a lock that is not renewed. Its holder
	// stops writing well before, after trustedFor.
	lockLasts  = 30 * time.Second
	trustedFor = 15 * time.Second
	renewEvery = 5 * time.Second
	// outageLimit is how long a write waits for a lock that cannot be renewed.
	outageLimit = 3 * time.Minute
	fencePoll   = 200 * time.Millisecond
)

// Lock keeps a second operator from writing.
type Lock struct {
	lease *resourcelock.LeaseLock
	stop  func()

	mu      sync.Mutex
	renewed time.Time
	failure error
	lost    error
}

// HeldError is the refusal that a second operator gets.
type HeldError struct {
	Holder string
	left   time.Duration
}

func (e HeldError) Error() string {
	return fmt.Sprintf("another operator, %s, is working on this cluster; if that run has died, its lock expires in %s",
		e.Holder, e.left.Round(time.Second))
}

func newLease(kube kubernetes.Interface, identity string) *resourcelock.LeaseLock {
	return &resourcelock.LeaseLock{
		LeaseMeta: metav1.ObjectMeta{Namespace: plan.Namespace, Name: lockName},
		Client:    kube.CoordinationV1(), LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
	}
}

// Free returns a HeldError if someone holds the lock now.
func Free(ctx context.Context, kube kubernetes.Interface) error {
	return cluster.Retry(ctx, func(ctx context.Context) error {
		record, _, err := newLease(kube, "").Get(ctx)
		if err == nil && timeLeft(record) > 0 {
			return HeldError{record.HolderIdentity, timeLeft(record)}
		}
		return cluster.Gone(err)
	})
}

func timeLeft(record *resourcelock.LeaderElectionRecord) time.Duration {
	if record.HolderIdentity == "" {
		return 0
	}
	return time.Until(record.RenewTime.Add(time.Duration(record.LeaseDurationSeconds) * time.Second))
}

// Acquire takes the lock and renews it until Release.
func Acquire(ctx context.Context, kube kubernetes.Interface, operator string) (*Lock, error) {
	if err := ensureNamespace(ctx, kube); err != nil {
		return nil, fmt.Errorf("creating the namespace %s: %w", plan.Namespace, err)
	}
	l := &Lock{lease: newLease(kube, operator+"/"+rand.String(5))}
	if err := cluster.Retry(ctx, l.take); err != nil {
		if errors.As(err, &HeldError{}) {
			return nil, err
		}
		return nil, fmt.Errorf("taking the lock: %w", err)
	}
	renewing, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var done sync.WaitGroup
	done.Go(func() {
		for cluster.Sleep(renewing, renewEvery) == nil && l.renew(renewing) {
		}
	})
	l.stop = func() { cancel(); done.Wait() }
	return l, nil
}

func ensureNamespace(ctx context.Context, kube kubernetes.Interface) error {
	return cluster.Retry(ctx, func(ctx context.Context) error {
		_, err := kube.CoreV1().Namespaces().Get(ctx, plan.Namespace, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			_, err = kube.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: ourMeta(plan.Namespace)}, metav1.CreateOptions{})
		}
		return cluster.Made(err)
	})
}

func (l *Lock) take(ctx context.Context) error {
	record, err := l.settledRecord(ctx)
	now := metav1.Now()
	ours := resourcelock.LeaderElectionRecord{
		HolderIdentity: l.lease.Identity(), LeaseDurationSeconds: int(lockLasts.Seconds()), AcquireTime: now, RenewTime: now,
	}
	switch {
	case apierrors.IsNotFound(err):
		if err = l.lease.Create(ctx, ours); apierrors.IsAlreadyExists(err) {
			return l.take(ctx)
		}
	case err != nil:
	case record.HolderIdentity != ours.HolderIdentity && timeLeft(record) > 0:
		return HeldError{record.HolderIdentity, timeLeft(record)}
	default:
		err = l.lease.Update(ctx, ours)
	}
	l.renewed = now.Time
	return err
}

// settledRecord reads the Lease. One that seems to have expired is watched for a
// renewal first, because its holder's clock may be behind ours.
func (l *Lock) settledRecord(ctx context.Context) (*resourcelock.LeaderElectionRecord, error) {
	before, _, err := l.lease.Get(ctx)
	if err != nil || before.HolderIdentity == "" || timeLeft(before) > 0 {
		return before, err
	}
	if err := cluster.Sleep(ctx, renewEvery+time.Second); err != nil {
		return nil, err
	}
	after, _, err := l.lease.Get(ctx)
	if err == nil && after.HolderIdentity != "" && !after.RenewTime.Equal(&before.RenewTime) {
		return nil, HeldError{after.HolderIdentity, lockLasts}
	}
	return after, err
}

// renew reports whether the lock may still be ours.
func (l *Lock) renew(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, trustedFor)
	defer cancel()
	now := metav1.Now()
	record, _, err := l.lease.Get(ctx)
	var lost error
	switch {
	case apierrors.IsNotFound(err):
		lost = errors.New("lost the lock: its Lease was deleted")
	case err != nil:
	case record.HolderIdentity != l.lease.Identity():
		lost = fmt.Errorf("lost the lock to another operator (%s)", cmp.Or(record.HolderIdentity, "who has since finished"))
	default:
		record.RenewTime = now
		err = l.lease.Update(ctx, *record)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lost, l.failure = lost, err
	if lost == nil && err == nil {
		l.renewed = now.Time
	}
	return lost == nil
}

// Fence returns once the lock is known to be ours. Through an outage it waits,
// since another operator may have taken over meanwhile.
func (l *Lock) Fence(ctx context.Context) error {
	for deadline := time.Now().Add(outageLimit); ; {
		l.mu.Lock()
		// The wall clock, because the monotonic one stands still while a laptop sleeps.
		age, failure, lost := time.Now().Round(0).Sub(l.renewed.Round(0)), l.failure, l.lost
		l.mu.Unlock()
		switch {
		case lost != nil:
			return lost
		case age < trustedFor:
			return nil
		case apierrors.IsUnauthorized(failure):
			return fmt.Errorf("the API server no longer accepts your credentials; renew them: %s", failure.Error())
		case time.Now().After(deadline):
			//nolint:errorlint // Wrapped, it would be retried.
			return fmt.Errorf("could not renew the lock for %s; check the connection to the API server: %v", outageLimit, failure)
		}
		if err := cluster.Sleep(ctx, fencePoll); err != nil {
			return err
		}
	}
}

// Release frees the lock. If that fails, the lock expires.
func (l *Lock) Release(ctx context.Context) {
	l.stop()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), trustedFor)
	defer cancel()
	_ = cluster.Retry(ctx, func(ctx context.Context) error {
		record, _, err := l.lease.Get(ctx)
		if err != nil || record.HolderIdentity != l.lease.Identity() {
			return err
		}
		return l.lease.Update(ctx, resourcelock.LeaderElectionRecord{LeaseDurationSeconds: 1})
	})
}
