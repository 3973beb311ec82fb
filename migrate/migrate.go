// Package migrate carries out a plan, and undoes it. It is the only package
// that writes to a cluster or to AWS.
package migrate

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/samber/lo"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/cluster"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/groups"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/journal"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/notify"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/preflight"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/progress"
	"github.com/karpentermigrate/karpenter-migrate/migrate/internal/run"
	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot"
	"github.com/karpentermigrate/karpenter-migrate/plan/verification"
)

// ErrUsage marks a request that makes no sense in the migration's state, such as skipping a phase.
var ErrUsage = errors.New("wrong usage")

type usageError string

func (e usageError) Error() string        { return string(e) }
func (e usageError) Is(target error) bool { return target == ErrUsage }

const (
	// awsAttempts rides out about two minutes of throttling or failure.
	awsAttempts = 12
	// A batch makes two requests or more for each of its pods, so client-go's 5 a second would set the pace.
	kubeQPS, kubeBurst = 100, 200
)

// Clients reach one cluster and its AWS account.
type Clients struct {
	Kube    kubernetes.Interface
	Dynamic dynamic.Interface
	AWS     aws.Config
}

// NewClients makes the clients for a connection.
func NewClients(connection *snapshot.Connection) (Clients, error) {
	config := rest.CopyConfig(connection.Kube)
	config.QPS, config.Burst, config.WarningHandler = kubeQPS, kubeBurst, rest.NoWarnings{}
	clients := Clients{AWS: connection.AWS.Copy()}
	clients.AWS.Retryer = func() aws.Retryer {
		return retry.NewStandard(func(o *retry.StandardOptions) { o.MaxAttempts, o.RateLimiter = awsAttempts, ratelimit.None })
	}
	var err error
	if clients.Dynamic, err = dynamic.NewForConfig(config); err != nil {
		return Clients{}, err
	}
	clients.Kube, err = kubernetes.NewForConfig(config)
	return clients, err
}

// Proposal is what the operator is asked to confirm.
type Proposal struct {
	// Phase is the phase to apply, or "rollback".
	Phase   string
	Summary string
	Steps   []string
	Changes []plan.Change
	// Restarts are the workloads whose pods restart.
	Restarts []plan.Workload
	// Drifts is how many running nodes the changes drift, so that Karpenter will replace them.
	Drifts       int
	Irreversible bool
	// Leftovers are the workloads that a rollback, or finalize, is known to pass over.
	Leftovers []Leftover
	// Verification is set for retire, unless the cluster could not be compared.
	Verification *verification.Report
}

// Options steer a migration. The zero value confirms everything and reports nothing.
type Options struct {
	// Operator names whoever holds the lock.
	Operator string
	// Pod is the name of the pod that the migration runs in, if it does.
	Pod string
	// Timeout replaces the plan's: how long a wait may go without progress.
	Timeout time.Duration
	// GitOps asks for changes to owned objects instead of making them.
	GitOps bool
	// Ignore names preflight checks whose failure does not stop a phase.
	Ignore []string
	// Gates steer Apply, and Preflight tries them.
	Gates *Gates
	// NoGates lets Apply go on without the gates that an earlier run had.
	NoGates bool
	// Notify, without Gates, has a run post to a gates file's webhooks, and takes nothing else from that file. It is for Rollback.
	Notify *Gates
	// Report is called with each piece of news, on the goroutine that runs the migration.
	Report func(Event)
	// Observe is called like Report, and also with the events of LevelProgress, which may come each second.
	Observe func(Event)
	// Confirm is called before each phase and before a rollback. An error stops the run.
	Confirm func(Proposal) error
}

// Migration is a plan joined to its cluster. It is not safe for concurrent use.
type Migration struct {
	run      *run.Run
	clients  Clients
	options  Options
	identity preflight.Check
	lock     *journal.Lock
	// unrecorded is set when a plan has applied pools, though there is no journal.
	unrecorded bool
	// left holds what the last survey found of each finished phase.
	left map[string]remainder
	// story is that of the apply or rollback under way.
	story    story
	webhooks []notify.Webhook
}

// Open makes sure that the clients lead to the plan's cluster, and reads it. It writes
// nothing. The wrong account or cluster gives a *Refusal.
func Open(ctx context.Context, p *plan.Plan, clients Clients, options Options) (*Migration, error) {
	identity, err := preflight.Identity(ctx, p, clients.AWS, clients.Kube)
	if err != nil {
		return nil, err
	}
	if err := refusal([]preflight.Check{identity}); err != nil {
		return nil, err
	}
	c, err := cluster.Watch(ctx, clients.Kube, clients.Dynamic, p.Settings.Moves...)
	if err != nil {
		return nil, err
	}
	c.Spacing = lo.FromPtr(p.Settings.Pace.Spacing)
	m := &Migration{clients: clients, options: options, identity: identity, run: &run.Run{
		Plan: p, Cluster: c, Left: run.NothingLeft(), AWS: clients.AWS, Groups: groups.New(clients.AWS, p.Cluster.Name),
		GitOps: options.GitOps, Timeout: cmp.Or(options.Timeout, p.Settings.Pace.Timeout.Duration),
	}}
	m.run.Report, m.run.Turned = m.relay, m.turned
	m.run.Groups.Fence = c.Fence
	if err = m.useGates(); err == nil {
		m.run.Journal, m.run.Round, err = m.openJournal(ctx)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return m, nil
}

// openJournal reads the journal and finds the plan's round. With no journal, it looks for what a lost one has left.
func (m *Migration) openJournal(ctx context.Context) (*journal.Journal, *progress.Round, error) {
	j, err := journal.Open(ctx, m.run.Cluster)
	if err != nil {
		return nil, nil, err
	}
	if len(j.Rounds) == 0 {
		pools, err := cluster.List[karpv1.NodePool](ctx, m.run.Cluster, cluster.NodePools)
		if err != nil {
			return nil, nil, err
		}
		m.unrecorded = progress.Recall(j, m.run.Plan, pools)
	}
	return j, progress.Of(j, m.run.Plan), nil
}

// Close stops watching the cluster.
func (m *Migration) Close() { m.run.Cluster.Close() }

func (m *Migration) confirm(proposal Proposal) error {
	if m.options.Confirm == nil {
		return nil
	}
	err := m.options.Confirm(proposal)
	m.story.declined = err != nil
	return err
}
