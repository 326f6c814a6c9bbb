package source

import (
	"context"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"helm.sh/helm/v4/pkg/registry"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
	err := r.env.download(ctx, r.URL, r.Secret, func(session *fetch.Session) (err error) {
		if fetch.IsOCI(r.URL) {
			downloads, info.Digest, err = r.layers(session)
			return err
		}
		data, err := session.Get(session.Address.String())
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
		if err != nil {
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
	return downloadError{fmt.Errorf("its digest is %s, and not %s", actual[0], pinned)}
}

// download runs work in a session for an address, with the credentials of a Secret or else the person's own.
func (e *Environment) download(ctx context.Context, address, secret string, work func(*fetch.Session) error) error {
	parsed, err := e.Fetch.Parse(address)
	if err != nil {
		return err
	}
	credentials, err := e.credentials(ctx, parsed, secret)
	if err != nil {
		return downloadError{err}
	}
	session, err := e.Fetch.Open(ctx, parsed, credentials)
	if err == nil {
		err = session.Close(work(session))
	}
	if err != nil {
		return downloadError{err}
	}
	return nil
}

func (e *Environment) credentials(ctx context.Context, address *url.URL, name string) (found fetch.Credentials, err error) {
	if e.Logins != nil {
		return e.Logins(ctx, address)
	}
	if name == "" {
		return found, nil
	}
	ctx, cancel := context.WithTimeout(ctx, getTimeout)
	defer cancel()
	secret, err := e.Secrets.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsForbidden(err) {
		return found, fmt.Errorf("the manager may not read the Secret %s; add it to the chart's sourceSecrets", name)
	}
	if err == nil {
		found, err = fetch.FromSecret(ctx, secret, address)
	}
	if err != nil {
		return found, fmt.Errorf("the Secret %s: %w", name, err)
	}
	return found, nil
}
