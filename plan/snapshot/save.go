package snapshot

import (
	"io"

	"github.com/karpentermigrate/karpenter-migrate/plan/internal/document"
)

// Save replaces the file at path with the snapshot, atomically. Only its owner
// may read it, since user data can hold secrets.
func Save(path string, s *Snapshot) error {
	return document.WriteFile(path, func(w io.Writer) error { return Write(w, s) })
}
