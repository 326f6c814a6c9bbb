package compat

import (
	"bytes"
	"crypto/x509"
	"reflect"
	"slices"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/utils/ptr"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
)

type (
	// Spec is a CRD's spec.
	Spec = apiextv1.CustomResourceDefinitionSpec
	// Version is one version of a Spec.
	Version = apiextv1.CustomResourceDefinitionVersion
	// Schema is one node of a Version's schema.
	Schema = fieldpath.Schema
)

// Equal compares by the wire form, which is quick and takes empty and absent lists as the same.
func Equal[M interface {
	comparable
	Size() int
	MarshalToSizedBuffer([]byte) (int, error)
}](a, b M) bool {
	if a == b {
		return true
	}
	size := a.Size()
	if size != b.Size() {
		return false
	}
	wireA, wireB := make([]byte, size), make([]byte, size)
	_, errA := a.MarshalToSizedBuffer(wireA)
	_, errB := b.MarshalToSizedBuffer(wireB)
	return errA == nil && errB == nil && bytes.Equal(wireA, wireB)
}

// FindVersion returns the named version, or nil.
func FindVersion(spec *Spec, name string) *Version {
	if i := slices.IndexFunc(spec.Versions, func(v Version) bool { return v.Name == name }); i >= 0 {
		return &spec.Versions[i]
	}
	return nil
}

// StorageVersion returns the name of the version at which objects are written.
func StorageVersion(spec *Spec) string {
	for _, version := range spec.Versions {
		if version.Storage {
			return version.Name
		}
	}
	return ""
}

// VersionNames returns the names of all the spec's versions.
func VersionNames(spec *Spec) (names []string) {
	for _, version := range spec.Versions {
		names = append(names, version.Name)
	}
	return names
}

// ServedVersions returns the names of the versions that the spec serves.
func ServedVersions(spec *Spec) []string {
	var names []string
	for _, version := range spec.Versions {
		if version.Served {
			names = append(names, version.Name)
		}
	}
	return names
}

// HasWebhook reports whether a webhook converts between the spec's versions.
func HasWebhook(spec *Spec) bool {
	return spec.Conversion != nil && spec.Conversion.Strategy == apiextv1.WebhookConverter
}

// RootSchema returns the schema of the named version, or nil if there is no such version.
func RootSchema(spec *Spec, name string) *Schema {
	version := FindVersion(spec, name)
	if version == nil {
		return nil
	}
	if version.Schema == nil || version.Schema.OpenAPIV3Schema == nil {
		return &Schema{Type: "object", XPreserveUnknownFields: ptr.To(true)}
	}
	return version.Schema.OpenAPIV3Schema
}

// WithVersions returns spec with each version passed through edit, which must not touch schemas.
func WithVersions(spec *Spec, edit func(*Version)) *Spec {
	out := *spec
	out.Versions = slices.Clone(spec.Versions)
	for i := range out.Versions {
		edit(&out.Versions[i])
	}
	return &out
}

// CABundle returns the conversion webhook's trust anchors, if any.
func CABundle(spec *Spec) []byte {
	return ptr.Deref(ClientConfig(spec), apiextv1.WebhookClientConfig{}).CABundle
}

// IsPlaceholder reports whether a CA bundle holds no certificate, and only waits for an injector.
func IsPlaceholder(bundle []byte) bool {
	return len(bundle) > 0 && !x509.NewCertPool().AppendCertsFromPEM(bundle)
}

// Conversion says where a live spec's conversion settings came from.
type Conversion struct {
	// WebhookFromSource and CAFromSource mean that an earlier source declared them.
	WebhookFromSource, CAFromSource bool
	// AddressSetAtRunTime means that someone else has set the webhook's address.
	AddressSetAtRunTime bool
}

// DesiredSpec is the spec that an update from live to source ends on: the source, with the conversion
// settings that no source brought.
func DesiredSpec(live, source *Spec, origin Conversion) *Spec {
	desired := *source
	switch {
	case source.Conversion == nil && origin.WebhookFromSource:
		desired.Conversion = &apiextv1.CustomResourceConversion{Strategy: apiextv1.NoneConverter}
	case source.Conversion == nil:
		desired.Conversion = live.Conversion
	case ClientConfig(live) == nil || ClientConfig(source) == nil:
	case origin.AddressSetAtRunTime && !SameAddress(live, source):
		desired.Conversion = source.Conversion.DeepCopy()
		desired.Conversion.Webhook.ClientConfig = ClientConfig(live)
	case len(CABundle(live)) > 0 && (len(CABundle(source)) == 0 || !origin.CAFromSource):
		desired.Conversion = source.Conversion.DeepCopy()
		desired.Conversion.Webhook.ClientConfig.CABundle = CABundle(live)
	}
	return &desired
}

// ClientConfig returns how the conversion webhook is reached, or nil.
func ClientConfig(spec *Spec) *apiextv1.WebhookClientConfig {
	if !HasWebhook(spec) || spec.Conversion.Webhook == nil {
		return nil
	}
	return spec.Conversion.Webhook.ClientConfig
}

// SameAddress is false if both specs have a conversion webhook, and reach it at different addresses.
func SameAddress(a, b *Spec) bool {
	x, y := ClientConfig(a), ClientConfig(b)
	return x == nil || y == nil || ptr.Equal(x.URL, y.URL) && reflect.DeepEqual(x.Service, y.Service)
}
