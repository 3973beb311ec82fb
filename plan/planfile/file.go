package planfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/karpentermigrate/karpenter-migrate/plan/internal/document"
	"github.com/karpentermigrate/karpenter-migrate/plan/internal/input"
)

const (
	apiGroup   = "karpenter-migrate/"
	apiVersion = apiGroup + "v1"
	planKind   = "Plan"

	maxFileBytes = 64 << 20
	// Parsing costs memory by the value, not by the byte.
	maxFileValues = 3_000_000

	fileHeader = "# Written by karpenter-migrate. To change it, change the config and plan again: an edited plan is refused.\n"
)

// The reasons why Read refuses a file.
var (
	ErrNotAPlan    = errors.New("not a plan")
	ErrNewerFormat = errors.New("written in a newer format")
	ErrDamaged     = errors.New("damaged or edited")
)

// Read opens a plan file, and checks that it is whole and unedited.
func Read(path string) (*Plan, error) {
	text, err := document.ReadFile(path, maxFileBytes)
	if err != nil {
		return nil, err
	}
	p, err := Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return p, nil
}

// Parse is Read for the text of a plan file.
func Parse(text []byte) (*Plan, error) {
	const advice = "`karpenter-migrate plan` writes one"
	encoded, err := asJSON(text)
	var fields map[string]any
	if err == nil {
		err = json.Unmarshal(encoded, &fields)
	}
	if err != nil {
		if bytes.Contains(text, []byte("\nkind: "+planKind)) {
			return nil, damaged(err)
		}
		return nil, fmt.Errorf("%w (%w); %s", ErrNotAPlan, err, advice)
	}
	version, _ := fields["apiVersion"].(string)
	if kind, _ := fields["kind"].(string); kind != planKind || !strings.HasPrefix(version, apiGroup) {
		return nil, fmt.Errorf("%w (its apiVersion is %q and its kind %q); %s", ErrNotAPlan, version, kind, advice)
	}
	if version != apiVersion {
		return nil, fmt.Errorf("%w (%q; this release reads %s); upgrade karpenter-migrate", ErrNewerFormat, version, apiVersion)
	}
	claimed, _ := fields["digest"].(string)
	if claimed != digestOf(fields) {
		return nil, damaged(errors.New("its content does not match its digest"))
	}

	// Ignoring a field that a later release added could skip a safeguard.
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.DisallowUnknownFields()
	p := &Plan{}
	if err := decoder.Decode(p); err != nil {
		return nil, fmt.Errorf("%w (%w); upgrade karpenter-migrate", ErrNewerFormat, err)
	}
	return p, nil
}

func damaged(cause error) error {
	return fmt.Errorf("the plan is %w (%w); restore the file, or put your changes in the config and plan again", ErrDamaged, cause)
}

// asJSON converts the file's one document.
func asJSON(text []byte) ([]byte, error) {
	values := 0
	for _, separator := range []string{"\n", ",", ": ", "- ", "["} {
		values += bytes.Count(text, []byte(separator))
	}
	if values > maxFileValues {
		return nil, fmt.Errorf("it is over the limit of %d lines and values", maxFileValues)
	}
	switch root, err := input.Document(text); {
	case err != nil:
		return nil, err
	case root == nil:
		return nil, errors.New("it is empty")
	case root.Kind != yaml.MappingNode:
		return nil, errors.New("it has no apiVersion or kind")
	default:
		return input.JSON(root), nil
	}
}

// Seal sets the plan's format, and brings its Digest up to date.
func (p *Plan) Seal() error {
	p.APIVersion, p.Kind = apiVersion, planKind
	encoded, err := json.Marshal(p)
	if err != nil {
		return err
	}
	var fields map[string]any
	if err := json.Unmarshal(encoded, &fields); err != nil {
		return err
	}
	p.Digest = digestOf(fields)
	return nil
}

// digestOf removes the digest that a plan claims, and hashes the rest.
func digestOf(fields map[string]any) string {
	delete(fields, "digest")
	return document.Digest(fields)
}

// Marshal seals the plan, and returns the text of its file.
func (p *Plan) Marshal() ([]byte, error) {
	if err := p.Seal(); err != nil {
		return nil, err
	}
	text, err := document.YAML(p)
	if err != nil {
		return nil, err
	}
	return append([]byte(fileHeader), text...), nil
}

// Write replaces the file at path with the plan, atomically. Only its owner
// may read it, since user data can hold secrets.
func (p *Plan) Write(path string) error {
	text, err := p.Marshal()
	if err != nil {
		return err
	}
	return document.WriteFile(path, func(w io.Writer) error {
		_, err := w.Write(text)
		return err
	})
}
