package autoscaler

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/karpentermigrate/karpenter-migrate/nodegroup"
)

const (
	defaultCutoff = -10
	// The totals' defaults stand for "no cap".
	uncappedCores, uncappedMemoryGiB = 320000, 6400000

	consolidateAfter = "spec.disruption.consolidateAfter"
	budgets          = "spec.disruption.budgets"
	limits           = "spec.limits"
	startupTaints    = "spec.template.spec.startupTaints"
)

// rule says how one flag is read, and what becomes of it.
type rule struct {
	isSwitch, repeats bool
	// read stores the value, for a flag that the plan uses.
	read func(a *Autoscaler, value string) error
	// target is the NodePool field that carries the flag. With a note, it is approximated.
	target, note string
	// lost marks behaviour that ends. It raises a finding unless the value is one of usual.
	lost  bool
	usual []string
}

func (r rule) asSwitch() rule { r.isSwitch = true; return r }

func lost(note string, usual ...string) rule { return rule{lost: true, note: note, usual: usual} }

const (
	noThreshold = "Karpenter has no utilization threshold: it removes a node whenever its pods fit elsewhere for less"
	perPool     = "it capped the whole cluster, whereas limits cap each pool"
	noImplicit  = "Karpenter protects only pods with a PDB or karpenter.sh/do-not-disrupt; each workload that loses protection has a finding"
)

var rules = withHousekeeping(map[string]rule{
	"nodes":                     {repeats: true, read: (*Autoscaler).readNodes, target: limits},
	"node-group-auto-discovery": {repeats: true, read: (*Autoscaler).readDiscovery, target: "one NodePool for each group"},
	"expander":                  {read: (*Autoscaler).readExpanders},
	"namespace": {note: housekeeping, read: func(a *Autoscaler, value string) error {
		a.configNamespace = value
		return nil
	}},

	"scale-down-enabled": {isSwitch: true, target: consolidateAfter,
		read: into(strconv.ParseBool, func(a *Autoscaler) *bool { return &a.defaults.ScaleDown })},
	"scale-down-unneeded-time": {target: consolidateAfter,
		read: into(parseDuration, func(a *Autoscaler) *time.Duration { return &a.defaults.UnneededTime })},
	"scale-down-delay-after-add": {target: consolidateAfter, note: "Karpenter times each node by itself, not the whole cluster",
		read: into(parseDuration, func(a *Autoscaler) *time.Duration { return &a.defaults.DelayAfterAdd })},
	"max-drain-parallelism": {target: budgets, note: perPoolBudget,
		read: into(parseCount[int32], func(a *Autoscaler) *int32 { return &a.defaults.DrainParallelism })},
	"max-scale-down-parallelism": emptyParallelism,
	// This older name sorts first, so the newer one wins.
	"max-empty-bulk-delete": emptyParallelism,

	"max-nodes-total": {target: limits, note: perPool,
		read: into(parseCount[int64], func(a *Autoscaler) *int64 { return &a.defaults.NodesTotal })},
	"cores-total": {target: limits, note: perPool,
		read: into(parseTotal(uncappedCores), func(a *Autoscaler) *int64 { return &a.defaults.CoresTotal })},
	"memory-total": {target: limits, note: perPool,
		read: into(parseTotal(uncappedMemoryGiB), func(a *Autoscaler) *int64 { return &a.defaults.MemoryTotalGiB })},

	"startup-taint":        startupTaint(func(a *Autoscaler) *[]string { return &a.defaults.StartupTaintKeys }),
	"ignore-taint":         startupTaint(func(a *Autoscaler) *[]string { return &a.defaults.StartupTaintKeys }),
	"startup-taint-prefix": startupTaint(func(a *Autoscaler) *[]string { return &a.defaults.StartupTaintPrefixes }),

	"skip-nodes-with-system-pods": {isSwitch: true, note: noImplicit,
		read: into(strconv.ParseBool, func(a *Autoscaler) *bool { return &a.Protects.SystemPods })},
	"skip-nodes-with-local-storage": {isSwitch: true, note: noImplicit,
		read: into(strconv.ParseBool, func(a *Autoscaler) *bool { return &a.Protects.LocalStorage })},
	"skip-nodes-with-custom-controller-pods": {isSwitch: true, note: noImplicit,
		read: into(strconv.ParseBool, func(a *Autoscaler) *bool { return &a.Protects.CustomControllerPods })},
	"expendable-pods-priority-cutoff": {lost: true, usual: []string{"-10"},
		note: "Karpenter launches nodes for pending pods of every priority",
		read: into(parseInt32, func(a *Autoscaler) *int32 { return &a.ExpendableCutoff })},

	"scale-down-utilization-threshold":        lost(noThreshold, "0.5"),
	"scale-down-gpu-utilization-threshold":    lost(noThreshold, "0.5"),
	"ignore-daemonsets-utilization":           lost(noThreshold, "false").asSwitch(),
	"ignore-mirror-pods-utilization":          lost(noThreshold, "false").asSwitch(),
	"scale-down-unready-enabled":              lost(noRepair, "true").asSwitch(),
	"scale-down-unready-time":                 lost(noRepair, "20m"),
	"scale-down-delay-after-delete":           lost("Karpenter does not pause between removals; its budgets set the pace", "0s"),
	"scale-down-delay-after-failure":          lost("Karpenter retries a failed removal on its own schedule", "3m"),
	"max-graceful-termination-sec":            lost("Karpenter honours each pod's whole grace period, however long", "600"),
	"max-node-provision-time":                 lost("Karpenter gives a node 15 minutes to register", "15m"),
	"new-pod-scale-up-delay":                  lost("Karpenter reacts to a pending pod within its batching window of at most 10 seconds", "0s"),
	"min-replica-count":                       lost("Karpenter evicts pods whatever their replica count; only a PDB holds it back", "0"),
	"blocking-system-pod-distruption-timeout": lost("Karpenter does not treat kube-system pods specially", "1h"),
	"max-total-unready-percentage":            lost(noHealthStop, "45"),
	"ok-total-unready-count":                  lost(noHealthStop, "3"),
	"balance-similar-node-groups":             lost(noBalance, "false").asSwitch(),
	"enforce-node-group-min-size":             lost("a NodePool has no minimum size", "false").asSwitch(),
	"daemonset-eviction-for-occupied-nodes":   lost(daemonSetEviction, "true").asSwitch(),
	"daemonset-eviction-for-empty-nodes":      lost(daemonSetEviction, "false").asSwitch(),
	"scale-up-from-zero":                      lost("every NodePool can grow from zero", "true").asSwitch(),
	"status-taint": {repeats: true, lost: true,
		note: "Karpenter counts a node with this taint as unusable, and launches another"},
	"gpu-total":              {repeats: true, lost: true, note: "the pools' limits do not cap GPUs across the cluster"},
	"balancing-label":        {repeats: true, note: noBalance},
	"balancing-ignore-label": {repeats: true, note: noBalance},
})

const (
	perPoolBudget     = "it bounded the whole cluster, whereas a budget bounds each pool"
	noRepair          = "Karpenter replaces unready nodes only with its NodeRepair feature gate, and on its own schedule"
	noHealthStop      = "Karpenter keeps launching nodes however many are unready"
	noBalance         = "Karpenter does not balance nodes over groups or zones; only topology spread constraints on pods do"
	daemonSetEviction = "Karpenter evicts DaemonSet pods last, unless they tolerate its disruption taint"
	housekeeping      = "it concerns only how Cluster Autoscaler itself runs"
	unknownSetting    = "no Karpenter setting is known to match it"
)

var emptyParallelism = rule{target: budgets, note: perPoolBudget,
	read: into(parseCount[int32], func(a *Autoscaler) *int32 { return &a.defaults.EmptyParallelism })}

// withHousekeeping adds the flags that say nothing about nodes or pods.
func withHousekeeping(all map[string]rule) map[string]rule {
	for _, name := range strings.Fields(`v vmodule stderrthreshold log-dir log-file log-file-max-size log-backtrace-at
		log-flush-frequency logging-format address cloud-provider cloud-config cluster-name kubeconfig kubernetes
		kube-api-content-type kube-client-qps kube-client-burst scan-interval status-config-map-name estimator
		max-inactivity max-failing-time max-startup-time user-agent node-info-cache-expire-time
		leader-elect-lease-duration leader-elect-renew-deadline leader-elect-retry-period leader-elect-resource-lock
		leader-elect-resource-name leader-elect-resource-namespace unremovable-node-recheck-timeout
		scale-down-non-empty-candidates-count scale-down-candidates-pool-ratio scale-down-candidates-pool-min-count
		scale-down-simulation-timeout initial-node-group-backoff-duration max-node-group-backoff-duration
		node-group-backoff-reset-timeout max-bulk-soft-taint-count max-bulk-soft-taint-time node-delete-delay-after-taint`) {
		all[name] = rule{note: housekeeping}
	}
	for _, name := range strings.Fields(`logtostderr alsologtostderr add-dir-header one-output skip-headers skip-log-headers
		leader-elect profiling write-status-configmap emit-per-nodegroup-metrics record-duplicated-events
		debugging-snapshot-enabled aws-use-static-instance-list cordon-node-before-terminating frequent-loops-enabled`) {
		all[name] = rule{isSwitch: true, note: housekeeping}
	}
	return all
}

// translate stores a flag's value and returns its fate.
func (a *Autoscaler) translate(f flag) nodegroup.Entry {
	rule, known := rules[f.name]
	if !known {
		rule = lost(unknownSetting)
	}
	entry := nodegroup.Entry{Setting: "--" + f.name, Value: f.value, Fate: nodegroup.NoEquivalent, Target: rule.target, Note: rule.note}
	if rule.read != nil {
		err := rule.read(a, f.value)
		if unresolved(f.value) {
			err = errors.New("the input does not show the value of its variable")
		}
		if err != nil {
			return unreadable(entry.Setting, f.value, err)
		}
	}
	switch {
	case f.name == "expander":
		return a.expanderFate(entry)
	case rule.lost && !slices.ContainsFunc(rule.usual, func(usual string) bool { return sameValue(usual, f.value) }):
		return noEquivalent(entry.Setting, f.value, rule.note)
	case rule.target != "" && rule.note != "":
		entry.Fate = nodegroup.Approximated
	case rule.target != "":
		entry.Fate = nodegroup.Converted
	}
	return entry
}

func noEquivalent(setting, value, why string) nodegroup.Entry {
	return nodegroup.Entry{Setting: setting, Value: value, Fate: nodegroup.NoEquivalent, Code: "autoscaler-setting-no-equivalent",
		Note: fmt.Sprintf("%s=%s has no equivalent: %s.", setting, value, why)}
}

func unreadable(setting, value string, err error) nodegroup.Entry {
	return nodegroup.Entry{Setting: setting, Value: value, Fate: nodegroup.Unknown, Code: "autoscaler-setting-unreadable",
		Note: fmt.Sprintf("%s=%s could not be read: %v.", setting, value, err)}
}

func startupTaint(field func(*Autoscaler) *[]string) rule {
	return rule{repeats: true, target: startupTaints, read: func(a *Autoscaler, value string) error {
		if value == "" {
			return errors.New("want a taint key")
		}
		keys := append(*field(a), value)
		slices.Sort(keys)
		*field(a) = slices.Compact(keys)
		return nil
	}}
}
