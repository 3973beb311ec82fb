// Package balancer takes nodes out of the load balancers that have them as instance targets.
package balancer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/groups"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

const (
	listEvery  = time.Minute
	readEvery  = 5 * time.Second
	readAtOnce = 8
	// After this many failures in a row, target health counts as unreadable.
	failuresAtMost = 3
)

// balancer is one way in to a Service: a target group, or a load balancer that cannot be read.
type balancer struct {
	service *corev1.Service
	arn     string
	// states has the targets by instance.
	states map[string]elbtypes.TargetHealthStateEnum
}

// timed reports whether time has to stand in for target health.
func (b balancer) timed() bool { return b.arn == "" }

func (b balancer) String() string {
	return "the load balancer of Service " + b.service.Namespace + "/" + b.service.Name
}

// Set is the cluster's load balancers, as last read.
type Set struct {
	run       *run.Run
	began     time.Time
	balancers []balancer

	services []*corev1.Service
	listed   time.Time

	// targets has the cluster's target groups by ARN. It is nil while they are unknown.
	targets map[string][]groups.Target
	// foreign holds the target groups that need no second look.
	foreign                 sets.Set[string]
	discovered, read, tried time.Time
	failure                 error
	failures                int

	// excluded has the nodes that were labelled since the last Refresh, which a view may not show yet.
	excluded map[string]time.Time
	warned   bool
}

// New returns a Set that knows no load balancer until it is refreshed.
func New(r *run.Run) *Set {
	return &Set{run: r, began: time.Now(), foreign: sets.New[string](), excluded: map[string]time.Time{}}
}

// Any reports whether a node may be a target.
func (s *Set) Any() bool { return len(s.balancers) > 0 }

// Failure is why target health could not be read, if the last try failed.
func (s *Set) Failure() error { return s.failure }

// Refresh reads again what has grown old. It calls AWS only if some Service has node ports.
// Call it between views: it takes every exclusion so far to be in the next one.
func (s *Set) Refresh(ctx context.Context, view *cluster.View) error {
	clear(s.excluded)
	if time.Since(s.listed) >= listEvery {
		if err := s.listServices(ctx); err != nil {
			return err
		}
	}
	if len(s.services) > 0 && s.failures < failuresAtMost && time.Since(s.tried) >= readEvery {
		s.failure, s.tried = s.readTargets(ctx, view), time.Now()
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		s.failures = lo.Ternary(s.failure == nil, 0, s.failures+1)
		if groups.IsDenied(s.failure) || s.failures == failuresAtMost {
			s.targets, s.failures = nil, failuresAtMost
		}
		s.match()
	}
	return nil
}

func (s *Set) listServices(ctx context.Context) error {
	list, err := cluster.Fetch(ctx, func(ctx context.Context) (*corev1.ServiceList, error) {
		return s.run.Cluster.Kube.CoreV1().Services(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	})
	if err != nil {
		return fmt.Errorf("listing Services, to find the nodes' load balancers: %w", err)
	}
	s.services = lo.Filter(lo.ToSlicePtr(list.Items), func(service *corev1.Service, _ int) bool { return workload.MayTargetNodes(service) })
	slices.SortFunc(s.services, byName)
	s.listed, s.tried = time.Now(), time.Time{}
	s.match()
	return nil
}

// readTargets reads the cluster's target groups, and looks for new ones after each list of Services.
func (s *Set) readTargets(ctx context.Context, view *cluster.View) (err error) {
	began, arns := time.Now(), slices.Collect(maps.Keys(s.targets))
	discovering := !s.discovered.Equal(s.listed)
	if discovering {
		if arns, err = s.candidates(ctx); err != nil {
			return err
		}
	}
	answers := make([][]groups.Target, len(arns))
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(readAtOnce)
	for i, arn := range arns {
		calls.Go(func() (err error) {
			answers[i], err = s.run.Groups.Targets(ctx, arn)
			return err
		})
	}
	if err := calls.Wait(); err != nil {
		return err
	}
	instances := sets.New(lo.Map(view.Nodes, func(node *corev1.Node, _ int) string { return nodegroup.InstanceID(node) })...)
	isNode := func(t groups.Target) bool { return instances.Has(t.Instance) }
	onNodePort := func(t groups.Target) bool {
		return slices.ContainsFunc(s.services, func(service *corev1.Service) bool { return hasNodePort(service, t.Port) })
	}
	s.targets, s.read, s.discovered = map[string][]groups.Target{}, began, s.listed
	for i, targets := range answers {
		switch hasNode, hasPort := lo.SomeBy(targets, isNode), lo.SomeBy(targets, onNodePort); {
		case hasNode && hasPort || !discovering:
			s.targets[arns[i]] = targets
		case len(targets) > 0 && !hasNode && !hasPort:
			s.foreign.Insert(arns[i])
		}
	}
	return nil
}

// candidates leaves out the target groups that an Auto Scaling group fills. No label
// empties those, and the group itself deregisters an instance before it terminates it.
func (s *Set) candidates(ctx context.Context) ([]string, error) {
	arns, err := s.run.Groups.TargetGroups(ctx)
	if err != nil {
		return nil, err
	}
	for _, group := range s.run.Plan.Groups {
		state, err := s.run.State(ctx, group)
		if err != nil {
			return nil, err
		}
		arns = lo.Without(arns, state.TargetGroups...)
	}
	return slices.DeleteFunc(arns, s.foreign.Has), nil
}

// match pairs Services with target groups by their node ports.
func (s *Set) match() {
	s.balancers = nil
	arns := slices.Sorted(maps.Keys(s.targets))
	for _, service := range s.services {
		before := len(s.balancers)
		for _, arn := range arns {
			b := balancer{service, arn, map[string]elbtypes.TargetHealthStateEnum{}}
			for _, target := range s.targets[arn] {
				if hasNodePort(service, target.Port) {
					b.states[target.Instance] = target.State
				}
			}
			if len(b.states) > 0 {
				s.balancers = append(s.balancers, b)
			}
		}
		if len(s.balancers) == before && (s.targets == nil || workload.MayBeClassic(service)) {
			s.balancers = append(s.balancers, balancer{service: service})
		}
	}
}
