package plan

import (
	"slices"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// withOtherSources returns the newest source's spec with all that the other sources of the CRD still need, and
// the findings that this holds back. Where only one can have its way, as with a type or a default, the newest does.
func (u update) withOtherSources(spec *compat.Spec) (_ *compat.Spec, held []compat.Finding) {
	options := compat.Options{Caution: u.record.Caution, Holds: func(f compat.Finding) bool {
		return f.Kind.Removes() || slices.Contains([]compat.Kind{
			compat.RequiredAdded, compat.EnumAdded, compat.BoundTightened, compat.PatternChanged, compat.FormatChanged, compat.RuleAdded,
		}, f.Kind)
	}}
	for _, other := range u.crd.Source.Others {
		older := *other.Spec()
		if flaw(&older) != "" {
			continue
		}
		// Only the live CRD tells how a webhook is reached. One that the older source does not need may go.
		if older.Conversion = spec.Conversion; compat.HasWebhook(other.Spec()) && compat.HasWebhook(u.Live) && !compat.HasWebhook(spec) {
			older.Conversion = u.Live.Conversion
		}
		comparison := options.Compare(&older, spec)
		if len(comparison.Findings) > 0 {
			spec, held = withoutPruning(comparison.Expanded, &older), append(held, comparison.Findings...)
		}
	}
	return spec, held
}

// withoutPruning sees that what the older source's clients write is stored, and that their writes keep what is stored.
func withoutPruning(spec, older *compat.Spec) *compat.Spec {
	storage := compat.StorageVersion(spec)
	if compat.HasWebhook(spec) || spec.PreserveUnknownFields || storage == compat.StorageVersion(older) {
		return spec
	}
	spec = compat.Kept.Into(spec, storage, compat.RootSchema(older, compat.StorageVersion(older)), true)
	return compat.Carried.Into(spec, compat.StorageVersion(older), compat.RootSchema(spec, storage), true)
}

// othersElements are those that the other sources bring. They are ours to remove once those sources have gone.
func (u update) othersElements() (elements compat.Elements) {
	for _, other := range u.crd.Source.Others {
		elements = compat.NewElements(elements, other.Elements())
	}
	return elements
}
