package snapshot

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot/internal/awsjson"
	"github.com/karpentermigrate/karpenter-migrate/plan/snapshot/internal/document"
)

// A snapshot file is one JSON object. Its lists are all at the top level, so
// that it streams item by item as any other dump does.
const (
	formatGroup   = "karpenter-migrate/"
	formatVersion = formatGroup + "v1"
	formatKind    = "Snapshot"

	itemsKey  = "items"
	pricesKey = "prices"
	gapsKey   = "gaps"
)

// Write saves a snapshot in the form that Load reads. The same snapshot gives the same bytes.
func Write(w io.Writer, s *Snapshot) error {
	out := &fileWriter{Writer: bufio.NewWriter(w)}
	fmt.Fprintf(out, "{\n\"apiVersion\": %q,\n\"kind\": %q", formatVersion, formatKind)
	if s.AWS.DefaultEBSKey != "" {
		fmt.Fprint(out, ",\n\"defaultEBSKey\": ")
		out.value(json.Marshal(s.AWS.DefaultEBSKey))
	}
	for _, gap := range s.Gaps {
		out.item(gapsKey).value(json.Marshal(gap))
	}
	for _, r := range resources {
		for _, value := range r.all(&s.AWS) {
			out.item(r.keys[0]).value(awsjson.Encode(value))
		}
	}
	for _, price := range s.Prices {
		out.item(pricesKey).value(json.Marshal(price))
	}
	for _, k := range kinds {
		for o := range k.all(&s.Kubernetes) {
			if o.GetObjectKind().GroupVersionKind() != k.GroupVersionKind {
				o = o.DeepCopyObject().(object)
				o.GetObjectKind().SetGroupVersionKind(k.GroupVersionKind)
			}
			out.item(itemsKey).value(json.Marshal(o))
		}
	}
	out.endList()
	fmt.Fprint(out, "\n}\n")
	if out.err != nil {
		return fmt.Errorf("encoding the snapshot: %w", out.err)
	}
	return out.Flush()
}

// fileWriter puts each item on a line of its own, for grep and diff.
type fileWriter struct {
	*bufio.Writer
	list string
	err  error
}

func (f *fileWriter) item(list string) *fileWriter {
	if f.list == list {
		fmt.Fprint(f, ",\n")
		return f
	}
	f.endList()
	f.list = list
	fmt.Fprintf(f, ",\n%q: [\n", list)
	return f
}

func (f *fileWriter) endList() {
	if f.list != "" {
		fmt.Fprint(f, "\n]")
	}
}

func (f *fileWriter) value(encoded []byte, err error) {
	if err != nil {
		f.err = err
	}
	_, _ = f.Write(encoded) // Flush reports it.
}

func isOurs(t document.Type) bool { return strings.HasPrefix(t.APIVersion, formatGroup) }

// addOwn takes the parts of this program's own files that no other dump has.
func (l *loader) addOwn(o document.Object) (handled bool, err error) {
	if kind := o.Document.Kind; kind != formatKind && (kind != "" || o.Key == "") {
		if o.Key == "" {
			l.skip(o.File, "", "it is a karpenter-migrate file, but not a snapshot")
		}
		return true, nil
	}
	if o.Document.APIVersion != formatVersion {
		return true, &InputError{File: o.File, Fix: "Upgrade karpenter-migrate, or scan again with this release",
			Cause: fmt.Sprintf("this snapshot has the format %.40s, which is newer than the %s that this release reads", o.Document.APIVersion, formatVersion)}
	}
	switch o.Key {
	case pricesKey:
		var price Price
		err = o.Decode("price", &price)
		l.prices[price.InstanceType] = price
	case gapsKey:
		var gap Gap
		err = o.Decode("gap", &gap)
		l.gaps = append(l.gaps, gap)
	case "":
		var rest struct{ DefaultEBSKey string }
		if err = o.Decode("snapshot", &rest); rest.DefaultEBSKey != "" {
			l.ebsKey = rest.DefaultEBSKey
		}
		l.recognized = true
	default:
		return false, nil
	}
	return true, err
}
