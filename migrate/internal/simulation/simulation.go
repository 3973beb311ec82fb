// Package simulation is an EKS cluster in memory, for tests that run inside
// testing/synctest: a whole migration takes a fraction of a second.
//
// Its scheduler knows requests, selectors, taints, cordons and required
// anti-affinity. It has no topology spread, volumes, preemption, admission or
// consolidation of busy nodes; the sandbox has the real ones.
package simulation

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
)

// How long things take. They are short because the engine polls through every wait.
const (
	reaction      = 10 * time.Millisecond
	podStart      = 400 * time.Millisecond
	instanceBoot  = 2 * time.Second
	nodeStart     = 400 * time.Millisecond
	instanceStop  = 2 * time.Second
	eksUpdate     = 3 * time.Second
	autoscalerLag = 10 * time.Second
)

// JobRun is how long the pod of a Job runs.
const JobRun = 20 * time.Minute

// Cluster is a running simulation. Close it before the synctest bubble ends.
type Cluster struct {
	source *snapshot.Snapshot

	mu sync.Mutex
	state
	tables  map[string][]*record
	watches map[string][]*stream
	// revisions caches the hash of each controller's pod template.
	revisions map[types.UID]revision

	timer *time.Timer
	// asked holds the waits that the current pass has looked at.
	asked             map[string]bool
	wakeAt, stalledTo time.Time
	closed            bool
}

// state is all that a Moment needs. The objects in it are never changed in place.
type state struct {
	// history holds every change. An object's resourceVersion is its place in it, from 1.
	history []change
	// loaded is how much of the history came from the snapshot.
	loaded int
	aws    nodegroup.Inventory
	// updates are those that EKS has accepted and not yet made, by node group.
	updates map[string]update
	due     map[string]time.Time
	serial  int
}

func (s state) clone() state {
	s.history, s.updates, s.due = slices.Clip(s.history), maps.Clone(s.updates), maps.Clone(s.due)
	s.aws.Nodegroups, s.aws.AutoScalingGroups = slices.Clone(s.aws.Nodegroups), slices.Clone(s.aws.AutoScalingGroups)
	return s
}

func newCluster(source *snapshot.Snapshot) *Cluster {
	return &Cluster{
		source: source, state: state{aws: source.AWS, updates: map[string]update{}, due: map[string]time.Time{}}.clone(),
		tables: map[string][]*record{}, watches: map[string][]*stream{}, revisions: map[types.UID]revision{}, asked: map[string]bool{},
	}
}

// Load starts a cluster that is as the snapshot shows it. Each group needs a node, to model new ones on.
func Load(source *snapshot.Snapshot) *Cluster {
	c, k := newCluster(source), source.Kubernetes
	load(c, k.Namespaces)
	load(c, k.Nodes)
	load(c, k.Deployments)
	load(c, k.ReplicaSets)
	load(c, k.StatefulSets)
	load(c, k.DaemonSets)
	load(c, k.Jobs)
	load(c, k.CronJobs)
	load(c, k.PDBs)
	load(c, k.Claims)
	load(c, k.ConfigMaps)
	load(c, k.ResourceQuotas)
	load(c, k.NodePools)
	load(c, k.NodeClasses)
	for _, pod := range k.Pods {
		c.put(c.withRevision(pod.DeepCopy()))
	}
	c.loaded = len(c.history)
	c.wake(reaction)
	return c
}

func load[T object](c *Cluster, objects []T) {
	for _, o := range objects {
		c.put(copyOf(o))
	}
}

// Close stops the controllers.
func (c *Cluster) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
}

// Snapshot returns the cluster as a scan would find it now.
func (c *Cluster) Snapshot() *snapshot.Snapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	k := c.source.Kubernetes
	k.Nodes, k.Pods, k.PDBs = sorted[*corev1.Node](c), sorted[*corev1.Pod](c), sorted[*policyv1.PodDisruptionBudget](c)
	k.Deployments, k.ReplicaSets = sorted[*appsv1.Deployment](c), sorted[*appsv1.ReplicaSet](c)
	k.StatefulSets, k.DaemonSets = sorted[*appsv1.StatefulSet](c), sorted[*appsv1.DaemonSet](c)
	k.Jobs, k.CronJobs = sorted[*batchv1.Job](c), sorted[*batchv1.CronJob](c)
	k.NodePools, k.NodeClasses = sorted[*karpv1.NodePool](c), sorted[*awsv1.EC2NodeClass](c)
	return &snapshot.Snapshot{AWS: c.clone().aws, Kubernetes: k}
}

// NodeClaims returns Karpenter's launches, which a snapshot leaves out.
func (c *Cluster) NodeClaims() []*karpv1.NodeClaim {
	c.mu.Lock()
	defer c.mu.Unlock()
	return sorted[*karpv1.NodeClaim](c)
}

func sorted[T object](c *Cluster) []T {
	return slices.SortedFunc(slices.Values(all[T](c)), func(a, b T) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
}

// Moment is a cluster at one instant, with its past. Any number of bubbles may carry on from it.
type Moment struct {
	source *snapshot.Snapshot
	state  state
	at     time.Time
}

// Save returns the present moment.
func (c *Cluster) Save() *Moment {
	c.mu.Lock()
	defer c.mu.Unlock()
	return &Moment{c.source, c.clone(), time.Now()}
}

// Replay plays the moment's past again at its own pace, and returns the cluster running on from
// there. Call it first in a new bubble. begin sees the cluster as it was loaded, and may start watches.
func (m *Moment) Replay(begin func(*Cluster)) *Cluster {
	c := newCluster(m.source)
	c.closed = true
	for i, past := range m.state.history {
		if i == m.state.loaded {
			begin(c)
		}
		time.Sleep(time.Until(past.at))
		c.mu.Lock()
		c.commit(past)
		c.mu.Unlock()
	}
	if len(m.state.history) == m.state.loaded {
		begin(c)
	}
	time.Sleep(time.Until(m.at))
	c.mu.Lock()
	defer c.mu.Unlock()
	c.state, c.closed = m.state.clone(), false
	c.wake(reaction)
	return c
}

// Stall makes the cluster slow: whatever takes time, such as a launch or an update, lasts at least this much longer.
func (c *Cluster) Stall(duration time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stalledTo = time.Now().Add(duration)
	for key, due := range c.due {
		c.due[key] = due.Add(duration)
	}
}

// waited reports whether the duration has passed since a controller first asked. A wait that a pass does not ask about is forgotten.
func (c *Cluster) waited(what, subject string, duration time.Duration) bool {
	key := what + " " + subject
	due, begun := c.due[key]
	if !begun {
		due = time.Now().Add(max(0, time.Until(c.stalledTo)) + duration)
		c.due[key] = due
	}
	c.asked[key] = true
	return !time.Now().Before(due)
}

// wake has the controllers run after the delay, unless they will sooner.
func (c *Cluster) wake(delay time.Duration) {
	at := time.Now().Add(delay)
	if !c.wakeAt.IsZero() && !at.Before(c.wakeAt) {
		return
	}
	c.wakeAt = at
	if c.timer != nil {
		c.timer.Stop()
	}
	c.timer = time.AfterFunc(delay, c.settle)
}

// settle runs the controllers until they have nothing to do but wait.
func (c *Cluster) settle() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return
	}
	for changes := -1; changes != len(c.history); {
		changes = len(c.history)
		clear(c.asked)
		c.runEKS()
		c.runAutoScaling()
		c.runKubelets()
		c.runDeployments()
		c.runReplicaSets()
		c.runStatefulSets()
		c.runDaemonSets()
		c.runJobs()
		c.runScheduler()
		c.runBudgets()
		c.runKarpenter()
		c.runAutoscaler()
	}
	c.wakeAt = time.Time{}
	for key, due := range c.due {
		if !c.asked[key] {
			delete(c.due, key)
		} else if left := time.Until(due); left > 0 {
			c.wake(left)
		}
	}
}
