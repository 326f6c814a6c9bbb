package compat

import (
	"slices"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/utils/ptr"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
)

// Beyond returns enough of a spec to bring back all in which it differs from the source. It leaves
// out the fields that are just as in the source, and so is no valid spec by itself.
func Beyond(spec, source *Spec) *Spec {
	beyond := WithVersions(spec, func(v *Version) {
		if wanted := RootSchema(source, v.Name); wanted != nil {
			root := differing(RootSchema(spec, v.Name), wanted, false)
			v.Schema, v.AdditionalPrinterColumns = &apiextv1.CustomResourceValidation{OpenAPIV3Schema: &root}, nil
		}
	})
	if HasWebhook(source) || !HasWebhook(spec) {
		beyond.Conversion = nil
	}
	beyond.PreserveUnknownFields = false // the API server lets nobody turn it on again
	return beyond
}

// differing leaves a field out only where a comparison would take it for a plain addition.
func differing(node, source *Schema, inFreeFormList bool) Schema {
	out := *node
	if source == nil || !sameShape(node, source) || len(node.Enum) > 0 {
		return out
	}
	isFreeForm := inFreeFormList || fieldpath.Preserves(node)
	mayOmit := !isFreeForm && node.AdditionalProperties == nil && node.MaxProperties == nil
	out.Description, out.Properties = "", map[string]Schema{}
	for name, property := range node.Properties {
		wanted := fieldpath.Child(source, fieldpath.Step{Name: name})
		switch {
		case fieldpath.IsMeta(name):
			out.Properties[name] = property
		case wanted == nil || !mayOmit || !Equal(&property, wanted):
			out.Properties[name] = differing(&property, wanted, false)
		}
	}
	step := fieldpath.Step{Kind: fieldpath.Items}
	if items := fieldpath.Child(node, step); items != nil {
		out.Items = &apiextv1.JSONSchemaPropsOrArray{Schema: new(differing(items, fieldpath.Child(source, step), isFreeForm))}
	}
	if values := mapValues(node); values != nil {
		out.AdditionalProperties = &apiextv1.JSONSchemaPropsOrBool{Allows: true, Schema: new(differing(values, mapValues(source), false))}
	}
	return out
}

// Restore returns live with what it has lost of a result of Beyond, and those losses. It prunes
// nothing that live keeps, and leaves the storage version, at which objects may have been written since.
func (o Options) Restore(beyond, live *Spec) (restored *Spec, lost []Finding) {
	lostVersion := !isSubset(VersionNames(beyond), VersionNames(live)) || !isSubset(ServedVersions(beyond), ServedVersions(live))
	// Where versions differ, a write that nothing converts prunes values.
	needsWebhook := lostVersion ||
		slices.ContainsFunc(live.Versions, func(v Version) bool { return !Equal(v.Schema, live.Versions[0].Schema) })
	o.KeepsTypes = true
	isWanted := o.Holds
	o.Holds = func(f Finding) bool {
		return f.Kind != StorageChanged && (f.Kind != ConversionChanged || needsWebhook) && (isWanted == nil || isWanted(f))
	}
	comparison := o.compare(beyond, live)
	if len(comparison.Findings) == 0 {
		return live, nil
	}
	return KeepOpen(live, comparison.Expanded, nil), comparison.Findings
}

func isSubset(some, all []string) bool { return len(without(some, all)) == 0 }

// WithoutDescriptions returns a copy of the spec that keeps only the descriptions by which borrowed fields are found.
func WithoutDescriptions(spec *Spec) *Spec {
	out := spec.DeepCopy()
	for _, version := range out.Versions {
		fieldpath.Edit(RootSchema(out, version.Name), fieldpath.Root, func(_ fieldpath.Path, node *Schema) {
			if !slices.Contains([]Borrowed{Kept, Carried}, Borrowed(node.Description)) {
				node.Description = ""
			}
		})
	}
	return out
}

// PrunesUndeclared reports whether a finding makes the API server drop keys that live does not
// declare. No schema can refuse those, so no fence can keep them out.
func PrunesUndeclared(f Finding, live, desired *Spec) bool {
	steps := f.Path().Steps()
	return slices.ContainsFunc(f.Versions, func(version string) bool {
		find := func(spec *Spec, steps []fieldpath.Step) Schema {
			return ptr.Deref(fieldpath.Find(RootSchema(spec, version), fieldpath.Join(steps)), Schema{})
		}
		switch {
		case f.Kind == UnknownFieldsPruned:
			// A scalar has no keys, and a map declares them all.
			node := find(live, steps)
			return !node.XIntOrString && slices.Contains([]string{"", "object", "array"}, node.Type) && mapValues(&node) == nil
		case f.Kind == FieldRemoved && len(steps) > 0 && steps[len(steps)-1].Kind == fieldpath.Values:
			before, after := find(live, steps[:len(steps)-1]), find(desired, steps[:len(steps)-1])
			return emptiesObjects(&before) || emptiesObjects(&after)
		}
		return false
	})
}
