package plan

// Action is one step for a CRD. An update takes those that it needs, in about the order given.
type Action string

const (
	// NoOp means that nothing is left to do, or that nothing may be done.
	NoOp Action = ""
	// Create makes a missing CRD.
	Create Action = "Create"
	// Mark changes labels and annotations alone.
	Mark Action = "Mark"
	// Record changes our record alone.
	Record Action = "Record"
	// Expand writes what the source adds, relaxes or rewords.
	Expand Action = "Expand"
	// AcceptNames sets the condition NamesAccepted, once the API server has accepted every name.
	AcceptNames Action = "AcceptNames"
	// Inspect reads the stored objects.
	Inspect Action = "Inspect"
	// DryRun asks the API server whether it would take the spec that the next steps lead to.
	DryRun Action = "DryRun"
	// FindHelmUsers looks for Helm releases that need the versions that go.
	FindHelmUsers Action = "FindHelmUsers"
	// AwaitRelease waits for the other CRDs of the release.
	AwaitRelease Action = "AwaitRelease"
	// Fence closes the fields at risk to new values, ahead of a last inspection.
	Fence Action = "Fence"
	// Unfence opens them again, when the update does not go on.
	Unfence Action = "Unfence"
	// BackUp saves the objects that an accepted finding harms.
	BackUp Action = "BackUp"
	// MoveStorage changes the storage version alone.
	MoveStorage Action = "MoveStorage"
	// Migrate rewrites every object, and then trims storedVersions.
	Migrate Action = "Migrate"
	// Contract applies findings. Of a version that goes, it only ends the serving.
	Contract Action = "Contract"
	// CleanManagedFields takes those versions out of the objects' managedFields. Its value is in JSON and metrics.
	CleanManagedFields Action = "Mend"
	// DropVersions then removes them.
	DropVersions Action = "DropVersions"
	// RemoveOldValues takes the values out of the objects whose change of type was accepted.
	RemoveOldValues Action = "RemoveOldValues"
	// Verify lists the objects under a spec that we wrote.
	Verify Action = "Verify"
	// Restore puts back a dropped version at which an object turns out to be stored.
	Restore Action = "Restore"
)

// Contracts reports whether the action applies findings.
func (a Action) Contracts() bool { return a == MoveStorage || a == Contract || a == DropVersions }

// ReadsObjects reports whether the action judges the CRD's objects.
func (a Action) ReadsObjects() bool { return a == Inspect || a == BackUp }

// RewritesObjects reports whether the action writes them.
func (a Action) RewritesObjects() bool {
	return a == Migrate || a == CleanManagedFields || a == RemoveOldValues
}

// TouchesObjects reports whether the action does either.
func (a Action) TouchesObjects() bool { return a.ReadsObjects() || a.RewritesObjects() }
