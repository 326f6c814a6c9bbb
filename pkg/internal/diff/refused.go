package diff

import (
	"context"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/validate"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// Refused is a manifest that could not be applied under the new CRD.
type Refused struct {
	Object string `json:"object"`
	Reason string `json:"reason"`
}

// findRefused looks at the manifests as files that will be applied again. It passes over those that a finding names.
func (d *Difference) findRefused(ctx context.Context, manifests []Manifest) {
	named := sets.New[string]()
	for _, f := range d.Findings {
		for _, tally := range []*harm.Tally{f.Harm, f.Loss} {
			for i := 0; tally != nil && i < len(tally.Places); i++ {
				named.Insert(tally.Places[i].Objects...)
			}
		}
	}
	before, after := newApplier(d.before), newApplier(d.after)
	for _, m := range manifests {
		version := m.GroupVersionKind().Version
		isAccepted := slices.ContainsFunc(d.Findings, func(f Finding) bool { return f.Accepted && f.Subject == version })
		if named.Has(m.String()) || !after.serves(version) && (isAccepted || !before.serves(version)) {
			continue
		}
		reason := after.refusal(ctx, m)
		if reason != "" && (!after.serves(version) || !before.serves(version) || before.refusal(ctx, m) == "") {
			d.Refused = append(d.Refused, Refused{m.String(), reason})
		}
	}
}

// applier stands in for an API server that has one CRD, or none.
type applier struct {
	spec    *compat.Spec
	schemas map[string]*validate.Schema
}

func newApplier(crd *manifest.CRD) applier {
	if crd == nil {
		return applier{spec: &compat.Spec{}}
	}
	return applier{crd.Spec(), map[string]*validate.Schema{}}
}

func (a applier) serves(version string) bool {
	return slices.Contains(compat.ServedVersions(a.spec), version)
}

// refusal quotes no value.
func (a applier) refusal(ctx context.Context, m Manifest) string {
	version := m.GroupVersionKind().Version
	if !a.serves(version) {
		return "the new CRD does not serve " + version
	}
	if _, isKnown := a.schemas[version]; !isKnown {
		a.schemas[version], _ = validate.New(compat.RootSchema(a.spec, version)) // Validate tells of a schema that is invalid
	}
	schema, object := a.schemas[version], maps.Clone(m.Object)
	if schema == nil {
		return ""
	}
	if compat.Subresources(a.spec, version).Status != nil {
		delete(object, "status") // as a create does
	}
	bySchema, byRules := schema.Validate(ctx, schema.Read(object))
	paths := sets.New[string]()
	for _, problem := range slices.Concat(bySchema, byRules) {
		paths.Insert(strings.ReplaceAll(problem.Field, "<nil>", "its root"))
	}
	if paths.Len() == 0 {
		return ""
	}
	return "it is invalid at " + prose.Few(sets.List(paths))
}
