package manifest

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// CRD is a definition from a source. It is shared, and so never changed.
type CRD struct {
	Name        string
	Labels      map[string]string
	Annotations map[string]string
	Origin      string
	// From names the source, which the other CRDs of its release share.
	From string
	// FromParent means that it is a file of the chart that has crd-manager as a subchart.
	FromParent bool
	// FromCluster means that it is the live CRD as we left it, and stands in for a source that cannot be read.
	FromCluster bool
	// IsExported means that the file was read from a cluster, and so has what tools have added there.
	IsExported bool
	// Placement is where a chart has it. It is empty for a plain file.
	Placement Placement
	// Release is set if its source is the record of a Helm release.
	Release Release
	// Others are the differing definitions of other sources, whose needs are kept too.
	Others []*CRD

	// ShortNames are those of Spec, at hand without unpacking it.
	ShortNames []string
	// Elements describes Spec, and is worked out on first use.
	Elements func() compat.Elements

	spec   *compat.Compressed
	digest string
}

// Placement is the part of a chart that holds a CRD. Helm treats each in its own way.
type Placement string

const (
	// InFolder is installed once, and neither upgraded nor deleted.
	InFolder Placement = "crds/"
	// InTemplates belongs to the release, like any object.
	InTemplates Placement = "templates"
	// InHook is created when its hook runs, and never deleted.
	InHook Placement = "a hook"
)

// Release is the Helm release that a CRD comes from.
type Release struct {
	// Name is NAMESPACE/NAME.
	Name string
	// Unfinished is the status of its latest revision, unless that is deployed.
	Unfinished string
	// First is the CRD in its oldest revision, if it differs. Helm never updates what it installed from there.
	First *CRD
}

// IsTemplated reports whether Helm would make the CRD part of a release. It is false of nil.
func (c *CRD) IsTemplated() bool { return c != nil && c.Placement == InTemplates }

// Spec has the server's defaults, but its Conversion is nil if the source names none.
func (c *CRD) Spec() *compat.Spec { return c.spec.Spec() }

// Digest identifies Spec in a record.
func (c *CRD) Digest() string { return c.digest }

// Size is that of Spec on the wire, in bytes.
func (c *CRD) Size() int { return c.spec.Size() }

// WithAnnotation returns a copy with an annotation of ours, which New would take out of a file.
func (c *CRD) WithAnnotation(key, value string) *CRD {
	annotated := *c
	annotated.Annotations = maps.Collect(maps.All(c.Annotations))
	annotated.Annotations[key] = value
	return &annotated
}

// Same reports whether two definitions ask for the same thing.
func (c *CRD) Same(other *CRD) bool {
	if c == other || c == nil || other == nil {
		return c == other
	}
	return c.FromParent == other.FromParent && c.FromCluster == other.FromCluster && c.Placement == other.Placement &&
		c.Release.Name == other.Release.Name && c.Release.Unfinished == other.Release.Unfinished &&
		slices.EqualFunc(c.Others, other.Others, (*CRD).Same) &&
		maps.Equal(c.Annotations, other.Annotations) && c.SameDefinition(other)
}

// SameDefinition is Same, whichever releases the two came from.
func (c *CRD) SameDefinition(other *CRD) bool {
	return maps.Equal(c.Labels, other.Labels) && maps.Equal(marks.Authored(c.Annotations), marks.Authored(other.Annotations)) &&
		c.spec.Equal(other.spec)
}

// New brings a CRD into the form that the API server stores. It takes crd over.
func New(crd *apiextv1.CustomResourceDefinition, origin string) (*CRD, error) {
	if isTemplate(crd) {
		return nil, ErrTemplate
	}
	if problems := validation.IsDNS1123Subdomain(crd.Name); len(problems) > 0 {
		return nil, fmt.Errorf("metadata.name %q is no CRD name, such as widgets.example.com", crd.Name)
	}
	namesConversion := crd.Spec.Conversion != nil
	apiextv1.SetObjectDefaults_CustomResourceDefinition(crd)

	// The server's round trip gives defaults and enum values one spelling.
	var internal apiextensions.CustomResourceDefinitionSpec
	var spec compat.Spec
	if err := apiextv1.Convert_v1_CustomResourceDefinitionSpec_To_apiextensions_CustomResourceDefinitionSpec(
		&crd.Spec, &internal, nil,
	); err != nil {
		return nil, err
	}
	if err := apiextv1.Convert_apiextensions_CustomResourceDefinitionSpec_To_v1_CustomResourceDefinitionSpec(
		&internal, &spec, nil,
	); err != nil {
		return nil, err
	}
	if !namesConversion {
		spec.Conversion = nil
	}
	if compat.IsPlaceholder(compat.CABundle(&spec)) {
		// With it, newer servers never establish the CRD.
		spec.Conversion.Webhook.ClientConfig.CABundle = nil
	}
	packed, err := compat.Compress(&spec)
	return &CRD{
		Name:        crd.Name,
		Labels:      marks.Authored(crd.Labels),
		Annotations: marks.Authored(crd.Annotations),
		Origin:      origin,
		IsExported:  crd.UID != "" || crd.ResourceVersion != "",
		ShortNames:  spec.Names.ShortNames,
		Elements:    sync.OnceValue(func() compat.Elements { return compat.ElementsOf(packed.Spec()) }),
		spec:        packed,
		digest:      marks.Digest(&spec),
	}, err
}

// isTemplate looks where a chart's quoted values would still be valid YAML.
func isTemplate(crd *apiextv1.CustomResourceDefinition) bool {
	return helmAction.MatchString(
		fmt.Sprint(crd.Name, crd.Labels, marks.Authored(crd.Annotations), crd.Spec.Group, crd.Spec.Conversion.String()),
	)
}
