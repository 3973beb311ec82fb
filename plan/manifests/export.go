package manifests

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/karpentermigrate/karpenter-migrate/plan"
	"github.com/karpentermigrate/karpenter-migrate/plan/installkit"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/document"
	"github.com/karpentermigrate/karpenter-migrate/plan/workload"
)

const (
	kustomizationFile = "kustomization.yaml"
	kitFolder         = "install-karpenter"
	// markFile holds the mark in a folder that has no kustomization.
	markFile = ".karpenter-migrate"
	// mark starts each kustomization, and tells our folders from the user's.
	mark = "# Written by karpenter-migrate, which replaces this folder when it exports again.\n"
)

// folder maps slash-separated paths to their content.
type folder map[string][]byte

// component is a kustomization whose patches reach the resources of the one that includes it.
type component struct {
	APIVersion string       `json:"apiVersion"`
	Kind       string       `json:"kind"`
	Resources  []string     `json:"resources"`
	Patches    []patchEntry `json:"patches,omitempty"`
}

// patchEntry has a target so that a base without the workload still builds.
type patchEntry struct {
	Path   string `json:"path"`
	Target target `json:"target"`
}

type target struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// Export writes a kustomize component for each phase, or only the one named,
// and returns their paths. A phase's folder holds everything as it stands after
// that phase, so that moving on never prunes a pool. Its subfolder "reverse"
// holds everything as it stood before. An install kit gets a folder of its own.
func Export(dir string, p *plan.Plan, only string, kit ...installkit.File) ([]string, error) {
	folders := map[string]folder{}
	var names []string
	if len(kit) > 0 {
		folders[kitFolder], names = folder{markFile: []byte(mark)}, append(names, kitFolder)
		for _, file := range kit {
			folders[kitFolder][file.Name] = file.Content
		}
	}
	h := newHistory(p)
	var objects []plan.Object
	for _, phase := range p.Phases {
		before, objectsBefore := h.advance(phase), objects
		objects = p.ObjectsAfter(phase.Name)
		if only != "" && only != phase.Name {
			continue
		}
		files := folder{}
		if err := files.addComponent(".", "after "+phase.Name, objects, h, h.current, before); err != nil {
			return nil, err
		}
		if phase.Name != plan.Retire {
			if err := files.addComponent("reverse", "before "+phase.Name, objectsBefore, h, before, h.current); err != nil {
				return nil, err
			}
		}
		folders[phase.Name], names = files, append(names, phase.Name)
	}
	if only == "" {
		// An earlier plan may have had more waves.
		stale, _ := fs.Glob(os.DirFS(dir), plan.ShiftPrefix+"*")
		for _, name := range stale {
			if folders[name] == nil && isOurs(filepath.Join(dir, name)) {
				folders[name] = nil
			}
		}
	}
	if err := replaceFolders(dir, folders); err != nil {
		return nil, err
	}
	for i, name := range names {
		names[i] = filepath.Join(dir, name)
	}
	return names, nil
}

// addComponent adds what leads to the wanted states, from the other ones or from the original workloads.
func (f folder) addComponent(under, when string, objects []plan.Object, h *history, wanted, other map[workload.Ref]state) error {
	var text bytes.Buffer
	if err := YAML(&text, objects); err != nil {
		return err
	}
	f[path.Join(under, "objects.yaml")] = text.Bytes()
	index := component{APIVersion: "kustomize.config.k8s.io/v1alpha1", Kind: "Component", Resources: []string{"objects.yaml"}}
	for _, ref := range h.refs() {
		in := func(states map[workload.Ref]state) state {
			if s, touched := states[ref]; touched {
				return s
			}
			return h.original[ref]
		}
		fields, err := patch(ref, in(wanted), h.original[ref], in(other))
		if err != nil {
			return fmt.Errorf("%s: %w", ref, err)
		}
		if fields == nil {
			continue
		}
		file := path.Join("patches", fileName(ref.Namespace), fileName(strings.ToLower(ref.Kind)+"-"+ref.Name)+".yaml")
		if f[path.Join(under, file)], err = document.YAML(fields); err != nil {
			return fmt.Errorf("%s: %w", ref, err)
		}
		index.Patches = append(index.Patches, patchEntry{file, target{ref.Kind, ref.Namespace, regexp.QuoteMeta(ref.Name)}})
	}
	listing, err := document.YAML(index)
	f[path.Join(under, kustomizationFile)] = fmt.Appendf(nil, "%s# Everything as it stands %s.\n%s", mark, when, listing)
	return err
}

// fileName keeps a name from the input to one path element, of a length that file systems take.
func fileName(name string) string {
	const longest = 200
	safe := url.QueryEscape(name)
	if len(safe) > longest || strings.HasPrefix(safe, ".") {
		return strings.TrimLeft(safe[:min(len(safe), longest)], ".") + "-" + document.Digest(name)[len("sha256:"):][:12]
	}
	return safe
}

func isOurs(dir string) bool {
	return slices.ContainsFunc([]string{kustomizationFile, markFile}, func(name string) bool {
		text, err := os.ReadFile(filepath.Join(dir, name))
		return err == nil && bytes.HasPrefix(text, []byte(strings.TrimSpace(mark)))
	})
}

// replaceFolders writes them all aside before it replaces any. A nil folder is removed.
func replaceFolders(dir string, folders map[string]folder) error {
	names := slices.Sorted(maps.Keys(folders))
	for _, name := range names {
		if name != fileName(name) || name == "" {
			return fmt.Errorf("the plan has a phase named %q, which cannot name a folder", name)
		}
		if _, err := os.Lstat(filepath.Join(dir, name)); !errors.Is(err, fs.ErrNotExist) && !isOurs(filepath.Join(dir, name)) {
			return fmt.Errorf("%s is in the way, and is not from an earlier export; move it, or choose another folder", filepath.Join(dir, name))
		}
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	aside, err := os.MkdirTemp(dir, ".karpenter-migrate-*")
	if err != nil {
		return err
	}
	defer os.RemoveAll(aside)
	for name, files := range folders {
		for file, text := range files {
			file = filepath.Join(aside, name, filepath.FromSlash(file))
			// Objects hold user data, which may hold secrets.
			if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, text, 0o600)); err != nil {
				return err
			}
		}
	}
	for _, name := range names {
		if err := os.RemoveAll(filepath.Join(dir, name)); err != nil {
			return err
		}
		if folders[name] == nil {
			continue
		}
		if err := os.Rename(filepath.Join(aside, name), filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}
