package userdata

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// readNodeConfigs returns what remains of a part's NodeConfigs. They are edited
// as maps, so that fields newer than any type we could import are kept.
func (r *reader) readNodeConfigs(p part) []part {
	at := source{part: p.name}
	if !r.writtenFor(AL2023, at.with("kind: NodeConfig")) {
		return nil
	}
	var rest []part
	decoder := yaml.NewDecoder(strings.NewReader(p.body))
	for seen := 0; seen < maxParts; {
		var config map[string]any
		var document yaml.Node
		err := decoder.Decode(&document)
		if err == nil {
			err = decodeYAML(&document, &config)
		}
		switch {
		case errors.Is(err, io.EOF):
			return rest
		case err != nil:
			r.unreadable(at, fmt.Errorf("the NodeConfig is not valid: %w", err))
			return rest
		case config == nil:
			continue
		case config["kind"] != "NodeConfig":
			r.unreadable(at.with("kind: "+flagValue(config["kind"])), errors.New("this document is not a NodeConfig"))
			return rest
		}
		if seen++; seen == 2 {
			r.approximated(at, "user-data-approximated",
				"one part holds several NodeConfigs; each now has its own, so all apply, even where nodeadm read only the first")
		}
		if spec := child(config, "spec"); r.liftNodeConfig(spec, at) {
			for _, key := range slices.Sorted(maps.Keys(spec)) {
				r.kept(at.with("spec." + key))
			}
			body, err := encodeYAML(config)
			if err != nil {
				r.unreadable(at, err)
			}
			rest = append(rest, part{kind: nodeConfigType, body: body})
		}
	}
	r.unreadable(at, fmt.Errorf("it has %d NodeConfigs or more", maxParts))
	return rest
}

// liftNodeConfig reports whether anything remains of the spec.
func (r *reader) liftNodeConfig(spec map[string]any, at source) bool {
	cluster := child(spec, "cluster")
	if cluster["apiServerEndpoint"] != nil {
		// nodeadm merges all NodeConfigs and joins once.
		r.Bootstraps = max(r.Bootstraps, 1)
	}
	for _, key := range []string{"name", "apiServerEndpoint", "certificateAuthority", "cidr"} {
		if _, ok := cluster[key]; ok {
			r.replaced(at.with("spec.cluster." + key))
			delete(cluster, key)
		}
	}

	kubelet := child(spec, "kubelet")
	r.liftKubelet(kubelet, at)

	storage := child(child(spec, "instance"), "localStorage")
	if strategy, ok := storage["strategy"]; ok {
		// With other settings, such as disabled mounts, the array may not hold
		// the kubelet's data, as Karpenter would assume.
		if r.RAID0 = strategy == "RAID0" && storage["disabledMounts"] == nil; r.RAID0 {
			r.converted(at.with("localStorage.strategy: RAID0"), "EC2NodeClass.instanceStorePolicy")
			delete(storage, "strategy")
		}
	}

	dropEmpty(kubelet, "config")
	dropEmpty(child(spec, "instance"), "localStorage")
	dropEmpty(spec, "cluster", "kubelet", "instance")
	return len(spec) > 0
}

func (r *reader) liftKubelet(kubelet map[string]any, at source) {
	r.liftConfig(child(kubelet, "config"), at)
	if expression := flagValue(kubelet["maxPodsExpression"]); expression != "" {
		r.lost(at.with("maxPodsExpression: "+expression), "user-data-max-pods-computed",
			"max pods is computed at boot, and the fixed number that Karpenter writes overrides it")
		delete(kubelet, "maxPodsExpression")
	}
	if flags, ok := kubelet["flags"].([]any); ok {
		var line []string
		for _, f := range flags {
			line = append(line, flagValue(f))
		}
		delete(kubelet, "flags")
		var others []string
		for _, f := range r.liftFlags(strings.Join(line, " "), at) {
			others = append(others, f.text)
			r.kept(at.with(f.text))
		}
		if others != nil {
			kubelet["flags"] = others
		}
	} else if kubelet["flags"] != nil {
		r.invalid(at.with("flags: "+flagValue(kubelet["flags"])), "spec.kubelet.flags must be a list")
	}
}
