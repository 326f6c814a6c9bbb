package plan

import (
	"slices"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// CRD is a CustomResourceDefinition as the API server has it.
type CRD = apiextv1.CustomResourceDefinition

// Observation is all that is known of a CRD in the cluster.
type Observation struct {
	// Live is nil if the CRD does not exist.
	Live *CRD
	// OwnedUID and Record are what the policy remembers of the CRD that it last owned.
	// They stand in when another installer has erased our marks.
	OwnedUID types.UID
	Record   marks.Record
	// Peer is another policy with a better right: it holds the live CRD, or will create it.
	Peer Peer
	// Provided is what the distribution last wrote, for a CRD of its own.
	Provided marks.Record
	// LeaveWording puts off an update that only rewords, because another writer keeps undoing it.
	LeaveWording bool
	// DropsSelectableFields is true of API servers before 1.31.
	DropsSelectableFields bool

	// Migrated means that this run has stored every object at the storage version, and that nobody
	// else has changed the CRD since.
	Migrated bool
	// MustPin means that an object shows a default which the update changes.
	MustPin bool
	// NotMigrated says why objects stay at older versions, where no update depends on moving them.
	NotMigrated string

	Progress
}

// Progress is what has been done about one generation of the live CRD.
type Progress struct {
	// Inspected is about the whole update.
	Inspected
	// Parts has the inspections of parts of it, by Decision.Part.
	Parts map[string]Inspected
	// Unready are the other CRDs of the source that are not ready, once ReleaseChecked is set.
	Unready        []string
	ReleaseChecked bool
	// ManagedFieldsClean means that no object's managedFields name a version that is about to go.
	ManagedFieldsClean bool
	// RulesRefused counts the times that the server refused the expanded spec for a CEL rule.
	RulesRefused int
	// FenceRefused means that the server does not take the fence.
	FenceRefused bool
}

// Inspected is what an inspection found.
type Inspected struct {
	Done bool
	// Settled means that no write under an earlier spec was still on its way.
	Settled bool
	// Harm holds the update. Loss is the harm that a rule accepts.
	Harm, Loss harm.Report
	// Unreadable says why the objects could not be read, where the update does not depend on them.
	Unreadable string
	// WebhookIsDead means that they could not be read for that reason, and that a rule accepts its removal.
	WebhookIsDead bool
	// Refused means that the API server does not take the spec of this part.
	Refused bool
}

// Inspection is a reading of the objects that a decision asks for.
type Inspection struct {
	harm.Change
	// Settled asks to wait for the writes that began under an earlier spec.
	Settled bool
	// OnlyInforms means that nothing will be written, whatever is found.
	OnlyInforms bool
}

// Action is the next step for a CRD. An update takes those that it needs in the order given.
type Action string

const (
	// NoOp means that nothing is left to do, or that nothing may be done.
	NoOp Action = ""
	// Create makes a missing CRD.
	Create Action = "Create"
	// Mark changes labels and annotations alone.
	Mark Action = "Mark"
	// Expand writes what the source adds, relaxes or rewords.
	Expand Action = "Expand"
	// Inspect reads the stored objects.
	Inspect Action = "Inspect"
	// AwaitRelease finds out whether the other CRDs of the source are ready.
	AwaitRelease Action = "AwaitRelease"
	// Fence closes the fields at risk to new values, ahead of a last inspection.
	Fence Action = "Fence"
	// Unfence opens them again, when the update does not go on.
	Unfence Action = "Unfence"
	// Restore puts back what a write of ours took away too soon.
	Restore Action = "Restore"
	// MoveStorage changes the storage version alone.
	MoveStorage Action = "MoveStorage"
	// Migrate rewrites every object, and then trims storedVersions.
	Migrate Action = "Migrate"
	// Contract writes the source, but only stops serving the versions that it drops.
	Contract Action = "Contract"
	// CleanManagedFields takes those versions out of the objects' managedFields.
	CleanManagedFields Action = "Mend"
	// DropVersions then removes them.
	DropVersions Action = "DropVersions"
)

// Contracts reports whether the action takes away something that an older operator may need.
func (a Action) Contracts() bool { return a == MoveStorage || a == Contract || a == DropVersions }

// TouchesObjects reports whether the action reads or rewrites the CRD's objects.
func (a Action) TouchesObjects() bool { return a == Inspect || a == Migrate || a == CleanManagedFields }

// Finding is something that the source removes or tightens, with what stands in its way.
type Finding struct {
	compat.Finding
	Accepted bool
	// Backward means that it would be a step backward.
	Backward bool
	// Needed means that the source's operator cannot use the CRD until the finding is applied.
	Needed bool
	// Harm holds the update, and Loss is accepted. Each is nil if no object is known to suffer it.
	Harm, Loss *harm.Tally
}

// Decision is the next step for a CRD, and how the CRD stands meanwhile.
type Decision struct {
	Status
	Action Action
	// Write is the CRD to write, for the actions that write one.
	Write *CRD
	// DryRun is to be dry-run first, so that no step is taken toward an end that is refused.
	DryRun *CRD
	// Withdraws means that after the write the CRD may lack what other revisions need.
	Withdraws bool
	// Continues means that more steps follow the write, which have to wait for older requests.
	Continues bool
	// Guarded means that the write can prune, and is taken back if a late object turns out harmed.
	// Unfenced means that no fence keeps such an object out.
	Guarded, Unfenced bool
	// Loses means that the step does harm that a rule accepts, so a backup comes first.
	Loses bool
	// Inspected is what the step was judged by.
	Inspected Inspected
	// Part names the part of the update that the step belongs to. It is empty for the whole.
	Part string
	// Optional means that nothing depends on the step, so that its failure is only a note.
	Optional bool
	// Going are the served versions that the source takes away.
	Going []string
	// Inspection is for Inspect.
	Inspection *Inspection
	// Dropped are the versions that Migrate and CleanManagedFields take out of managedFields.
	Dropped []string

	Additions, Notes []string
}

// Differences name all that lies between the live spec and the source, but for wording.
func (d Decision) Differences() []string {
	differences := slices.Clone(d.Additions)
	for _, finding := range d.Findings {
		differences = append(differences, finding.ID())
	}
	return differences
}
