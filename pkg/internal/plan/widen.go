package plan

import (
	"slices"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// Widening is what protect: Schema makes of another writer's spec.
type Widening struct {
	// Spec is the live one itself if nothing of the writer's goes in.
	Spec *compat.Spec
	// Kept are the writer's findings, none of which is applied.
	Kept []compat.Finding
	// KeptValidation means that the writer's looser validation is not applied either.
	KeptValidation bool
}

// takingAway are the findings that undo an addition.
var takingAway = []compat.Kind{
	compat.FieldRemoved, compat.EnumValueRemoved, compat.VersionRemoved, compat.VersionUnserved,
	compat.SubresourceRemoved, compat.NameRemoved, compat.SelectableFieldRemoved,
}

func takesAway(f compat.Finding) bool { return slices.Contains(takingAway, f.Kind) }

// Widen returns the live spec with another writer's additions, but for those whose removal is accepted.
//
// An old schema is often looser too, and has no descriptions. If that went in, the owner would put it
// right after every write. So looser validation goes in only from a writer that adds and removes nothing.
func Widen(live *CRD, theirs *compat.Spec, accepted compat.Accepted) Widening {
	own, strict := &live.Spec, compat.Options{KeepsTypes: true}
	theirs = compat.DesiredSpec(own, withoutPlaceholder(theirs), compat.Conversion{CAFromSource: true})
	expansion := strict.Compare(own, theirs)
	widening := Widening{Spec: own, Kept: expansion.Findings}
	if len(expansion.Additions) == 0 {
		return widening
	}

	// The way back from the expansion to the live spec, less what must stay of the writer's.
	back := strict.Compare(expansion.Expanded, own).Findings
	// Under looser bounds, a CEL rule may pass the API server's cost limit.
	isNewer := slices.ContainsFunc(back, takesAway) && !slices.ContainsFunc(widening.Kept, takesAway) && !compat.HasRules(expansion.Expanded)
	strict.Holds = func(f compat.Finding) bool { return (takesAway(f) || isNewer && f.Kind.InSchema()) && !accepted.Has(f) }
	widening.KeptValidation = slices.ContainsFunc(back, func(f compat.Finding) bool { return !strict.Holds(f) && f.Kind.InSchema() })
	spec := *strict.Compare(expansion.Expanded, own).Expanded
	spec.Conversion = own.Conversion
	widened := compat.WithoutRulesOnNewFields(own, &spec)

	u := update{Change: harm.Change{Live: own, Desired: theirs, StoredVersions: live.Status.StoredVersions}}
	if len(compat.ServedVersions(widened)) > len(compat.ServedVersions(own)) {
		if compat.HasWebhook(own) != compat.HasWebhook(theirs) {
			widening.Kept = append(widening.Kept, compat.Finding{Kind: compat.ConversionChanged, Subject: string(theirs.Conversion.Strategy)})
			return widening // nothing would convert the new version as its writer expects
		}
		widened = u.keepHeldValues(widened)
	}
	if !compat.HasWebhook(own) && !compat.Equal(widened, own) {
		widened = u.carrySource(widened) // the storage version that stays would prune what goes in
	}
	// An operator sets its conversion webhook at run time, or renews its CA with a whole copy of the CRD.
	// Another address in such a copy is an old one, which the owner would put right.
	onlyConverts := compat.Equal(&compat.Spec{Versions: own.Versions}, &compat.Spec{Versions: theirs.Versions})
	switch {
	case !compat.HasWebhook(theirs):
	case onlyConverts || compat.HasWebhook(own) && compat.SameAddress(own, theirs):
		widened.Conversion = theirs.Conversion
	default:
		widening.Kept = append(widening.Kept, compat.Finding{Kind: compat.ConversionChanged, Subject: string(theirs.Conversion.Strategy)})
	}
	if !compat.Equal(widened, own) {
		widening.Spec = widened
	}
	return widening
}

func withoutPlaceholder(spec *compat.Spec) *compat.Spec {
	if !compat.IsPlaceholder(compat.CABundle(spec)) {
		return spec
	}
	out := *spec
	out.Conversion = spec.Conversion.DeepCopy()
	out.Conversion.Webhook.ClientConfig.CABundle = nil
	return &out
}
