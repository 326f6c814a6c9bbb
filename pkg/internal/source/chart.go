package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/crd-manager/crd-manager/pkg/internal/kube"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/source/chart"
	"github.com/crd-manager/crd-manager/pkg/internal/source/fetch"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

var errFolderDigest = errors.New("a folder has no digest")

// helmChart is a chart in a registry, in a repository, at a URL, or under --bundle-dir.
type helmChart struct {
	env       *Environment
	ref, repo string
	access    access
	rendering rendering
}

// IsRemoteChart reports whether the chart has to be fetched.
func IsRemoteChart(spec v1alpha1.ChartSource) bool {
	return spec.Repo != "" || fetch.IsAddress(spec.Ref)
}

func (e *Environment) policyChart(spec v1alpha1.ChartSource) Source {
	options := chart.Options{Release: spec.Release, Namespace: spec.Namespace}
	if spec.Values != nil {
		var err error
		if options.Values, err = chart.ParseValues(spec.Values.Raw); err != nil {
			return broken{e.newChart(spec, options).String(), errors.New("values must be a mapping")}
		}
	}
	return e.newChart(spec, options)
}

func (e *Environment) newChart(spec v1alpha1.ChartSource, options chart.Options) helmChart {
	c := helmChart{env: e, ref: spec.Ref, repo: spec.Repo, access: access{secret: spec.Secret, plainHTTP: spec.PlainHTTP}}
	c.rendering = rendering{env: e, options: options, version: spec.Version, digest: spec.Digest}
	if fetch.IsOCI(c.repo) {
		c.ref, c.repo = strings.TrimSuffix(c.repo, "/")+"/"+c.ref, ""
	}
	c.rendering.of = c
	return c
}

func (c helmChart) String() string {
	name := strings.TrimSpace("chart " + fetch.Redact(c.ref) + " " + c.rendering.version)
	if c.repo != "" {
		name += " in " + fetch.Redact(c.repo)
	}
	return name
}

func (c helmChart) Read(ctx context.Context, files *manifest.Files) (info Info, err error) {
	if c.repo == "" && !fetch.IsAddress(c.ref) {
		err = c.env.inBundleDir(c, func(root fs.FS) error {
			info, err = c.rendering.local(ctx, root, path.Clean(c.ref), files)
			return err
		})
		return info, err
	}
	archive, err := c.pull(ctx)
	if err != nil {
		return Info{}, named(c, err)
	}
	return c.rendering.archive(ctx, archive, files)
}

func (c helmChart) pull(ctx context.Context) (archive chart.Archive, err error) {
	get := func(session *fetch.Session, address, digest string) error {
		data, err := session.GetProven(address, cmp.Or(c.rendering.digest, digest))
		archive = chart.NewArchive(data)
		return err
	}
	address, how := c.ref, c.access
	if c.repo != "" {
		err = c.env.download(ctx, c.repo, how, func(session *fetch.Session) (err error) {
			var digest string
			if address, digest, err = chart.Locate(session, c.ref, c.rendering.version); err != nil || fetch.IsOCI(address) {
				return err
			}
			return get(session, address, digest)
		})
		if how.secret = ""; err != nil || !fetch.IsOCI(address) { // an index may point to a registry, which the Secret is not for
			return archive, err
		}
	}
	err = c.env.download(ctx, address, how, func(session *fetch.Session) (err error) {
		if !fetch.IsOCI(address) {
			return get(session, session.Address.String(), "")
		}
		archive, err = chart.FromRegistry(session, c.rendering.version)
		return err
	})
	return archive, err
}

// rendering is how a source's chart is rendered, and what it must turn out to be.
type rendering struct {
	env             *Environment
	of              Source
	options         chart.Options
	version, digest string
}

// local renders a folder or an archive.
func (r rendering) local(ctx context.Context, fsys fs.FS, name string, files *manifest.Files) (Info, error) {
	switch info, err := fs.Stat(fsys, name); {
	case err != nil:
		return Info{}, named(r.of, err)
	case !info.IsDir():
		data, err := readArchive(fsys, name, info)
		if err != nil {
			return Info{}, named(r.of, err)
		}
		return r.archive(ctx, chart.NewArchive(data), files)
	case r.digest != "":
		return Info{}, named(r.of, errFolderDigest)
	}
	unpacked, err := chart.FromFolder(fsys, name)
	if err != nil {
		return Info{}, named(r.of, err)
	}
	return r.render(ctx, unpacked, files)
}

func readArchive(fsys fs.FS, name string, info fs.FileInfo) ([]byte, error) {
	if !info.Mode().IsRegular() || info.Size() > manifest.MaxBytes {
		return nil, fmt.Errorf("this is no chart archive of at most %d MiB", manifest.MaxBytes>>20)
	}
	return fs.ReadFile(fsys, name)
}

// ChartAt returns the files of a chart's folder or archive on this machine.
func ChartAt(name string) (chart.Files, error) {
	info, err := os.Stat(name)
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		return chart.FromFolder(os.DirFS(name), ".")
	}
	data, err := readArchive(os.DirFS(filepath.Dir(name)), filepath.Base(name), info)
	if err != nil {
		return nil, err
	}
	return chart.FromArchive(data)
}

func (r rendering) archive(ctx context.Context, archive chart.Archive, files *manifest.Files) (Info, error) {
	if err := checkDigest(r.digest, archive.Digests...); err != nil {
		return Info{}, named(r.of, err)
	}
	unpacked, err := chart.FromArchive(archive.Data)
	if err != nil {
		return Info{}, named(r.of, err)
	}
	info, err := r.render(ctx, unpacked, files)
	info.Digest = archive.Digests[0]
	return info, err
}

func (r rendering) render(ctx context.Context, unpacked chart.Files, files *manifest.Files) (info Info, err error) {
	if r.options.Cluster, err = r.env.Cluster(ctx); err != nil {
		return Info{}, fmt.Errorf("%s: %w: %w", r.of, ErrUnavailable, err)
	}
	if r.env.OnChart != nil {
		r.env.OnChart(unpacked)
	}
	r.options.HidesOwnAPIs = true
	rendered, err := unpacked.Render(ctx, r.options)
	switch {
	case err != nil:
		return Info{}, named(r.of, err)
	case r.version != "" && !chart.SameVersion(r.version, rendered.Version):
		return Info{}, fmt.Errorf("%s: the chart says that its version is %s", r.of, rendered.Version)
	}
	for _, file := range rendered.Files {
		if err := files.Count(len(file.Data)); err != nil {
			return Info{}, named(r.of, err)
		}
		files.List = append(files.List, file)
	}
	return Info{Warnings: rendered.Warnings}, nil
}

// addAny adds a file or an archive, and renders it if it turns out to be a chart.
func (r rendering) addAny(ctx context.Context, name string, data []byte, files *manifest.Files) (Info, error) {
	err := files.Add(name, bytes.NewReader(data))
	if errors.Is(err, manifest.ErrChart) {
		return r.archive(ctx, chart.NewArchive(data), files)
	}
	return Info{}, err
}

// ClusterOf returns what charts can learn of a cluster.
func ClusterOf(ctx context.Context, clients *kube.Clients) (cluster chart.Cluster, err error) {
	if cluster.KubeVersion, err = clients.Contact(ctx); err == nil {
		cluster.APIVersions, err = clients.APIVersions(ctx)
	}
	return cluster, err
}
