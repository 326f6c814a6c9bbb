package plan

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// A finding holds only itself. The rest of the update is a change of its own, and is judged as one:
// keeping a field can bring out a harm that removing it hid.

// Each round costs a scan of the objects.
const maxRounds = 4

// heldBy returns the ids of the findings that a harm holds. The moves of objects between versions
// stand or fall together, and with the borrowed fields that they need.
func (u update) heldBy(harms harm.Report) sets.Set[string] {
	// A value that becomes the default would no longer count as one that someone set.
	held := sets.KeySet(harms).Union(
		u.findingIDs(func(f compat.Finding) bool { return f.Kind == compat.DefaultChanged && harms.LosesValueNear(f.Path()) }),
	)
	for _, tally := range harms {
		if tally.InMigration || tally.Finding.Kind.Moves() {
			return held.Union(u.moveIDs())
		}
	}
	return held
}

func (u update) moveIDs() sets.Set[string] {
	return u.findingIDs(func(f compat.Finding) bool { return f.Kind.Moves() || compat.IsBorrowed(f, u.Live) })
}

// hidesObjects reports whether a part would stop serving a version at which the rest has to read
// objects. That version would be served again, and so on for ever.
func (u update) hidesObjects(part update) bool {
	rest := u.Change
	rest.Live = part.Desired
	return len(rest.VersionsToServe()) > 0
}

func (u update) findingIDs(matches func(compat.Finding) bool) sets.Set[string] {
	ids := sets.New[string]()
	for _, f := range u.Findings {
		if matches(f) {
			ids.Insert(f.ID())
		}
	}
	return ids
}

func (u update) holdsMoves(held sets.Set[string]) bool {
	return slices.ContainsFunc(u.Findings, func(f compat.Finding) bool { return f.Kind.Moves() && held.Has(f.ID()) })
}

// entangledWith returns the findings above and below the held ones. A new rule or default there
// may be valid only together with what is held.
func (u update) entangledWith(held sets.Set[string]) sets.Set[string] {
	return u.findingIDs(func(f compat.Finding) bool {
		return f.Kind.InSchema() && slices.ContainsFunc(u.Findings, func(other compat.Finding) bool {
			return held.Has(other.ID()) && other.Kind.InSchema() && (f.Path().Covers(other.Path()) || other.Path().Covers(f.Path()))
		})
	})
}

// harmlessPart returns the largest part of the update that harms no object, and leaves out the held and
// the waiting findings. It is nil if there is none, or if the step in next has to be taken to find out.
// Adjust, if given, has the last word on each part that is tried.
func (u update) harmlessPart(waiting sets.Set[string], adjust func(part update, held sets.Set[string]) update) (_ *update, next *Decision) {
	held := u.held
	for range maxRounds {
		part := u.without(held.Union(waiting))
		if u.hidesObjects(part) {
			held = held.Union(u.moveIDs())
			part = u.without(held.Union(waiting))
		}
		if adjust != nil {
			part = adjust(part, held)
		}
		if len(part.Findings) == 0 && !part.migrates && !u.hasDisruption {
			break
		}
		more := u.heldBy(part.inspected().Harm)
		switch isValid, isKnown := u.observed.DryRuns[part.part]; {
		case len(u.held) == 0 && !u.isBackward() && u.needsDryRun():
			return nil, new(u.dryRun())
		case !part.inspected().Done && part.NeedsInspection():
			return nil, new(part.inspect())
		case isKnown && !isValid:
			more = u.entangledWith(held.Union(waiting))
		case len(more) == 0:
			return &part, nil
		}
		if held.IsSuperset(more) {
			break
		}
		held = held.Union(more)
	}
	return nil, nil
}

// without returns the part of the update that leaves out some findings.
func (u update) without(left sets.Set[string]) update {
	if len(left) == 0 {
		return u
	}
	options := u.comparer()
	options.KeepsTypes, options.Holds = false, func(f compat.Finding) bool { return left.Has(f.ID()) }
	spec := options.Compare(u.Live, u.Desired).Expanded
	if u.holdsMoves(left) {
		spec = u.expand(spec)
	}
	return u.partToward(spec, "without "+strings.Join(sets.List(left), " "))
}

func (u update) partToward(spec *compat.Spec, name string) update {
	part := u.toward(spec)
	part.whole = &u
	part.Findings, part.part = u.comparer().Compare(u.Live, spec).Findings, name
	return part
}
