package balancer

import (
	"context"
	"slices"
	"time"

	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
)

const (
	// defaultDelay is what EKS waits when it replaces a node.
	defaultDelay = time.Minute
	// longestDraining is the highest deregistration delay that a target group can have.
	longestDraining = time.Hour
)

// Delay is how long a load balancer that cannot be read is given to drop a target, or to take one up.
func (s *Set) Delay() time.Duration {
	if stated := s.run.Plan.Settings.Pace.LoadBalancerDelay; stated != nil {
		return stated.Duration
	}
	return defaultDelay
}

func (s *Set) excludedSince(node *corev1.Node) (time.Time, bool) {
	if since, excluded := s.excluded[node.Name]; excluded {
		return since, true
	}
	return cluster.ExcludedSince(node)
}

// Excluded reports whether the node has the exclusion label.
func (s *Set) Excluded(node *corev1.Node) bool {
	_, excluded := s.excludedSince(node)
	return excluded
}

// Leave takes the node a step out of its load balancers. It is no target once there is no obstacle.
func (s *Set) Leave(ctx context.Context, view *cluster.View, node *corev1.Node) ([]run.Obstacle, error) {
	if !s.Any() {
		return nil, nil
	}
	if !s.Excluded(node) {
		if obstacles := s.lastServing(view, node); len(obstacles) > 0 {
			return obstacles, nil
		}
		now := time.Now()
		if err := s.run.Cluster.Exclude(ctx, node.Name, now); err != nil {
			return nil, err
		}
		s.excluded[node.Name] = now
	}
	if s.failures == failuresAtMost && !s.warned {
		s.warned = true
		s.run.Warn("target health cannot be read, so each node gets %s (pace.loadBalancerDelay) to leave its load balancers: %v", s.Delay(), s.failure)
	}
	return s.stillTarget(node), nil
}

func (s *Set) stillTarget(node *corev1.Node) []run.Obstacle {
	since, _ := s.excludedSince(node)
	for _, b := range s.balancers {
		state, registered := b.states[nodegroup.InstanceID(node)]
		switch end := since.Add(s.Delay()); {
		case b.timed() && time.Now().Before(end):
			return []run.Obstacle{{What: "node " + node.Name + " gets " + s.Delay().String() + " to leave " + b.String(), Until: end}}
		case state == elbtypes.TargetHealthStateEnumDraining || state == elbtypes.TargetHealthStateEnumUnhealthyDraining:
			return []run.Obstacle{{What: b.String() + " is draining node " + node.Name, Patience: longestDraining + s.run.Timeout}}
		case registered:
			return []run.Obstacle{{
				What: "node " + node.Name + " is still a target of " + b.String(), Until: since,
				Fix: "check that the load balancer's controller is running, or deregister " + nodegroup.InstanceID(node) + " from " + b.arn,
			}}
		case !b.timed() && time.Since(since).Abs() < 2*readEvery && s.read.Before(since):
			// A new node may have been registered since the last reading.
			return []run.Obstacle{{What: "node " + node.Name + " may still be a target of " + b.String(), Until: since}}
		}
	}
	return nil
}

// Await returns when none of the nodes is a target.
func Await(ctx context.Context, r *run.Run, nodes []*corev1.Node) error {
	if len(nodes) == 0 {
		return nil
	}
	s := New(r)
	return r.Await(ctx, "the load balancers", func(view *cluster.View) (all []run.Obstacle, err error) {
		if err := s.Refresh(ctx, view); err != nil {
			return nil, err
		}
		for _, node := range view.NodesWhere(func(node *corev1.Node) bool {
			return slices.ContainsFunc(nodes, func(wanted *corev1.Node) bool { return wanted.Name == node.Name })
		}) {
			obstacles, err := s.Leave(ctx, view, node)
			if err != nil {
				return nil, err
			}
			all = append(all, obstacles...)
		}
		return all, nil
	})
}
