package harm

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
)

// nameOf returns the finding under which a difference on a write path is reported, and whether a
// rule accepts it. A difference between versions, or a borrowed field that hides one, is the move's doing.
func (c Change) nameOf(difference compat.Finding, w writePath) (name compat.Finding, accepted bool) {
	i := slices.IndexFunc(c.Findings, func(f compat.Finding) bool { return f.ID() == difference.ID() })
	if i >= 0 {
		difference = c.Findings[i]
	}
	if len(w.moves) == 0 || i >= 0 && !compat.Kept.IsRemovedBy(difference, c.Live) {
		return difference, c.Accepted.Has(difference)
	}
	// Of several versions that go, the one that has the field.
	storing := slices.IndexFunc(w.moves, func(move compat.Finding) bool {
		return move.Kind != compat.VersionRemoved || !difference.Kind.InSchema() ||
			fieldpath.Keeps(c.liveSchema(move.Subject), difference.Path())
	})
	name = w.moves[max(0, storing)]
	return name, c.Accepted.Has(difference) || c.Accepted.Has(name) ||
		slices.ContainsFunc(w.moves, func(move compat.Finding) bool {
			return move.Kind == compat.StorageChanged && name.Kind != compat.VersionRemoved && c.Accepted.Has(move)
		})
}

// AcceptsAll reports whether a rule accepts every difference that could harm an object, so that
// the change may go on unseen.
func (c Change) AcceptsAll() bool {
	return !c.NeedsMigration() && !slices.ContainsFunc(c.writePaths(), func(w writePath) bool {
		if _, accepted := c.nameOf(scaleChanged, w); w.changesScale() && !accepted {
			return true
		}
		return slices.ContainsFunc(w.differences, func(difference compat.Finding) bool {
			_, accepted := c.nameOf(difference, w)
			return !accepted && (prunes(difference) || w.validToday != nil)
		})
	})
}

// explains reports whether a finding of this kind can cause an error outside CEL.
func explains(kind compat.Kind, err *field.Error) bool {
	if kind == compat.TypeChanged || kind == compat.FieldTyped || kind == compat.SchemaChanged {
		return true
	}
	switch err.Type {
	case field.ErrorTypeRequired:
		return kind == compat.RequiredAdded
	case field.ErrorTypeNotSupported:
		return kind == compat.EnumAdded || kind == compat.EnumValueRemoved
	case field.ErrorTypeDuplicate:
		return kind == compat.ListTypeChanged
	case field.ErrorTypeTooLong, field.ErrorTypeTooMany:
		return kind == compat.BoundTightened
	case field.ErrorTypeTypeInvalid:
		return kind == compat.FormatChanged || kind == compat.NullableRemoved
	default:
		return kind == compat.BoundTightened || kind == compat.PatternChanged || kind == compat.FormatChanged
	}
}

// blame returns the findings behind a harm: the nearest above it of a fitting kind, or else ever
// wider circles. It is never empty, so no harm goes unreported.
func blame(findings []compat.Finding, harm Harm, fits func(compat.Kind) bool) []compat.Finding {
	if fits(scaleChanged.Kind) {
		return []compat.Finding{scaleChanged} // it is no difference between schemas, and so is not among the findings
	}
	path := harm.Path
	var nearest, fitting, related []compat.Finding
	for _, finding := range findings {
		above, below := finding.Path().Covers(path), path.Covers(finding.Path())
		if above || below {
			related = append(related, finding)
		}
		switch {
		case !fits(finding.Kind):
		case !above:
			if below {
				fitting = append(fitting, finding)
			}
		case len(nearest) == 0 || len(finding.Path()) > len(nearest[0].Path()):
			nearest = []compat.Finding{finding}
		case finding.Path() == nearest[0].Path():
			nearest = append(nearest, finding)
		}
	}
	if harm.Effect == LosesValue {
		findings = nil // accepting the loss of one field must not accept that of another
	}
	for _, circle := range [][]compat.Finding{nearest, fitting, related, findings} {
		if len(circle) > 0 {
			return circle
		}
	}
	return []compat.Finding{{Kind: compat.SchemaChanged, Subject: path.String()}}
}
