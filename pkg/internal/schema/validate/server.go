package validate

import (
	"cmp"
	"regexp"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/version"
	versioninfo "k8s.io/apimachinery/pkg/version"
	"k8s.io/kube-openapi/pkg/validation/spec"
	openapivalidate "k8s.io/kube-openapi/pkg/validation/validate"
)

// rangesSince is the first Kubernetes that checks a number, and its bounds, against the range of its type and format.
var rangesSince = version.MajorMinor(1, 36)

// Server is the API server whose validation is imitated. The linked library is that of the newest
// Kubernetes, and refuses more than older ones do. The zero value refuses only what all of them do.
type Server struct {
	checksRanges bool
	// compatibility decides which string formats are checked. It lags behind the server's version.
	compatibility *version.Version
}

// ServerOf takes the server's answer to /version, which may be empty.
func ServerOf(info versioninfo.Info) (server Server) {
	if own, err := version.ParseGeneric(info.GitVersion); err == nil {
		server.checksRanges = own.AtLeast(rangesSince)
	}
	// A server that is too old to tell has only the formats that were always there.
	if compatibility, err := version.ParseGeneric(info.MinCompatibilityMajor + "." + info.MinCompatibilityMinor); err == nil {
		server.compatibility = compatibility
	}
	return server
}

func (s Server) openAPIValidator(schema *apiextensions.JSONSchemaProps) (validation.SchemaValidator, error) {
	stripFormat := validation.StripUnsupportedFormatsPostProcessorForVersion(cmp.Or(s.compatibility, version.MajorMinor(1, 0)))
	converted := &spec.Schema{}
	err := validation.ConvertJSONSchemaPropsWithPostProcess(schema, converted, func(node *spec.Schema) error {
		if s.checksRanges {
			return stripFormat(node)
		}
		bounds := []*float64{node.Minimum, node.Maximum, node.MultipleOf}
		if slices.Equal(node.Type, []string{"integer"}) && slices.ContainsFunc(bounds, isNoInteger) {
			// The library checks the range only where a node lists a single type.
			node.Type = spec.StringOrArray{"integer", "integer"}
		}
		// These servers know only the formats of strings, whatever the node's type.
		untyped := spec.Schema{SchemaProps: spec.SchemaProps{Format: node.Format}}
		err := stripFormat(&untyped)
		node.Format = untyped.Format
		return err
	})
	return validation.NewSchemaValidatorFromOpenAPI(converted), err
}

// isNoInteger reports whether a bound is a fraction, or lies beyond 64 bits.
func isNoInteger(bound *float64) bool {
	return bound != nil && openapivalidate.IsValueValidAgainstRange(*bound, "integer", "", "", "") != nil
}

// dropRanges takes out of a node what only the newest servers would hold against its default.
func dropRanges(node *structuralschema.Structural) (changed bool) {
	limits := node.ValueValidation
	if limits == nil || node.Type != "integer" && node.Type != "number" {
		return false
	}
	limits.Format = ""
	for _, bound := range []**float64{&limits.Minimum, &limits.Maximum, &limits.MultipleOf} {
		if node.Type == "integer" && isNoInteger(*bound) {
			*bound = nil
		}
	}
	return true
}

var rangeError = regexp.MustCompile(`^[\w ]+ value must be of type \w+ (?:with format \w+|\(default format\)) in (.+)$`)

// withFields gives each error about a range its field, which the library names only in the text.
func withFields(errs field.ErrorList) field.ErrorList {
	for _, err := range errs {
		if match := rangeError.FindStringSubmatch(err.Detail); match != nil {
			err.Field = match[1]
		}
	}
	return errs
}

// IsAboutRange reports whether only the newest servers make an error.
func IsAboutRange(err *field.Error) bool { return rangeError.MatchString(err.Detail) }
