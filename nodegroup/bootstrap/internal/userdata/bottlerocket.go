package userdata

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

func (r *reader) readBottlerocket(text string) {
	var document map[string]any
	err := fmt.Errorf("it has more than %d brackets", maxBrackets)
	if strings.Count(text, "[")+strings.Count(text, "{") <= maxBrackets {
		err = toml.Unmarshal([]byte(text), &document)
	}
	if err != nil {
		var at source
		var decodeErr *toml.DecodeError
		if errors.As(err, &decodeErr) {
			at.line, _ = decodeErr.Position()
			at.text = lineAt(text, at.line)
		}
		r.unreadable(at, fmt.Errorf("it is not valid TOML: %w", err))
		return
	}
	settings := child(document, "settings")
	kubernetes := child(settings, "kubernetes")
	before := len(kubernetes)
	r.liftKubernetesSettings(kubernetes)
	dropEmpty(settings, "kubernetes")
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		r.kept(source{text: "settings." + key})
	}
	dropEmpty(document, "settings")
	switch {
	case len(document) == 0:
	case len(kubernetes) == before:
		r.Rest = text
	default:
		rest, err := toml.Marshal(document)
		if err != nil {
			r.unreadable(source{}, err)
		}
		r.Rest = string(rest)
	}
}

func (r *reader) liftKubernetesSettings(kubernetes map[string]any) {
	at := func(key, value string) source { return source{text: "settings.kubernetes." + key + " = " + value} }
	if kubernetes["api-server"] != nil {
		r.Bootstraps = 1
	}
	for _, key := range []string{"cluster-name", "api-server", "cluster-certificate"} {
		if _, ok := kubernetes[key]; ok {
			r.replaced(source{text: "settings.kubernetes." + key})
			delete(kubernetes, key)
		}
	}
	for _, f := range fields {
		if value, ok := kubernetes[f.bottlerocket]; ok && f.bottlerocket != "" {
			if text := flagValue(value); text != "" {
				r.set(&r.file, f, text, at(f.bottlerocket, text))
			}
			delete(kubernetes, f.bottlerocket)
		}
	}
	if labels := child(kubernetes, "node-labels"); labels != nil {
		for _, key := range slices.Sorted(maps.Keys(labels)) {
			value := flagValue(labels[key])
			r.addLabel(key, value, at("node-labels."+key, value))
		}
		delete(kubernetes, "node-labels")
	}
	if taints := child(kubernetes, "node-taints"); taints != nil {
		for _, key := range slices.Sorted(maps.Keys(taints)) {
			for _, taint := range splitList(flagValue(taints[key])) {
				text := taint
				if !strings.Contains(text, ":") {
					text = ":" + text
				}
				r.addTaint(&r.file, key+"="+text, at("node-taints."+key, taint))
			}
		}
		delete(kubernetes, "node-taints")
	}
}
