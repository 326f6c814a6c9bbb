package manifest

import (
	"bytes"
	"compress/flate"
	"errors"
	"io"
	"sync"
	"weak"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// packedSpec holds a spec in its wire form, compressed, while nobody uses it.
type packedSpec struct {
	compressed []byte
	wireSize   int

	mutex    sync.Mutex
	unpacked weak.Pointer[compat.Spec]
}

// compressors are reused, since each has a megabyte of tables.
var compressors = sync.Pool{New: func() any {
	writer, _ := flate.NewWriter(nil, flate.BestSpeed) // fails only for an unknown level
	return writer
}}

func pack(spec *compat.Spec) (*packedSpec, error) {
	wire, err := spec.Marshal()
	if err != nil {
		return nil, err
	}
	var compressed bytes.Buffer
	writer := compressors.Get().(*flate.Writer)
	defer compressors.Put(writer)
	writer.Reset(&compressed)
	_, err = writer.Write(wire)
	err = errors.Join(err, writer.Close())
	return &packedSpec{compressed: bytes.Clone(compressed.Bytes()), wireSize: len(wire)}, err
}

func (p *packedSpec) get() *compat.Spec {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	spec := p.unpacked.Value()
	if spec == nil {
		// Neither can fail on what pack wrote.
		wire := make([]byte, p.wireSize)
		_, _ = io.ReadFull(flate.NewReader(bytes.NewReader(p.compressed)), wire)
		spec = &compat.Spec{}
		_ = spec.Unmarshal(wire)
		p.unpacked = weak.Make(spec)
	}
	return spec
}
