package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "sigs.k8s.io/json"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

const (
	crdKind = "CustomResourceDefinition"
	// maxUnknown is how many unknown fields a message names.
	maxUnknown = 100
)

var (
	// ErrTooMany refuses input past MaxCRDs.
	ErrTooMany = fmt.Errorf("the input is past the limit of %d CRDs; split it", MaxCRDs)
	// ErrNoCRD is part of the error for input that is sound, and defines none.
	ErrNoCRD = errors.New("holds no CustomResourceDefinition")
)

// Set is the CRDs of some files, sorted by name.
type Set struct {
	CRDs []*CRD
	// Skipped counts the objects of other kinds.
	Skipped int
	// Warnings tell what was passed over, and may have been meant.
	Warnings []string
	// Notes name the Helm releases that may have more CRDs than these.
	Notes []v1alpha1.Note
}

// decoded is what one part of a file holds.
type decoded struct {
	Set
	// unknown describes the fields that no CRD has, where those are an error.
	unknown []string
	err     error
}

// Decode parses files, on all cores. What names them all in messages.
func Decode(what string, files []File) (*Set, error) { return Consume(what, slices.Clone(files)) }

// Consume is Decode that lets go of each file's data once it is parsed.
func Consume(what string, files []File) (*Set, error) {
	set, err := Parse(what, files)
	if err == nil {
		set.CRDs, err = Unique(set.CRDs)
	}
	if err != nil {
		return nil, err
	}
	return set, nil
}

// Parse is Consume that leaves the CRDs in the files' order, repeats included.
func Parse(what string, files []File) (*Set, error) {
	var (
		group errgroup.Group
		count atomic.Int64
		parts []*decoded
	)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := range files {
		file := files[i]
		files[i].Data = nil
		err := file.eachPart(func(p part) error {
			if count.Load() > MaxCRDs {
				return ErrTooMany
			}
			into := &decoded{}
			parts = append(parts, into)
			if isOfOtherKind(p.text) {
				into.Skipped++
				return nil
			}
			group.Go(func() error {
				whenThereIsMemory(p.text, func() {
					into.err = p.documents(func(doc Document) error { return into.add(doc, p.file, what) })
				})
				count.Add(int64(len(into.CRDs)))
				return nil
			})
			return nil
		})
		parts = append(parts, &decoded{err: err})
	}
	_ = group.Wait()
	if count.Load() > MaxCRDs {
		return nil, fmt.Errorf("%s: %w", what, ErrTooMany)
	}

	var all decoded
	for _, p := range parts {
		all.CRDs, all.Skipped, all.Warnings = append(all.CRDs, p.CRDs...), all.Skipped+p.Skipped, append(all.Warnings, p.Warnings...)
		// The first error in file order, so that the message is the same at every load.
		all.unknown, all.err = append(all.unknown, p.unknown...), cmp.Or(all.err, p.err)
	}
	switch {
	case all.err != nil:
		return nil, all.err
	case len(all.unknown) > 0:
		return nil, fmt.Errorf(`%s. Correct that, or go on without those fields: --validate=warn, or "validate: Warn" in a policy's source`,
			strings.Join(all.unknown[:min(len(all.unknown), maxUnknown)], "; "))
	case len(all.CRDs) == 0:
		return nil, fmt.Errorf("%s: %w (%s read, %s skipped)", what, ErrNoCRD, prose.Count(len(files), "file"),
			prose.Count(all.Skipped, "other object"))
	}
	return &all.Set, nil
}

// written is a CRD as a file has it.
type written struct {
	APIVersion string            `json:"apiVersion"`
	Kind       string            `json:"kind"`
	Metadata   metav1.ObjectMeta `json:"metadata"`
	Spec       compat.Spec       `json:"spec"`
	Status     json.RawMessage   `json:"status"`
}

func (d *decoded) add(doc Document, file *File, from string) error {
	if isCRD, err := isCRD(doc); !isCRD {
		d.Skipped++
		return err
	}
	var read written
	if err := kjson.UnmarshalCaseSensitivePreserveInts(doc.JSON, &read); err != nil {
		return err
	}
	crd, err := New(&apiextv1.CustomResourceDefinition{ObjectMeta: read.Metadata, Spec: read.Spec}, doc.Origin)
	switch unknown := describeUnknown(doc); {
	case err != nil && unknown != "":
		return fmt.Errorf("%s; %w", unknown, err)
	case err != nil:
		return err
	case unknown != "" && file.Lenient:
		d.Warnings = append(d.Warnings, fmt.Sprintf("%s: ignoring %s", doc.Origin, unknown))
	case unknown != "":
		d.unknown = append(d.unknown, doc.Origin+": "+unknown)
	}
	if len(doc.repeats) > 0 {
		d.Warnings = append(d.Warnings, fmt.Sprintf("%s: %s; the last one counts", doc.Origin, prose.Few(doc.repeats)))
	}
	crd.From, crd.FromParent, crd.Placement = from, file.FromParent, file.Placement
	if crd.IsTemplated() && read.Metadata.Annotations["helm.sh/hook"] != "" {
		crd.Placement = InHook
	}
	if file.Chart != "" {
		crd = crd.WithAnnotation(v1alpha1.AnnotationChart, file.Chart)
	}
	d.CRDs = append(d.CRDs, crd)
	return nil
}

func describeUnknown(doc Document) string {
	var names []string
	for _, path := range slices.Sorted(slices.Values(unknownFields(doc.Content, reflect.TypeFor[written]()))) {
		names = append(names, fmt.Sprintf("unknown field %q", prose.Clip(path[1:], 1000)))
	}
	return prose.List(names, maxUnknown, len(names))
}

// isCRD fails for a document that was meant as one, or may have been.
func isCRD(doc Document) (bool, error) {
	switch {
	case doc.Kind == crdKind && doc.APIVersion == apiextv1.SchemeGroupVersion.String():
		return true, nil
	case doc.Kind == crdKind && doc.APIVersion == apiextv1.GroupName+"/v1beta1":
		return false, errors.New(
			"this is a v1beta1 CRD, which no API server has served since Kubernetes 1.22; convert it to apiextensions.k8s.io/v1",
		)
	case strings.EqualFold(doc.Kind, crdKind), strings.HasPrefix(strings.ToLower(doc.APIVersion), apiextv1.GroupName+"/"):
		return false, fmt.Errorf("apiVersion %q and kind %q: a CRD has %q and %q", doc.APIVersion, doc.Kind, apiextv1.SchemeGroupVersion, crdKind)
	case doc.Kind == "" && bytes.Contains(bytes.ToLower(doc.JSON), []byte(`"spec":`)):
		// A kustomization may have no kind, but what has a spec was meant as an object.
		return false, errors.New(`the object has no "kind"`)
	}
	return false, nil
}
