package helm

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"k8s.io/client-go/tools/cache"

	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// CRDsIn parses the files of a release's crds folders, of which there may be none.
func CRDsIn(release string, files []manifest.File, isLenient bool) ([]*manifest.CRD, error) {
	var all manifest.Files
	for _, file := range files {
		first := len(all.List)
		if err := all.Add(file.Name, bytes.NewReader(file.Data)); err != nil {
			return nil, err
		}
		for i := first; i < len(all.List); i++ {
			all.List[i].Chart, all.List[i].Placement, all.List[i].Lenient = file.Chart, file.Placement, isLenient
		}
	}
	set, err := manifest.Consume(release, all.List)
	switch {
	case errors.Is(err, manifest.ErrNoCRD):
		return nil, nil
	case err != nil:
		return nil, err
	}
	return set.CRDs, nil
}

// FirstCRDs returns those in the crds folder of a release's oldest revision. They only help to tell the
// direction, so what cannot be read is left out.
func (r *Reader) FirstCRDs(ctx context.Context, release Release) []*manifest.CRD {
	oldest, err := r.Read(ctx, release.Oldest)
	if err != nil {
		return nil
	}
	crds, _ := CRDsIn(release.Title(), oldest.Files, true)
	return crds
}

// MarkAsOf names the release in CRDs that have just been parsed, with what FirstCRDs has of each.
func MarkAsOf(release cache.ObjectName, crds, first []*manifest.CRD) {
	for _, crd := range crds {
		crd.Release.Name = release.String()
		if i := slices.IndexFunc(first, func(old *manifest.CRD) bool { return old.Name == crd.Name && old.Digest() != crd.Digest() }); i >= 0 {
			crd.Release.First = first[i]
		}
	}
}
