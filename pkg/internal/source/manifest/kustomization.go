package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
)

const chartFile = "Chart.yaml"

// KustomizationNames are those that kustomize looks for.
var KustomizationNames = []string{"kustomization.yaml", "kustomization.yml", "Kustomization"}

// ErrReadAsFiles is what Files.Kustomize returns for a folder that it does not build.
var ErrReadAsFiles = errors.New("the folder's files are read as they are")

// Kustomization is a folder that has one, in a file system or else among files in memory.
type Kustomization struct {
	FS    fs.FS
	Files map[string][]byte
	Dir   string
}

// HasKustomization reports whether a folder has one.
func HasKustomization(fsys fs.FS, dir string) bool {
	return slices.ContainsFunc(KustomizationNames, func(name string) bool { return exists(fsys, path.Join(dir, name)) })
}

func exists(fsys fs.FS, name string) bool {
	_, err := fs.Stat(fsys, name)
	return err == nil
}

func (f *Files) build(folder Kustomization, shownAs string) (isBuilt bool, err error) {
	if f.Kustomize == nil {
		return false, nil
	}
	text, err := f.Kustomize(folder)
	if errors.Is(err, ErrReadAsFiles) {
		return false, nil
	}
	if err == nil {
		err = f.addText(shownAs+", as kustomize builds it", text)
	}
	if err != nil {
		return true, fmt.Errorf("%s: %w", shownAs, err)
	}
	if folder.FS != nil {
		f.noteUnlisted(folder, shownAs)
	}
	return true, nil
}

// noteUnlisted only informs, so it passes over what it cannot read.
func (f *Files) noteUnlisted(folder Kustomization, shownAs string) {
	read := func(name string) (text []byte) {
		name = path.Join(folder.Dir, name)
		if info, err := fs.Stat(folder.FS, name); err == nil && info.Mode().IsRegular() && info.Size() <= MaxBytes {
			text, _ = fs.ReadFile(folder.FS, name)
		}
		return text
	}
	var listing []byte
	for _, name := range KustomizationNames {
		listing = append(listing, read(name)...)
	}
	entries, _ := fs.ReadDir(folder.FS, folder.Dir)
	for _, entry := range entries {
		name := entry.Name()
		isYAML := path.Ext(name) == ".yaml" || path.Ext(name) == ".yml"
		if isYAML && !slices.Contains(KustomizationNames, name) &&
			!bytes.Contains(listing, []byte(name)) && bytes.Contains(read(name), []byte("openAPIV3Schema")) {
			f.Unlisted = append(f.Unlisted, path.Join(shownAs, name))
		}
	}
}
