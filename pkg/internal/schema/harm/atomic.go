package harm

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
)

// Server-side apply replaces an atomic list or map as a whole. So once one becomes atomic, the next
// apply of a manager that has some of it either conflicts, or drops what the other managers have put there.

func mayMakeAtomic(kind compat.Kind) bool {
	return kind == compat.ListTypeChanged || kind == compat.MapTypeChanged || kind == compat.FieldTyped || kind == compat.TypeChanged
}

// reportShared reports each list or map that becomes atomic, and of which an applier lacks what another manager owns.
func reportShared(object Object, path compiledPath, report reporter) {
	if path.valid == nil || !slices.ContainsFunc(path.differences, func(f compat.Finding) bool { return mayMakeAtomic(f.Kind) }) {
		return
	}
	var visit func(at part, owners []entry)
	visit = func(at part, owners []entry) {
		if len(owners) < 2 {
			return
		}
		if next := nodeAt(path.next.Structural, at.path); next == nil || !isAtomic(at.value, next) {
			for _, child := range at.parts() {
				visit(child, ownersOf(child, owners))
			}
			return
		}
		if slices.ContainsFunc(owners, func(owner entry) bool {
			return owner.operation == metav1.ManagedFieldsOperationApply && lacksOwnedPart(at, owner.fields, owners)
		}) {
			report(Harm{Effect: LosesValue, Path: at.path, Value: at.value}, mayMakeAtomic)
		}
	}
	visit(part{path: fieldpath.Root, value: Content(object), schema: path.valid.Structural}, entriesOf(object))
}

// ownersOf narrows the owners of a value to those of one of its parts.
func ownersOf(child part, owners []entry) (narrowed []entry) {
	for _, owner := range owners {
		if fields, isOwner := owner.fields[child.name].(Object); isOwner {
			owner.fields = fields
			narrowed = append(narrowed, owner)
		}
	}
	return narrowed
}

// lacksOwnedPart reports whether a value has a part that someone owns, and that is not among the
// applied fields. A default does not count: it comes back, whoever is said to own it.
func lacksOwnedPart(whole part, applied Object, owners []entry) bool {
	return slices.ContainsFunc(whole.parts(), func(child part) bool {
		childOwners := ownersOf(child, owners)
		if fields, isApplied := applied[child.name].(Object); isApplied {
			return lacksOwnedPart(child, fields, childOwners)
		}
		return len(childOwners) > 0 && !isDefault(child.value, child.schema)
	})
}
