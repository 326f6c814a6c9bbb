package backup

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/cache"

	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

const (
	// The comment that holds a Loss has this line first, and then lines that begin with lossPrefix.
	lossTitle  = "# What was lost, and its schema, for crd-manager restore:"
	lossPrefix = "# | "
	lossWidth  = 120
)

// Loss tells which of a backup's values a change took. It is stored as JSON, in gzip and base64.
type Loss struct {
	CRD string `json:"crd"`
	// Findings are the ids of those that were accepted, and Paths the places in the schema that lost a value.
	Findings []string         `json:"findings,omitempty"`
	Paths    []fieldpath.Path `json:"paths,omitempty"`
	// Schema is what the CRD had before the change, and not after it.
	Schema marks.PackedSpec `json:"schema,omitempty"`
	// Values are by the Key of an object.
	Values map[string][]Location `json:"values,omitempty"`
}

// Location is the keys and list positions that lead to one value of an object.
type Location []string

// Key tells one form of one object from all others of a backup.
func Key(form harm.Object) string {
	object := &unstructured.Unstructured{Object: form}
	return object.GroupVersionKind().Version + " " + cache.MetaObjectToName(object).String()
}

func (l *Loss) add(harms []harm.Harm, forms []harm.Object) {
	for _, h := range harms {
		if h.Effect != harm.LosesValue && h.Effect != harm.ChangesValue {
			continue
		}
		if !slices.Contains(l.Findings, h.Finding.ID()) {
			l.Findings = append(l.Findings, h.Finding.ID())
		}
		if i, found := slices.BinarySearch(l.Paths, h.Path); !found {
			l.Paths = slices.Insert(l.Paths, i, h.Path)
		}
		for _, form := range forms {
			for _, location := range h.Locations(form) {
				l.addLocation(Key(form), location)
			}
		}
	}
}

// addLocation keeps only the topmost of locations that lie under each other.
func (l *Loss) addLocation(key string, location Location) {
	if l.Values == nil {
		l.Values = map[string][]Location{}
	}
	if !slices.ContainsFunc(l.Values[key], func(known Location) bool { return known.Covers(location) }) {
		l.Values[key] = append(slices.DeleteFunc(l.Values[key], location.Covers), location)
	}
}

// Covers reports whether other is the location, or lies under it.
func (l Location) Covers(other Location) bool {
	return len(l) <= len(other) && slices.Equal(l, other[:len(l)])
}

func (l *Loss) writeComment(out io.Writer) {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_ = json.NewEncoder(writer).Encode(l) // strings always encode, and a buffer takes everything
	_ = writer.Close()
	_, _ = fmt.Fprintln(out, lossTitle)
	for line := range slices.Chunk(base64.StdEncoding.AppendEncode(nil, packed.Bytes()), lossWidth) {
		_, _ = fmt.Fprintf(out, "%s%s\n", lossPrefix, line)
	}
}

// readLoss returns nil if the text has no such comment.
func readLoss(text []byte) (*Loss, error) {
	var encoded []byte
	for line := range bytes.Lines(text) {
		if rest, found := bytes.CutPrefix(line, []byte(lossPrefix)); found {
			encoded = append(encoded, bytes.TrimSpace(rest)...)
		}
	}
	if len(encoded) == 0 {
		return nil, nil
	}
	plain, err := unpack(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(encoded)))
	var loss Loss
	if err == nil {
		err = json.Unmarshal(plain, &loss)
	}
	if err != nil {
		return nil, fmt.Errorf("its comment on what was lost is damaged: %w", err)
	}
	return &loss, nil
}
