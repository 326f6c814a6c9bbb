package testimage

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// WriteProgram builds a main package of pkg/e2e, and writes an archive of images that hold only that
// program. Each image has a name, and the arguments that it always gives the program.
func WriteProgram(archive, pkg string, images map[string][]string) error {
	program := archive + ".program"
	// With the Dockerfile's settings, the two builds share their compiled packages.
	_, err := run("env", "CGO_ENABLED=0", "go", "-C", "pkg/e2e", "build", "-trimpath", "-ldflags=-s -w", "-o", program, pkg)
	if err != nil {
		return err
	}
	layer, err := layerOf(program, filepath.Base(pkg))
	if err != nil {
		return err
	}
	tagged := map[name.Tag]v1.Image{}
	for reference, args := range images {
		tag, err := name.NewTag(reference)
		if err != nil {
			return err
		}
		config := v1.Config{User: "65532:65532", Entrypoint: append([]string{"/" + filepath.Base(pkg)}, args...)}
		file := &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"}, Config: config}
		base, err := mutate.ConfigFile(empty.Image, file)
		if err != nil {
			return err
		}
		tagged[tag], err = mutate.AppendLayers(base, layer)
		if err != nil {
			return err
		}
	}
	return tarball.MultiWriteToFile(archive, tagged)
}

func layerOf(program, path string) (v1.Layer, error) {
	content, err := os.ReadFile(program)
	if err != nil {
		return nil, err
	}
	var packed bytes.Buffer
	writer := tar.NewWriter(&packed)
	headerErr := writer.WriteHeader(&tar.Header{Name: path, Mode: 0o755, Size: int64(len(content))})
	_, err = writer.Write(content)
	err = errors.Join(headerErr, err, writer.Close())
	if err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(packed.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithCompressionLevel(gzip.NoCompression))
}
