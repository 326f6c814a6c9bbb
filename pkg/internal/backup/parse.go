package backup

import (
	"bytes"
	"fmt"
	"io"
	"regexp"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// maxFileBytes leaves room for the backups of several CRDs.
const maxFileBytes = 4 * MaxBytes

var firstLine = regexp.MustCompile(`(?m)^# Backup ([0-9a-f]+) of (\S+)[ \t\r]*$`)

// Opened is one backup, as it is read back.
type Opened struct {
	// ID and CRD are empty if the text does not tell.
	ID, CRD string
	// Loss is nil in a backup of a release that did not store it.
	Loss *Loss

	objects manifest.File
}

// Objects visits each form of each object, in the order in which they are to be restored.
func (o Opened) Objects(visit func(*unstructured.Unstructured) error) error {
	return o.objects.Documents(func(doc manifest.Document) error {
		object := &unstructured.Unstructured{Object: doc.Content}
		object.SetGroupVersionKind(doc.GroupVersionKind())
		return visit(object)
	})
}

// ReadFile reads a file of apply's, or the output of the backups command, as an editor may have saved it.
func ReadFile(name string, content io.Reader) ([]Opened, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(content, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", name, err)
	case len(text) > maxFileBytes:
		return nil, fmt.Errorf("%s is past the limit of %d MiB; copy out the backup that you want", name, maxFileBytes>>20)
	}
	return Open(name, text)
}

// Open returns the backups in a text, oldest first. It passes over one that was cut short and then made again.
func Open(name string, text []byte) (all []Opened, err error) {
	starts := firstLine.FindAllSubmatchIndex(text, -1)
	if len(starts) == 0 {
		opened, err := open(name, "", "", text)
		return []Opened{opened}, err
	}
	unfinished := sets.New[string]()
	for i, start := range starts {
		end := len(text)
		if i+1 < len(starts) {
			end = starts[i+1][0]
		}
		id, crd := string(text[start[2]:start[3]]), string(text[start[4]:start[5]])
		body, _, isWhole := bytes.Cut(text[start[1]:end], []byte("\n"+lastLine(id)))
		if !isWhole {
			unfinished.Insert(id)
			continue
		}
		opened, err := open(name, id, crd, body)
		if err != nil {
			return nil, err
		}
		all = append(all, opened)
		unfinished.Delete(id)
	}
	if len(unfinished) > 0 {
		return nil, fmt.Errorf("%s: backup %s has no last line, so it was cut short. If that happened as it was written, "+
			"its update did not go on: delete it from the file", name, prose.Few(sets.List(unfinished)))
	}
	return all, nil
}

func open(name, id, crd string, text []byte) (Opened, error) {
	loss, err := readLoss(text)
	switch {
	case err != nil:
		return Opened{}, fmt.Errorf("%s: %w", name, err)
	case loss != nil && crd != "" && loss.CRD != crd:
		return Opened{}, fmt.Errorf("%s: backup %s is damaged: it names both %s and %s", name, id, crd, loss.CRD)
	case loss != nil:
		crd = loss.CRD
	}
	return Opened{ID: id, CRD: crd, Loss: loss, objects: manifest.File{Name: name, Data: text}}, nil
}

func lastLine(id string) string { return "# End of backup " + id }
