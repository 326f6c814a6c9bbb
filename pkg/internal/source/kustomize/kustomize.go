// Package kustomize builds a folder as "kubectl kustomize" does, with that library. It runs no plugin and no program.
package kustomize

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/source/child"
	"github.com/crd-manager/crd-manager/pkg/internal/source/fetch"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

const (
	maxError = 600
	// memoryRoot is deep, so that a path which climbs out of the files does not come to rest on one of them.
	memoryRoot = "/a/source/in/memory"
)

var errNoFetch = errors.New("nothing is fetched for this kustomization; put the file beside it, or make it a source of its own")

// Disk is a folder on this machine.
type Disk struct {
	fs.FS
	Path string
	// IsConfined means that a build reads nothing outside of it, and fetches nothing.
	IsConfined bool
}

// Stat opens nothing, which would block on a pipe.
func (d Disk) Stat(name string) (fs.FileInfo, error) { return fs.Stat(d.FS, name) }

// request has either a folder on the disk, or files.
type request struct {
	Root       string
	IsConfined bool
	Files      map[string][]byte
	Dir        string
}

var task = child.Task[request, []byte]{Name: "kustomize", Do: buildInChild}

func init() { task.Serve() }

// Build returns those of the built objects that may be CRDs. Any file system but a Disk is all that the build sees.
func Build(ctx context.Context, folder manifest.Kustomization) (text []byte, err error) {
	r := request{Files: folder.Files, Dir: folder.Dir, IsConfined: true}
	if disk, isDisk := folder.FS.(Disk); isDisk {
		r.IsConfined = disk.IsConfined
		r.Root, err = filepath.Abs(disk.Path)
	} else if folder.FS != nil {
		r.Files, err = filesOf(folder.FS)
	}
	if err == nil {
		text, err = task.Run(ctx, r)
	}
	switch {
	case child.IsLimit(err):
		return nil, fmt.Errorf("kustomize was stopped: %w", err)
	case err != nil && strings.Contains(err.Error(), "no 'git' program"):
		return nil, errors.New(`the kustomization names a git repository, which takes a program to fetch; use the output of "kubectl kustomize"`)
	case err != nil:
		return nil, errors.New("kustomize: " + prose.Clip(fetch.Redact(strings.Join(strings.Fields(err.Error()), " ")), maxError))
	}
	return text, nil
}

func filesOf(fsys fs.FS) (map[string][]byte, error) {
	files := map[string][]byte{}
	return files, manifest.Walk(fsys, ".", func(name string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			files[name], err = fs.ReadFile(fsys, name)
		}
		return err
	})
}

func buildInChild(r request) ([]byte, error) {
	files, root, err := r.open()
	if err != nil {
		return nil, err
	}
	if r.IsConfined {
		http.DefaultTransport = noNetwork{} // the library takes no client, and this process does nothing else
	}
	built, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(files, filepath.Join(root, r.Dir))
	if err != nil {
		return nil, err
	}
	var text []byte
	for _, resource := range built.Resources() {
		// The others may be Secrets, and are only counted.
		document := fmt.Appendf(nil, "kind: %q\n", resource.GetKind())
		if strings.EqualFold(resource.GetKind(), "CustomResourceDefinition") {
			if document, err = resource.MarshalJSON(); err != nil {
				return nil, err
			}
		}
		text = append(append(text, "\n---\n"...), document...)
	}
	return text, nil
}

func (r request) open() (files filesys.FileSystem, root string, err error) {
	switch {
	case !r.IsConfined:
		return filesys.MakeFsOnDisk(), r.Root, nil
	case r.Root != "":
		folder, err := os.OpenRoot(r.Root)
		return confined{FileSystem: filesys.MakeFsInMemory(), root: folder, path: r.Root}, r.Root, err
	}
	files = filesys.MakeFsInMemory()
	for name, data := range r.Files {
		// It refuses some names, such as those with spaces. The build says so if it needs that file.
		_ = files.WriteFile(path.Join(memoryRoot, name), data)
	}
	return files, memoryRoot, nil
}

type noNetwork struct{}

func (noNetwork) RoundTrip(*http.Request) (*http.Response, error) { return nil, errNoFetch }

// confined reads through an os.Root, which refuses every path and link that leads out of it. All else goes to an empty file system.
type confined struct {
	filesys.FileSystem
	root *os.Root
	path string
}

func (c confined) stat(name string) (relative string, info fs.FileInfo, err error) {
	if relative, err = filepath.Rel(c.path, name); err != nil || !filepath.IsLocal(relative) {
		return "", nil, fmt.Errorf("%s lies outside --bundle-dir", name)
	}
	info, err = c.root.Stat(relative)
	return relative, info, err
}

func (c confined) CleanedAbs(name string) (dir filesys.ConfirmedDir, file string, err error) {
	switch _, info, err := c.stat(name); {
	case err != nil:
		return "", "", err
	case info.IsDir():
		return filesys.ConfirmedDir(filepath.Clean(name)), "", nil
	}
	return filesys.ConfirmedDir(filepath.Dir(name)), filepath.Base(name), nil
}

func (c confined) ReadFile(name string) ([]byte, error) {
	relative, info, err := c.stat(name)
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is no file", name)
	}
	if err != nil {
		return nil, err
	}
	return c.root.ReadFile(relative)
}
