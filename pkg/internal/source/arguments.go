package source

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/crd-manager/crd-manager/pkg/internal/source/fetch"
	"github.com/crd-manager/crd-manager/pkg/internal/source/kustomize"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/source/chart"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// Argument is a source on the command line.
type Argument struct {
	// Name is a path, "-", an address, or with Repo a chart's name.
	Name string
	// IsChart means that it must be one. Otherwise its content tells.
	IsChart bool
	// IsKustomization means that it must be a folder with one.
	IsKustomization bool
	// Alias is the name of Repo, if it was given by one.
	Repo, Alias, Version, Digest string
	Chart                        chart.Options
	Recursive, Lenient           bool
	Stdin                        io.Reader
}

// Argument returns the source that an argument names.
func (e *Environment) Argument(a Argument) Entry {
	spec := v1alpha1.ChartSource{Ref: a.Name, Repo: a.Repo, Version: a.Version, Digest: a.Digest}
	entry := Entry{Key: a.Name, IsRemote: IsRemoteChart(spec), Lenient: a.Lenient, RecurseWith: "-R"}
	switch {
	case a.IsKustomization && !manifest.HasKustomization(os.DirFS(a.Name), "."):
		entry.Source = broken{fetch.Redact(a.Name), errors.New("this is no folder with a kustomization.yaml")}
	case entry.IsRemote && (a.IsChart || a.Repo+a.Version != ""):
		remote := e.newChart(spec, a.Chart)
		remote.access.alias = a.Alias
		entry.Source = remote
	case strings.Contains(a.Name, "://"): // with a mistyped scheme too, whose password a path's error would show
		entry.Source = remote{env: e, RemoteSource: v1alpha1.RemoteSource{URL: a.Name, Digest: a.Digest}, options: a.Chart}
	default:
		entry.Source = localPath{a, e}
	}
	return entry
}

// localPath is a file, a folder or a chart on this machine, or standard input.
type localPath struct {
	Argument
	env *Environment
}

func (l localPath) String() string {
	if l.Name == "-" {
		return "standard input"
	}
	return l.Name
}

func (l localPath) Read(ctx context.Context, files *manifest.Files) (Info, error) {
	r := rendering{env: l.env, of: l, options: l.Chart, version: l.Version, digest: l.Digest}
	content := l.Stdin
	if l.Name != "-" {
		file, err := os.Open(l.Name)
		if err != nil {
			return Info{}, err
		}
		defer file.Close()
		if info, err := file.Stat(); err == nil && info.IsDir() {
			switch folder := (kustomize.Disk{FS: os.DirFS(l.Name), Path: l.Name}); {
			case l.IsChart || !l.IsKustomization && chart.IsFolder(folder, "."):
				return r.local(ctx, folder, ".", files)
			case l.Digest != "":
				return Info{}, named(l, errFolderDigest)
			case l.Recursive:
				return Info{}, files.AddTree(folder, ".", filepath.Clean(l.Name))
			default:
				return Info{}, files.AddFolder(folder, ".", filepath.Clean(l.Name))
			}
		}
		content = file
	}
	data, err := files.ReadWithinLimit(content)
	if err == nil && l.Digest != "" {
		err = checkDigest(l.Digest, chart.NewArchive(data).Digests...)
	}
	switch {
	case err != nil:
		return Info{}, named(l, err)
	case l.IsChart:
		return r.archive(ctx, chart.NewArchive(data), files)
	}
	return r.addAny(ctx, l.String(), data, files)
}

// Together makes one source of a command's arguments, whose CRDs are one release.
func Together(entries []Entry) Entry {
	all := entries[0]
	all.Source = together(entries)
	return all
}

type together []Entry

func (t together) String() string { return prose.List(t, len(t), len(t)) }

func (t together) Read(ctx context.Context, files *manifest.Files) (all Info, err error) {
	for _, entry := range t {
		info, err := entry.Read(ctx, files)
		if all.Warnings = append(all.Warnings, info.Warnings...); err != nil {
			return all, err
		}
	}
	return all, nil
}
