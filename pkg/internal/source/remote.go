package source

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"helm.sh/helm/v4/pkg/registry"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/source/chart"
	"github.com/crd-manager/crd-manager/pkg/internal/source/fetch"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// remote is a file or an archive on a web server, or an artifact in a registry.
type remote struct {
	v1alpha1.RemoteSource
	env *Environment
	// options are for what turns out to be a chart.
	options chart.Options
}

type download struct {
	name string
	data []byte
}

// downloadError is a failure that may pass, unlike one in what was downloaded.
type downloadError struct{ error }

func (d downloadError) Unwrap() error { return d.error }

func (r remote) String() string { return fetch.Redact(r.URL) }

func (r remote) Read(ctx context.Context, files *manifest.Files) (Info, error) {
	var info Info
	var downloads []download
	err := r.env.download(ctx, r.URL, access{secret: r.Secret, plainHTTP: r.PlainHTTP}, func(session *fetch.Session) (err error) {
		if fetch.IsOCI(r.URL) {
			downloads, info.Digest, err = r.layers(session)
			return err
		}
		data, err := session.GetProven(session.Address.String(), r.Digest)
		downloads, info.Digest = []download{{r.String(), data}}, chart.NewArchive(data).Digests[0]
		return err
	})
	if err == nil {
		err = checkDigest(r.Digest, info.Digest)
	}
	if err != nil {
		return Info{}, named(r, err)
	}
	for _, file := range downloads {
		added, err := rendering{env: r.env, of: r, options: r.options}.addAny(ctx, file.name, file.data, files)
		if err != nil && (len(downloads) == 1 || !errors.Is(err, manifest.ErrNoCRD)) { // another layer may have the CRDs
			return Info{}, err
		}
		info.Warnings = append(info.Warnings, added.Warnings...)
	}
	return info, nil
}

// layers fetches those that are manifests or archives, by their names or else by their types.
func (r remote) layers(session *fetch.Session) (downloads []download, digest string, err error) {
	artifact, err := session.Artifact()
	if err != nil {
		return nil, "", err
	}
	if err := checkDigest(r.Digest, artifact.Digest); err != nil {
		return nil, "", err
	}
	for i, layer := range artifact.Layers {
		title := layer.Annotations[ocispec.AnnotationTitle]
		isArchive := strings.HasSuffix(layer.MediaType, "gzip") || slices.Contains([]string{".tgz", ".tar"}, path.Ext(title))
		if layer.MediaType == registry.ProvLayerMediaType || title != "" && !isArchive && !manifest.IsManifestName(path.Base(title)) {
			continue
		}
		data, err := artifact.Layer(layer)
		if err != nil {
			return nil, "", err
		}
		if title == "" {
			title = fmt.Sprint("layer ", i+1)
		}
		downloads = append(downloads, download{r.String() + "/" + title, data})
	}
	return downloads, artifact.Digest, nil
}

func checkDigest(pinned string, actual ...string) error {
	if pinned == "" || slices.Contains(actual, pinned) {
		return nil
	}
	return fetch.DigestError(actual[0], pinned)
}
