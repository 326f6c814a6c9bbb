// Package backup saves the objects that an accepted change harms, so that they can be restored.
package backup

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// MaxBytes is the most YAML that one backup holds. It is kept in memory, compressed, until it is saved,
// so a process makes one at a time.
const MaxBytes = 64 << 20

// ErrTooLarge refuses a backup past MaxBytes.
var ErrTooLarge = fmt.Errorf("the objects are past the limit of %d MiB for a backup", MaxBytes>>20)

// Store keeps backups. It is safe for concurrent use.
type Store interface {
	// Save returns once the backup is durable, and says where it is. It does not save an ID twice.
	Save(ctx context.Context, backup *Backup) (where string, err error)
	// Try fails as Save would, as far as that can be told without saving anything.
	Try(ctx context.Context, backup *Backup) error
}

// Backup is the objects of one CRD that one change harms.
type Backup struct {
	CRD     string
	Objects int
	// Err says why the backup is incomplete, and must not be saved.
	Err error

	harms hash.Hash
	loss  Loss
	// packed is the gzip of size bytes of YAML. It is whole only while writer is nil.
	packed pieces
	size   int
	writer *gzip.Writer
}

// New starts a backup for the change of a CRD to the source with this digest.
func New(crd string, uid types.UID, source string) *Backup {
	b := &Backup{CRD: crd, harms: sha256.New()}
	_, _ = fmt.Fprintln(b.harms, uid, source)
	return b
}

// Add takes in one object, at one version or at several, with what the change does to it.
func (b *Backup) Add(harms []harm.Harm, forms ...harm.Object) {
	_, _ = fmt.Fprintln(b.harms, (&unstructured.Unstructured{Object: forms[0]}).GetUID(), harm.Keys(harms))
	b.loss.add(harms, forms)
	for _, form := range forms {
		if b.Err == nil {
			b.Err = b.write(form)
		}
	}
	if b.Err == nil {
		b.Objects++
	}
}

// SetChange gives the backup the schema of what the change takes away.
func (b *Backup) SetChange(before, after *compat.Spec) {
	b.loss.Schema = marks.Pack(compat.Beyond(before, after))
}

// write leaves out what the server sets.
func (b *Backup) write(object map[string]any) error {
	object = runtime.DeepCopyJSON(object)
	for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp",
		"deletionGracePeriodSeconds", "managedFields"} {
		unstructured.RemoveNestedField(object, "metadata", field)
	}
	unstructured.RemoveNestedField(object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
	text, err := marshal(object)
	if b.size+len(text) > MaxBytes {
		b.packed, b.writer = nil, nil
		return ErrTooLarge
	}
	if b.writer == nil {
		b.writer = gzip.NewWriter(&b.packed)
	}
	written, _ := fmt.Fprintf(b.writer, "---\n%s", text) // a buffer takes everything
	b.size += written
	return err
}

// gzipped ends the backup, with the comment that tells what was lost.
func (b *Backup) gzipped() pieces {
	if b.writer != nil {
		b.loss.CRD = b.CRD
		b.loss.writeComment(b.writer)
		_ = b.writer.Close()
		b.writer = nil
	}
	return b.packed
}

// pieces is a buffer that never copies what it holds. Each piece fills one Secret.
type pieces [][]byte

func (p *pieces) Write(data []byte) (int, error) {
	for rest := data; len(rest) > 0; {
		if len(*p) == 0 || len((*p)[len(*p)-1]) == pieceBytes {
			*p = append(*p, make([]byte, 0, pieceBytes))
		}
		last := &(*p)[len(*p)-1]
		fits := min(len(rest), pieceBytes-len(*last))
		*last, rest = append(*last, rest[:fits]...), rest[fits:]
	}
	return len(data), nil
}

// WriteTo writes a document for each form of each object, each after a "---", as kubectl takes them.
func (b *Backup) WriteTo(out io.Writer) (int64, error) {
	var readers []io.Reader
	for _, piece := range b.gzipped() {
		readers = append(readers, bytes.NewReader(piece))
	}
	text, err := gzip.NewReader(io.MultiReader(readers...))
	if err != nil {
		return 0, err
	}
	return io.Copy(out, text) //nolint:gosec // we packed it
}

// ID is the same whenever the same change harms the same values, whatever else the objects hold.
func (b *Backup) ID() string { return hex.EncodeToString(b.harms.Sum(nil)[:6]) }

// marshal writes YAML directly. By way of JSON, some characters would be changed and others refused.
func marshal(object map[string]any) ([]byte, error) {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(withExactText(object)), encoder.Close())
	return text.Bytes(), err
}

// withExactText quotes the strings that a reader could take for something else: "<<", which would
// merge a map, and those with line breaks, whose block style does not keep every space.
func withExactText(value any) any {
	switch value := value.(type) {
	case map[string]any:
		exact := make(map[exactText]any, len(value))
		for key, child := range value {
			exact[exactText(key)] = withExactText(child)
		}
		return exact
	case []any:
		exact := make([]any, len(value))
		for i, child := range value {
			exact[i] = withExactText(child)
		}
		return exact
	case string:
		return exactText(value)
	}
	return value
}

type exactText string

func (t exactText) MarshalYAML() (any, error) {
	if t == "<<" || strings.ContainsAny(string(t), "\n\u0085\u2028\u2029") {
		return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: string(t)}, nil
	}
	return string(t), nil
}
