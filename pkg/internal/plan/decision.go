package plan

import (
	"slices"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// Decision is the next step for a CRD, and how the CRD stands meanwhile.
type Decision struct {
	Status
	Action Action
	// Part names the part of the update that the step belongs to. It is empty for the whole.
	Part string
	// Write is the CRD to write, or to dry-run.
	Write *CRD
	// Inspection is for Inspect and BackUp, and Rewrite for the actions that write objects.
	Inspection *Inspection
	Rewrite    Rewrite
	// Loss is the accepted harm that the step does.
	Loss harm.Report
	// Withdraws means that after the write the CRD may lack what other revisions need.
	Withdraws bool
	// KeepsStoredForm means that a Contract leaves the storage version's schema as it is.
	KeepsStoredForm bool
	// Continues means that more steps follow the write, which have to wait for older requests.
	Continues bool
	// PutsBack means that the write brings back kept parts, whose stored values the old spec hides.
	PutsBack bool
	Difference
}

// Inspection is a reading of the objects that a decision asks for.
type Inspection struct {
	harm.Change
	// End is the spec that the whole update ends on. A restore may come after it, so a backup keeps all that it lacks.
	End *compat.Spec
	// Settled asks to wait for the writes that began under an earlier spec.
	Settled bool
	// OnlyInforms means that nothing will be written, whatever is found.
	OnlyInforms bool
	// OnlyTries asks whether a backup could be saved, without saving it.
	OnlyTries bool
}

// Rewrite is what an action changes in the objects, besides storing them anew.
type Rewrite struct {
	// Dropped are the versions to take out of managedFields.
	Dropped []string
	// Going are to be taken out too, but not of Helm's objects. See objects.Migration.
	Going []string
	// OldValues are the paths at which to remove values of the wrong type.
	OldValues []fieldpath.Path
}

// Difference is what lies between the live spec and the source, besides the findings.
type Difference struct {
	Additions, Notes []string
	// Going are the served versions that the source takes away.
	Going []string
}

// Differences name all that lies between the live spec and the source, but for wording.
func (d Decision) Differences() []string {
	differences := slices.Clone(d.Additions)
	for _, finding := range d.Findings {
		differences = append(differences, finding.ID())
	}
	return differences
}

// IsOptional reports whether no update depends on the step, so that its failure only postpones it.
func (d Decision) IsOptional() bool { return d.Part == followUpPart }

// Finding is something that the source removes or tightens, with what stands in its way.
type Finding struct {
	compat.Finding
	// Accept is what a rule has to list to accept it, for this source.
	Accept   string
	Accepted bool
	// Backward means that it would be a step backward.
	Backward bool
	// Needed means that the source's operator cannot use the CRD until the finding is applied.
	Needed bool
	// Harm holds the update, and Loss is accepted. Each is nil if no object is known to suffer it.
	Harm, Loss *harm.Tally
}
