package manifest

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
)

func isTar(data []byte) bool {
	const magicAt = 257
	return len(data) > magicAt && bytes.HasPrefix(data[magicAt:], []byte("ustar")) && bytes.IndexByte(data[:magicAt], 0) >= 0
}

func (f *Files) addArchive(name string, data []byte) error {
	entries, err := entriesOf(data)
	if err == nil && isChart(entries) {
		err = ErrChart
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	maps.DeleteFunc(entries, func(entry string, _ []byte) bool { return strings.Contains("/"+entry, "/.") })
	return f.addEntries(name, entries, func(entry string, data []byte) error {
		if !IsManifestName(path.Base(entry)) {
			return nil
		}
		text, err := f.unpack(bytes.NewReader(data))
		if err == nil && !isTar(text) { // an archive in an archive is something else
			err = f.addText(entry, text)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", entry, err)
		}
		return nil
	})
}

// entriesOf returns the regular files by their paths. They share the archive's memory.
func entriesOf(archive []byte) (map[string][]byte, error) {
	entries, rest := map[string][]byte{}, bytes.NewReader(archive)
	for reader := tar.NewReader(rest); ; {
		header, err := reader.Next()
		switch {
		case errors.Is(err, io.EOF):
			return entries, nil
		case err != nil:
			return nil, err
		case header.Typeflag != tar.TypeReg:
		case header.Size > int64(rest.Len()):
			return nil, io.ErrUnexpectedEOF
		default:
			entries[path.Clean(header.Name)] = archive[len(archive)-rest.Len():][:header.Size]
		}
	}
}

// isChart is true if a chart is all that the archive holds.
func isChart(entries map[string][]byte) bool {
	names := slices.Sorted(maps.Keys(entries))
	if len(names) == 0 {
		return false
	}
	top, _, _ := strings.Cut(names[0], "/")
	_, isAtTop := entries[chartFile]
	_, isInFolder := entries[top+"/"+chartFile]
	return isAtTop || isInFolder && strings.HasPrefix(names[len(names)-1], top+"/")
}

// AddKeys reads every key of a ConfigMap.
func (f *Files) AddKeys(shownAs string, keys map[string][]byte) error {
	return f.addEntries(shownAs, keys, func(name string, data []byte) error { return f.Add(name, bytes.NewReader(data)) })
}

// addEntries treats a tree in memory as AddTree treats one on a disk, and gives its plain files to add.
func (f *Files) addEntries(shownAs string, entries map[string][]byte, add func(name string, data []byte) error) error {
	names := slices.Sorted(maps.Keys(entries))
	withCRD := map[string]bool{".": true}
	for _, name := range names {
		if bytes.Contains(entries[name], []byte(crdKind)) {
			for dir := path.Dir(name); !withCRD[dir] && dir != "/"; dir = path.Dir(dir) {
				withCRD[dir] = true
			}
		}
	}
	taken := map[string]bool{}
	isTaken := func(name string) bool {
		for name != "." && name != "/" && !taken[name] {
			name = path.Dir(name)
		}
		return taken[name]
	}
	// From the top down, since a folder that is built or left out takes all below it along.
	for _, name := range slices.SortedStableFunc(slices.Values(names),
		func(a, b string) int { return strings.Count(a, "/") - strings.Count(b, "/") }) {
		switch dir, base := path.Dir(name), path.Base(name); {
		case isTaken(dir):
		case base == chartFile && dir != ".":
			taken[dir] = true
			if withCRD[dir] {
				f.Charts = append(f.Charts, path.Join(shownAs, dir))
			}
		case slices.Contains(KustomizationNames, base) && withCRD[dir]:
			isBuilt, err := f.build(Kustomization{Files: entries, Dir: dir}, shownAs+strings.TrimSuffix("/"+dir, "/."))
			if taken[dir] = isBuilt; err != nil {
				return err
			}
		}
	}
	for _, name := range names {
		if isTaken(path.Dir(name)) {
			continue
		}
		if err := add(shownAs+"/"+name, entries[name]); err != nil {
			return err
		}
	}
	return nil
}
