// Package source turns a policy's sources, or a command's arguments, into CRDs. Each kind of source
// has a file, and gives its files to Load, which parses them into a Snapshot.
package source

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path"

	"k8s.io/utils/ptr"

	"github.com/crd-manager/crd-manager/pkg/internal/helm"
	"github.com/crd-manager/crd-manager/pkg/internal/source/chart"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/source/fetch"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// Source is one place that holds CRD files.
type Source interface {
	// String names the source in messages. It holds no credential.
	String() string
	// Read adds the source's files.
	Read(ctx context.Context, files *manifest.Files) (Info, error)
}

// Info is what a source says of the files that it gave.
type Info struct {
	// Revision is the one that they belong to, if they say.
	Revision string
	// Digest is that of a download or an archive.
	Digest   string
	Warnings []string
}

// Entry is a source, with how it is loaded.
type Entry struct {
	Source
	// Key tells the entry from all others.
	Key string
	// IsRemote means that it is read once for its key.
	IsRemote bool
	// Lenient makes a field that no CRD has a warning, and not an error.
	Lenient bool
	// RecurseWith says how to have subfolders read.
	RecurseWith string
	// Exclude has the names and globs of CRDs to leave out.
	Exclude []string

	// releases takes the place of Source, and stands for many.
	releases *helmReleases
}

// ErrUnavailable marks a failure to find out, which says nothing about the source.
var ErrUnavailable = errors.New("the API server did not answer")

// Environment is where sources are found.
type Environment struct {
	// BundleDir is the folder that no source of a policy can leave.
	BundleDir string
	// Bundles are embedded beside the built-in ones, by name.
	Bundles map[string]fs.FS
	// ConfigMaps and Secrets are those of the manager's namespace.
	ConfigMaps corev1.ConfigMapInterface
	Secrets    corev1.SecretInterface
	Fetch      fetch.Options
	// Logins, if set, stands in for Secrets. A policy's author must not get to send one anywhere
	// with the rights of whoever runs a command.
	Logins *Logins
	// Cluster returns what charts are rendered for.
	Cluster func(context.Context) (chart.Cluster, error)
	// Helm returns the reader of release records.
	Helm func(context.Context) (*helm.Reader, error)
	// OnlyLatest spares reading a release's oldest record, where nothing will be written.
	OnlyLatest bool
	// OnChart, if set, is given each chart that is read.
	OnChart func(chart.Files)
}

// Entries returns the sources that a policy lists.
func (e *Environment) Entries(specs []v1alpha1.Source) (entries []Entry) {
	for _, spec := range specs {
		key, _ := json.Marshal(spec) // it was decoded from JSON
		entry := Entry{Key: string(key), Lenient: spec.Validate == v1alpha1.ValidateWarn, RecurseWith: `"recursive: true"`}
		entry.Exclude = ptr.Deref(spec.Exclude, nil)
		switch {
		case countKinds(spec) != 1:
			// The API server lets this through where managers of two releases have shared the policies' CRD.
			entry.Source = broken{"source", errors.New("set exactly one of embedded, directory, configMap, chart, remote and helmReleases")}
		case spec.HelmReleases != nil:
			entries = append(entries, e.policyReleases(*spec.HelmReleases, specs, entry)...)
			continue
		case spec.Embedded != "":
			entry.Source = embedded{name: spec.Embedded, bundles: e.Bundles}
		case spec.Directory != "":
			entry.Source = directory{env: e, name: path.Clean(spec.Directory), recursive: spec.Recursive}
		case spec.Chart != nil:
			entry.Source, entry.IsRemote = e.policyChart(*spec.Chart), IsRemoteChart(*spec.Chart)
		case spec.Remote != nil:
			entry.Source, entry.IsRemote = remote{env: e, RemoteSource: *spec.Remote}, true
		default:
			entry.Source = configMap{client: e.ConfigMaps, name: spec.ConfigMap}
		}
		entries = append(entries, entry)
	}
	return entries
}

func countKinds(spec v1alpha1.Source) (count int) {
	for _, isSet := range []bool{
		spec.Embedded != "", spec.Directory != "", spec.ConfigMap != "", spec.Chart != nil, spec.Remote != nil, spec.HelmReleases != nil,
	} {
		if isSet {
			count++
		}
	}
	return count
}

// LocalPath returns the path under --bundle-dir that a source reads, if any, and whether it reads the folders below.
func LocalPath(bundleDir string, spec v1alpha1.Source) (name string, recursive bool) {
	switch {
	case spec.Chart != nil && !IsRemoteChart(*spec.Chart):
		return spec.Chart.Ref, true
	case spec.Directory != "" && manifest.HasKustomization(os.DirFS(bundleDir), path.Clean(spec.Directory)):
		return ".", true // its bases and patches may lie anywhere
	}
	return spec.Directory, spec.Recursive
}

// broken is a source whose spec makes no sense.
type broken struct {
	name string
	err  error
}

func (b broken) String() string { return b.name }

func (b broken) Read(context.Context, *manifest.Files) (Info, error) { return Info{}, named(b, b.err) }

// IsOutOfReach reports whether a source failed because it is not on this machine, or not for this account.
func IsOutOfReach(failure error) bool {
	_, isDownload := errors.AsType[downloadError](failure)
	return isDownload || errors.Is(failure, fetch.ErrRefused) || errors.Is(failure, errNoBundleDir) || errors.Is(failure, fs.ErrNotExist) ||
		apierrors.IsForbidden(failure)
}
