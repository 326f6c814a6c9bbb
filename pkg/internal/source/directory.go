package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/crd-manager/crd-manager/pkg/internal/source/kustomize"

	"github.com/crd-manager/crd-manager/pkg/internal/source/chart"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

var errNoBundleDir = errors.New("--bundle-dir is not set")

// directory is a folder under --bundle-dir.
type directory struct {
	env       *Environment
	name      string
	recursive bool
}

func (d directory) String() string { return "directory " + d.name }

func (d directory) Read(ctx context.Context, files *manifest.Files) (info Info, err error) {
	err = d.env.inBundleDir(d, func(root fs.FS) error {
		switch {
		case chart.IsFolder(root, d.name):
			info, err = rendering{env: d.env, of: d}.local(ctx, root, d.name, files)
			return err
		case d.recursive:
			return files.AddTree(root, d.name, d.String())
		}
		return files.AddFolder(root, d.name, d.String())
	})
	return info, err
}

func (e *Environment) inBundleDir(source Source, read func(root fs.FS) error) error {
	if e.BundleDir == "" {
		return named(source, errNoBundleDir)
	}
	// An os.Root refuses every path and link that leads out of it.
	root, err := os.OpenRoot(e.BundleDir)
	if err != nil {
		return fmt.Errorf("%s: --bundle-dir: %w", source, err)
	}
	defer root.Close()
	return read(kustomize.Disk{FS: root.FS(), Path: e.BundleDir, IsConfined: true})
}

func named(source Source, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", source, err)
}
