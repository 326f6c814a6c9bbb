package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// switchStage applies the findings that take nothing away, but for those that objects hold.
func (u update) switchStage() (Decision, bool) {
	if !u.hasSwitchWork() {
		return Decision{}, false
	}
	part, next := u.harmlessPart(u.findingIDs(u.isRemoval).Union(u.backwardFindings()), u.asSwitch)
	switch {
	case next != nil:
		return *next, true
	case part == nil:
		return Decision{}, false
	}
	if part.record.SwitchedAt.IsZero() || slices.ContainsFunc(u.findings, func(f Finding) bool { return f.Needed }) {
		part.switchesAt = u.now()
	}
	return part.step(switchRounds), true
}

func (u update) hasSwitchWork() bool {
	return u.hasDisruption || len(u.switchFindings()) > 0 || u.movesObjects(u.held)
}

// switchFindings are those of Switch that no object holds.
func (u update) switchFindings() sets.Set[string] {
	return u.findingIDs(func(f compat.Finding) bool { return !u.isRemoval(f) }).Difference(u.held.Union(u.backwardFindings()))
}

// movesObjects reports whether objects have to leave a version. They do that at Switch, while the
// old release's conversion webhook still runs.
func (u update) movesObjects(held sets.Set[string]) bool {
	isElsewhere := len(u.StoredAt()) > 1 || compat.StorageVersion(u.Live) != compat.StorageVersion(u.Desired)
	return len(u.Findings) > 0 && isElsewhere && u.NeedsMigration() && !u.holdsMoves(held.Union(u.backwardFindings()))
}

// asSwitch makes a part prune no undeclared key, and has it migrate the objects.
func (u update) asSwitch(part update, held sets.Set[string]) update {
	if slices.ContainsFunc(part.Findings, func(f compat.Finding) bool { return f.Kind.Prunes() }) {
		part = u.partToward(compat.KeepOpen(u.Live, part.Desired, u.Accepted), part.part)
	}
	if u.movesObjects(held) {
		// What the migration loses goes by the same names as in the whole update, which a rule may accept.
		part.Rewrite, part.migrates = true, true
		part.Findings = append(part.Findings, slices.DeleteFunc(slices.Clone(u.Findings), func(f compat.Finding) bool {
			return !f.Kind.Moves() || f.Kind == compat.StorageChanged
		})...)
	}
	part.part = "switch " + part.part
	return part
}
