// Package chart gets the CRDs out of Helm charts, with Helm's own code.
package chart

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"sigs.k8s.io/yaml"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
	"helm.sh/helm/v4/pkg/ignore"

	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// Files are those of a chart. Rendering changes a loaded chart, so each one starts from these.
type Files []*archive.BufferedFile

const maxSubchartDepth = 16

var errTooLarge = fmt.Errorf("the chart is past the limit of %d MiB unpacked", manifest.MaxBytes>>20)

// IsFolder reports whether dir holds a chart.
func IsFolder(fsys fs.FS, dir string) bool {
	_, err := fs.Stat(fsys, path.Join(dir, "Chart.yaml"))
	return err == nil
}

// FromArchive unpacks a .tgz.
func FromArchive(data []byte) (Files, error) {
	files, err := archive.LoadArchiveFiles(bytes.NewReader(data))
	switch {
	case err == nil:
		return files, nil
	case strings.Contains(err.Error(), "larger than the maximum"):
		return nil, errTooLarge
	}
	return nil, fmt.Errorf("this is no chart archive: %w", err)
}

// FromFolder is Helm's LoadDir on an fs.FS, so that a link cannot lead out of --bundle-dir.
func FromFolder(fsys fs.FS, dir string) (files Files, err error) {
	rules := ignore.Empty()
	if text, err := fs.ReadFile(fsys, path.Join(dir, ignore.HelmIgnore)); err == nil {
		if rules, err = ignore.Parse(bytes.NewReader(text)); err != nil {
			return nil, fmt.Errorf("%s: %w", ignore.HelmIgnore, err)
		}
	}
	rules.AddDefaults()
	room := int64(manifest.MaxBytes)
	err = manifest.Walk(fsys, dir, func(name string, info fs.FileInfo, err error) error {
		switch {
		case err != nil:
			return err
		case rules.Ignore(name, info):
			return fs.SkipDir
		case info.IsDir():
			return nil
		}
		if room -= info.Size(); room < 0 {
			return errTooLarge
		}
		data, err := fs.ReadFile(fsys, path.Join(dir, name))
		files = append(files, &archive.BufferedFile{Name: name, Data: bytes.TrimPrefix(data, []byte("\ufeff"))})
		return err
	})
	return files, err
}

// check holds a chart and all its subcharts to one limit. Helm gives each archive its own.
func (files Files) check(room *int, depth int) error {
	if depth > maxSubchartDepth {
		return errors.New("the chart's subcharts are nested too deep")
	}
	for _, file := range files {
		if *room -= len(file.Data); *room < 0 {
			return errTooLarge
		}
		var err error
		switch base := path.Base(file.Name); {
		case base == "Chart.yaml" || base == "values.yaml" || base == "Chart.lock" || strings.HasPrefix(base, "requirements."):
			err = manifest.CheckAliases(file.Data)
		case path.Ext(base) == ".tgz" && path.Base(path.Dir(file.Name)) == "charts":
			var inner Files
			if inner, err = FromArchive(file.Data); err == nil {
				err = inner.check(room, depth+1)
			}
		}
		if err != nil {
			return fmt.Errorf("%s: %w", file.Name, err)
		}
	}
	return nil
}

// Metadata returns the content of Chart.yaml. It is empty if that cannot be read, which rendering then reports.
func (files Files) Metadata() (metadata helmchart.Metadata) {
	for _, file := range files {
		if file.Name == "Chart.yaml" && manifest.CheckSize(file.Data) == nil {
			_ = yaml.Unmarshal(file.Data, &metadata)
		}
	}
	return metadata
}
