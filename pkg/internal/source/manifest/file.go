// Package manifest turns files into CRDs, in the form in which the API server would store them.
package manifest

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits of one load. They bound the manager's memory and the size of a policy's status.
const (
	MaxBytes = 64 << 20
	MaxCRDs  = 2000
)

var (
	// ErrTooLarge refuses input past MaxBytes.
	ErrTooLarge = fmt.Errorf("the input is past the limit of %d MiB unpacked; split it", MaxBytes>>20)
	// ErrChart is for an archive or a folder that has to be rendered first.
	ErrChart = errors.New("this is a Helm chart, which has to be given by itself or as a chart source")
)

// File is the unpacked content of one file, under the name that messages give it.
type File struct {
	Name string
	// Data is UTF-8, without a byte order mark.
	Data []byte
	// Chart is NAME-VERSION of the chart that rendered the file, if one did.
	Chart string
	// Placement is where that chart has it.
	Placement Placement
	// FromParent means that Chart is one that has crd-manager as a subchart.
	FromParent bool
	// Lenient makes a field that no CRD has a warning, and not an error.
	Lenient bool
}

// Files collects files up to MaxBytes in all, so that too much is refused before any is parsed.
type Files struct {
	List []File
	// Unread are the subfolders with CRDs that AddFolder left out.
	Unread []string
	// Charts are the folders that were left out because they hold one.
	Charts []string
	// Unlisted are the files with CRDs that the kustomization beside them does not name.
	Unlisted []string
	// Kustomize, if set, builds a folder that has a kustomization. Otherwise its files are read like any.
	Kustomize func(Kustomization) ([]byte, error)
	// Keep, if set, picks the files that are worth holding.
	Keep func(data []byte) bool

	size            int
	skipsCompressed bool
}

// Count takes bytes that are held elsewhere out of the limit.
func (f *Files) Count(bytes int) error {
	if f.size+bytes > MaxBytes {
		return ErrTooLarge
	}
	f.size += bytes
	return nil
}

// Size is the number of bytes so far.
func (f *Files) Size() int { return f.size }

// Add reads one file, or all the manifests in a tar archive. Either may be compressed with gzip.
func (f *Files) Add(name string, content io.Reader) error {
	data, err := f.unpack(content)
	switch {
	case err == nil && isTar(data):
		return f.addArchive(name, data)
	case err == nil:
		err = f.addText(name, data)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func (f *Files) addText(name string, data []byte) (err error) {
	if len(data) > 0 && data[0] >= 0xef { // every byte order mark starts so
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	if err != nil || f.Keep != nil && !f.Keep(data) {
		return err
	}
	if err = f.Count(len(data)); err == nil {
		f.List = append(f.List, File{Name: name, Data: data})
	}
	return err
}

func (f *Files) unpack(content io.Reader) ([]byte, error) {
	data, err := f.ReadWithinLimit(content)
	if err != nil || !bytes.HasPrefix(data, []byte{0x1f, 0x8b}) {
		return data, err
	}
	if content, err = gzip.NewReader(bytes.NewReader(data)); err != nil {
		return nil, err
	}
	return f.ReadWithinLimit(content)
}

// ReadWithinLimit reads content, unless it is more than there is room for.
func (f *Files) ReadWithinLimit(content io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(content, int64(MaxBytes-f.size+1)))
	if f.size+len(data) > MaxBytes {
		return nil, ErrTooLarge
	}
	return data, err
}

// IsManifestName reports whether a file of this name is read, when it is found in a folder.
func IsManifestName(name string) bool {
	extension := path.Ext(strings.ToLower(name))
	return !strings.HasPrefix(name, ".") && slices.Contains([]string{".yaml", ".yml", ".json", ".gz"}, extension)
}
