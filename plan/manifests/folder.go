package manifests

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/karpentermigrate/karpenter-migrate/plan/internal/document"
)

// folder maps slash-separated paths to their content.
type folder map[string][]byte

// fileName keeps a name from the input to one path element, of a length that file systems take.
func fileName(name string) string {
	const longest = 200
	safe := url.QueryEscape(name)
	if len(safe) > longest || strings.HasPrefix(safe, ".") {
		return strings.TrimLeft(safe[:min(len(safe), longest)], ".") + "-" + document.Digest(name)[len("sha256:"):][:12]
	}
	return safe
}

func isMarked(file string) bool {
	text, err := os.ReadFile(file)
	return err == nil && bytes.HasPrefix(text, []byte(strings.TrimSpace(mark)))
}

func isOurs(dir string) bool {
	return isMarked(filepath.Join(dir, kustomizationFile)) || isMarked(filepath.Join(dir, markFile))
}

// checkReplaceable fails if putting the folder at dir would lose a file of the user's.
func (f folder) checkReplaceable(dir string) error {
	ours := isOurs(dir)
	return filepath.WalkDir(dir, func(file string, entry fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil || entry.IsDir() {
			return err
		}
		relative, err := filepath.Rel(dir, file)
		if _, rewritten := f[filepath.ToSlash(relative)]; err != nil || ours && rewritten || isMarked(file) {
			return err
		}
		return fmt.Errorf("%s is in the way, and is not from an earlier export; move it, or choose another folder", file)
	})
}

// replaceFolders writes them all aside before it replaces any. A nil folder is removed.
func replaceFolders(dir string, folders map[string]folder) error {
	names := slices.Sorted(maps.Keys(folders))
	for _, name := range names {
		if name != fileName(name) || name == "" {
			return fmt.Errorf("the plan has a phase named %q, which cannot name a folder", name)
		}
		if err := folders[name].checkReplaceable(filepath.Join(dir, name)); err != nil {
			return err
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
