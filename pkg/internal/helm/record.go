// Package helm reads Helm's release records, foresees what Helm does to CRDs, and runs Helm.
// A record holds the release's values, which may be secret. No error of this package quotes one.
package helm

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"helm.sh/helm/v4/pkg/chart/common"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	release "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// maxRecordBytes is for a record unpacked. Packed, it has to fit the 1 MiB of a Secret.
const maxRecordBytes = 32 << 20

var (
	// ErrDamaged is part of the error for a record that cannot be used, however often it is read.
	ErrDamaged  = errors.New("is damaged")
	errTooLarge = fmt.Errorf("%w, or past the limit of %d MiB unpacked", ErrDamaged, maxRecordBytes>>20)
)

// Summary is the little that is remembered of a record.
type Summary struct {
	// Namespace is that of the release's objects. Flux may keep the record in another.
	Namespace string
	// Chart and Version are the chart's.
	Chart, Version string
	// Subcharts are the enabled ones, whose files Helm does not record.
	Subcharts []string
	// Templated names the CRDs in the manifest, and Kinds has the types of all its objects.
	Templated sets.Set[string]
	Kinds     sets.Set[schema.GroupVersionKind]
}

// Stored is the content of a record: one revision of a release.
type Stored struct {
	Summary
	// Files are those of the chart's crds folder.
	Files   []manifest.File
	Objects []Object

	values, defaults json.RawMessage
}

// skipped is JSON that is not worth decoding.
type skipped struct{}

func (*skipped) UnmarshalJSON([]byte) error { return nil }

// storedRelease is Helm's own type, without the parts that are dear to decode and seldom needed.
type storedRelease struct {
	release.Release
	Config json.RawMessage `json:"config"`
	Hooks  skipped         `json:"hooks"`
	Chart  struct {
		helmchart.Chart
		Values    json.RawMessage `json:"values"`
		Templates skipped         `json:"templates"`
		Schema    skipped         `json:"schema"`
	} `json:"chart"`
}

// Parse reads a release in JSON, as a record holds it and as "helm upgrade --output json" prints it.
func Parse(text []byte) (*Stored, error) {
	var read storedRelease
	if json.Unmarshal(text, &read) != nil || read.Chart.Metadata == nil {
		return nil, ErrDamaged
	}
	metadata := read.Chart.Metadata
	stored := &Stored{values: read.Config, defaults: read.Chart.Values}
	stored.Summary = Summary{
		Namespace: read.Namespace, Chart: metadata.Name, Version: metadata.Version,
		Templated: sets.New[string](), Kinds: sets.New[schema.GroupVersionKind](),
	}
	for _, dependency := range metadata.Dependencies {
		if dependency != nil {
			stored.Subcharts = append(stored.Subcharts, dependency.Name)
		}
	}
	for _, file := range read.Chart.Files {
		if file == nil {
			return nil, ErrDamaged
		}
	}
	for _, crd := range read.Chart.CRDObjects() {
		stored.Files = append(stored.Files, manifest.File{
			Name: metadata.Name + "/" + crd.Name, Data: crd.File.Data, Chart: stored.ChartVersion(), Placement: manifest.InFolder,
		})
	}
	var err error
	if stored.Objects, err = objectsIn(read.Manifest); err != nil {
		return nil, err
	}
	for _, object := range stored.Objects {
		if stored.Kinds.Insert(object.Kind); object.IsCRD() {
			stored.Templated.Insert(object.Name.Name)
		}
	}
	return stored, nil
}

// ChartVersion is the value of the annotation that orders a chart's CRDs.
func (s Summary) ChartVersion() string { return marks.ChartVersion(s.Chart, s.Version) }

// Values returns those that the release was given.
func (s *Stored) Values() common.Values { return valuesIn(s.values) }

// Defaults returns the values of the release's chart.
func (s *Stored) Defaults() common.Values { return valuesIn(s.defaults) }

func valuesIn(text json.RawMessage) (values common.Values) {
	_ = json.Unmarshal(text, &values) // a release may have none
	return values
}

// unpack returns the JSON of a record.
func unpack(packed []byte) ([]byte, error) {
	unzipped, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(packed)))
	if err != nil {
		return nil, ErrDamaged
	}
	text, err := io.ReadAll(io.LimitReader(unzipped, maxRecordBytes+1))
	switch {
	case err != nil:
		return nil, ErrDamaged
	case len(text) > maxRecordBytes:
		return nil, errTooLarge
	}
	return text, nil
}

// withManifest returns a packed record with an edited manifest. Its other keys stay as they are, known or not.
func withManifest(packed []byte, edit func(manifest string) (string, error)) ([]byte, error) {
	text, err := unpack(packed)
	if err != nil {
		return nil, err
	}
	var keys map[string]json.RawMessage
	var stored string
	if json.Unmarshal(text, &keys) != nil || json.Unmarshal(keys["manifest"], &stored) != nil {
		return nil, ErrDamaged
	}
	if stored, err = edit(stored); err != nil {
		return nil, err
	}
	keys["manifest"], _ = json.Marshal(stored) // a string always encodes

	var zipped bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&zipped, gzip.BestCompression) // fails only for an unknown level
	err = errors.Join(json.NewEncoder(writer).Encode(keys), writer.Close())
	return base64.StdEncoding.AppendEncode(nil, zipped.Bytes()), err
}
