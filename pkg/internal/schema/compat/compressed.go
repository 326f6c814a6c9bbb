package compat

import (
	"bytes"
	"compress/flate"
	"errors"
	"io"
	"sync"
	"weak"
)

// Compressed holds a spec in its wire form, compressed, while nobody uses it.
type Compressed struct {
	compressed []byte
	wireSize   int

	mutex    sync.Mutex
	unpacked weak.Pointer[Spec]
}

// compressors are reused, since each has a megabyte of tables.
var compressors = sync.Pool{New: func() any {
	writer, _ := flate.NewWriter(nil, flate.BestSpeed) // fails only for an unknown level
	return writer
}}

// Compress takes a copy of a spec.
func Compress(spec *Spec) (*Compressed, error) {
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
	return &Compressed{compressed: bytes.Clone(compressed.Bytes()), wireSize: len(wire)}, err
}

// Size is that of the spec on the wire, in bytes.
func (c *Compressed) Size() int { return c.wireSize }

// Equal reports whether two hold the same spec.
func (c *Compressed) Equal(other *Compressed) bool {
	return bytes.Equal(c.compressed, other.compressed)
}

// Spec returns the spec, which callers share and must not change.
func (c *Compressed) Spec() *Spec {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	spec := c.unpacked.Value()
	if spec == nil {
		// Neither can fail on what Compress wrote.
		wire := make([]byte, c.wireSize)
		_, _ = io.ReadFull(flate.NewReader(bytes.NewReader(c.compressed)), wire)
		spec = &Spec{}
		_ = spec.Unmarshal(wire)
		c.unpacked = weak.Make(spec)
	}
	return spec
}
