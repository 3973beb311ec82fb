// Package account reads what AWS knows about one cluster.
package account

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
)

// callsInFlight is by service, as each has a quota of its own. EC2 gets half of all calls.
var callsInFlight = map[string]int{"eks": 50, "autoscaling": 40, "ec2": 100, "iam": 40, "pricing": 40, "servicequotas": 5}

// ErrNoCluster is the error for a cluster name that AWS does not know.
var ErrNoCluster = errors.New("no such cluster")

// Members is what Kubernetes says about which Auto Scaling groups are the cluster's.
type Members struct {
	Nodes []*corev1.Node
	// Claims reports whether a group is the cluster's, whatever its tags say.
	Claims func(*asgtypes.AutoScalingGroup) bool
	// PodSubnets are those that custom networking names.
	PodSubnets []string
	// Pools and Classes are Karpenter's.
	Pools   []*karpv1.NodePool
	Classes []*awsv1.EC2NodeClass
}

// Request says what to read.
type Request struct {
	Cluster string
	// Members may block; the reads that do not need it go ahead meanwhile.
	Members func(context.Context) (Members, error)
	// Accept may stop the read once the cluster and its groups are known.
	Accept func(*nodegroup.Inventory) error
	// GroupsOnly leaves out all but the groups and what they launch from.
	GroupsOnly bool
	// InstanceTypes are read as if they were in use.
	InstanceTypes []string
	// Progress is told of each finished call, one at a time.
	Progress func(calls int)
}

// Result is what was read, in no order.
type Result struct {
	Inventory      nodegroup.Inventory
	OnDemand, Spot map[string]float64
	Failures       []Failure
}

type reader struct {
	clients
	Request
	abort context.CancelCauseFunc
	slots map[string]chan struct{}
	// asked holds the launch template versions and the hooks that have been requested.
	asked sync.Map

	// mu guards what follows while calls are under way.
	mu sync.Mutex
	Result
	calls int
}

func newReader(ctx context.Context, config aws.Config, request Request) (context.Context, *reader) {
	ctx, abort := context.WithCancelCause(ctx)
	r := &reader{clients: newClients(config), Request: request, abort: abort, slots: map[string]chan struct{}{}}
	r.OnDemand, r.Spot = map[string]float64{}, map[string]float64{}
	for service, calls := range callsInFlight {
		r.slots[service] = make(chan struct{}, calls)
	}
	return ctx, r
}

// ReadTypes reads only the instance types that the members run or could, and the zones that offer them.
func ReadTypes(ctx context.Context, config aws.Config, members Members) (*Result, error) {
	ctx, r := newReader(ctx, config, Request{})
	defer r.abort(nil)
	r.instanceTypes(ctx, members)
	r.offerings(ctx)
	return &r.Result, context.Cause(ctx)
}

// Read changes nothing. It makes its calls in rounds, each of which needs the answers of the one before.
func Read(ctx context.Context, config aws.Config, request Request) (*Result, error) {
	ctx, r := newReader(ctx, config, request)
	defer r.abort(nil)
	together(ctx, r.cluster, r.nodegroups, r.autoScalingGroups)
	members, err := r.settleGroups(ctx)
	if err != nil {
		return nil, err
	}
	if r.GroupsOnly {
		together(ctx, r.groupTemplates, r.launchConfigurations)
		together(ctx, r.instanceProfiles, r.subnets, r.images)
	} else {
		together(ctx, r.lifecycleHooks, r.scheduledActions, r.defaultEBSKey, r.metadataDefaults, r.routeTables, r.runningInstances, func(ctx context.Context) {
			together(ctx, r.groupTemplates, r.launchConfigurations)
			r.details(ctx, members)
		})
	}
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	return &r.Result, nil
}

func (r *reader) details(ctx context.Context, members Members) {
	together(ctx, r.subnets, r.securityGroups,
		func(ctx context.Context) {
			r.images(ctx)
			r.snapshots(ctx)
		},
		func(ctx context.Context) { r.podSubnets(ctx, members.PodSubnets) },
		func(ctx context.Context) { r.classSubnets(ctx, members.Classes) },
		func(ctx context.Context) {
			r.instanceProfiles(ctx)
			r.accessEntries(ctx)
		},
		func(ctx context.Context) {
			r.instanceTypes(ctx, members)
			together(ctx, r.onDemandPrices, r.offerings, r.quotas, func(ctx context.Context) { r.spotPrices(ctx, r.zones(members)) })
		})
}

// settleGroups keeps the cluster's own Auto Scaling groups, out of all in the region.
func (r *reader) settleGroups(ctx context.Context) (Members, error) {
	if err := context.Cause(ctx); err != nil {
		return Members{}, err
	}
	in := &r.Inventory
	if len(in.Nodegroups) == 0 && r.failed(listNodegroups, describeNodegroup) && r.failed(describeGroups) {
		return Members{}, r.nothingReadable()
	}
	members, err := r.Members(ctx)
	if err != nil {
		return Members{}, err
	}
	if r.Accept != nil {
		if err := r.Accept(in); err != nil {
			return Members{}, err
		}
	}
	in.AutoScalingGroups = ownGroups(*in, r.Cluster, members)
	return members, nil
}

func (r *reader) failed(calls ...call) bool {
	return slices.ContainsFunc(r.Failures, func(f Failure) bool {
		return slices.ContainsFunc(calls, func(c call) bool { return c.what == f.What })
	})
}

func (r *reader) nothingReadable() error {
	reasons := map[string]bool{}
	for _, f := range r.Failures {
		if f.Permission != "" {
			reasons["the IAM action "+f.Permission+" is denied"] = true
		} else {
			reasons[f.Reason] = true
		}
	}
	return fmt.Errorf("cannot read any node group of cluster %q: %s", r.Cluster, strings.Join(slices.Sorted(maps.Keys(reasons)), "; "))
}

// do runs a read, and records a failure instead of returning it.
func (r *reader) do(ctx context.Context, c call, read func() error) {
	service, _, _ := strings.Cut(c.action, ":")
	select {
	case r.slots[service] <- struct{}{}:
		defer func() { <-r.slots[service] }()
	case <-ctx.Done():
	}
	err := read()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.calls++; r.Progress != nil {
		r.Progress(r.calls)
	}
	switch {
	case err == nil:
	case hasBadCredentials(err) && !c.optional:
		r.abort(fmt.Errorf("AWS refused the credentials; log in again, or check --profile: %w", err))
	default:
		r.Failures = append(r.Failures, c.failure(err))
	}
}

func (r *reader) isFirstAsk(what any) bool {
	_, repeated := r.asked.LoadOrStore(what, true)
	return !repeated
}

// keep adds values to one of the inventory's lists.
func keep[T any](r *reader, list *[]T, values ...T) {
	r.mu.Lock()
	defer r.mu.Unlock()
	*list = append(*list, values...)
}
