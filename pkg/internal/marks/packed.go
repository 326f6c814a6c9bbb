package marks

import (
	"bytes"
	"compress/gzip"
	"io"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

const (
	// A spec of more bytes than this is packed without its descriptions.
	maxDescribed = 64 << 10
	// maxUnpacked is more than any API server stores.
	maxUnpacked = 8 << 20
)

// PackedSpec is a part of a CRD's spec, in Kubernetes' protobuf and gzip. It is stored, so its form must not change.
type PackedSpec []byte

// Pack gives the same bytes for the same spec.
func Pack(spec *compat.Spec) PackedSpec {
	if spec.Size() > maxDescribed {
		spec = compat.WithoutDescriptions(spec)
	}
	wire, _ := spec.Marshal() // a decoded spec always encodes, and a buffer takes everything
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = writer.Write(wire)
	_ = writer.Close()
	return packed.Bytes()
}

// Unpack returns nil if there is no spec, or a damaged one.
func (p PackedSpec) Unpack() *compat.Spec {
	if len(p) == 0 {
		return nil
	}
	reader, err := gzip.NewReader(bytes.NewReader(p))
	if err != nil {
		return nil
	}
	var spec compat.Spec
	wire, err := io.ReadAll(io.LimitReader(reader, maxUnpacked))
	if err != nil || len(wire) == maxUnpacked || spec.Unmarshal(wire) != nil || len(spec.Versions) == 0 {
		return nil
	}
	return &spec
}
