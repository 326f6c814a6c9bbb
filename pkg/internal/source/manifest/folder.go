package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
)

// AddFolder reads the manifests that lie directly in dir. Messages call the folder shownAs.
func (f *Files) AddFolder(fsys fs.FS, dir, shownAs string) error {
	return f.addFolder(fsys, dir, shownAs, func(name string) error {
		if holdsCRD(fsys, path.Join(dir, name)) {
			f.Unread = append(f.Unread, path.Join(shownAs, name))
		}
		return fs.SkipDir
	})
}

// AddTree reads the manifests in dir, and in all the folders below it that are not hidden. It leaves out
// a chart, and builds a folder that has both a kustomization and a CRD.
func (f *Files) AddTree(fsys fs.FS, dir, shownAs string) error {
	return f.addFolder(fsys, dir, shownAs, func(name string) error {
		below := path.Join(dir, name)
		switch {
		case exists(fsys, path.Join(below, chartFile)) && !f.skipsCompressed:
			if holdsCRD(fsys, below) {
				f.Charts = append(f.Charts, path.Join(shownAs, name))
			}
			return fs.SkipDir
		case f.Kustomize != nil && HasKustomization(fsys, below) && holdsCRD(fsys, below):
			if isBuilt, err := f.build(Kustomization{FS: fsys, Dir: below}, path.Join(shownAs, name)); isBuilt {
				return cmp.Or(err, fs.SkipDir)
			}
		}
		return nil
	})
}

func (f *Files) addFolder(fsys fs.FS, dir, shownAs string, enter func(name string) error) error {
	if HasKustomization(fsys, dir) {
		if isBuilt, err := f.build(Kustomization{FS: fsys, Dir: dir}, shownAs); isBuilt {
			return err
		}
	}
	err := Walk(fsys, dir, func(name string, info fs.FileInfo, err error) error {
		base := path.Base(name)
		switch {
		case err != nil && IsManifestName(base):
			return err
		case err != nil || strings.HasPrefix(base, "."):
			return fs.SkipDir
		case info.IsDir():
			return enter(name)
		case !IsManifestName(base) || f.skipsCompressed && path.Ext(base) == ".gz":
			return nil
		}
		file, err := fsys.Open(path.Join(dir, name))
		if err != nil {
			return err
		}
		defer file.Close()
		return f.Add(path.Join(shownAs, name), file)
	})
	if _, isAboutPath := errors.AsType[*fs.PathError](err); isAboutPath {
		return fmt.Errorf("%s: %w", shownAs, err)
	}
	return err
}

// holdsCRD goes by the text alone, and stops at the first file that names the kind.
func holdsCRD(fsys fs.FS, dir string) bool {
	found := errors.New("found")
	return errors.Is(Walk(fsys, dir, func(name string, info fs.FileInfo, err error) error {
		if err != nil || strings.HasPrefix(path.Base(name), ".") {
			return fs.SkipDir
		}
		if info.IsDir() || !IsManifestName(path.Base(name)) {
			return nil
		}
		file, err := fsys.Open(path.Join(dir, name))
		if err != nil {
			return nil
		}
		defer file.Close()
		files := Files{Keep: func(data []byte) bool { return bytes.Contains(data, []byte(crdKind)) }}
		if _ = files.Add(name, file); len(files.List) > 0 {
			return found
		}
		return nil
	}), found)
}

// Walk visits the folders and regular files below dir, by their paths from it. Unlike fs.WalkDir it
// follows links, of which a mounted ConfigMap is made. fs.SkipDir skips the entry that was visited.
func Walk(fsys fs.FS, dir string, visit func(name string, info fs.FileInfo, err error) error) error {
	var walk func(folder string, above []fs.FileInfo) error
	walk = func(folder string, above []fs.FileInfo) error {
		entries, err := fs.ReadDir(fsys, path.Join(dir, folder))
		for i := 0; err == nil && i < len(entries); i++ {
			name := path.Join(folder, entries[i].Name())
			info, statErr := fs.Stat(fsys, path.Join(dir, name))
			if statErr == nil &&
				(!info.IsDir() && !info.Mode().IsRegular() || slices.ContainsFunc(above, func(a fs.FileInfo) bool { return os.SameFile(a, info) })) {
				continue // a pipe, or a link to a folder above
			}
			if err = visit(name, info, statErr); errors.Is(err, fs.SkipDir) {
				err = nil
			} else if err == nil && statErr == nil && info.IsDir() {
				err = walk(name, append(slices.Clip(above), info))
			}
		}
		return err
	}
	top, err := fs.Stat(fsys, dir)
	if err != nil {
		return err
	}
	return walk(".", []fs.FileInfo{top})
}

// ReadPaths reads files, folders, and standard input for "-".
func ReadPaths(paths []string, stdin io.Reader) ([]File, error) {
	var files Files
	for _, path := range paths {
		if err := files.AddPath(path, stdin, false); err != nil {
			return nil, err
		}
	}
	return files.List, nil
}

// AddObjects is AddPath for a repository, whose archives and compressed files are something else.
func (f *Files) AddObjects(path string, stdin io.Reader) error {
	f.skipsCompressed = true
	return f.AddPath(path, stdin, true)
}

// AddPath reads a file, a folder, or standard input for "-".
func (f *Files) AddPath(path string, stdin io.Reader, recursive bool) error {
	if path == "-" {
		return f.Add("standard input", stdin)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	switch info, err := file.Stat(); {
	case err != nil:
		return err
	case !info.IsDir():
		return f.Add(path, file)
	case recursive:
		return f.AddTree(os.DirFS(path), ".", path)
	}
	return f.AddFolder(os.DirFS(path), ".", path)
}
