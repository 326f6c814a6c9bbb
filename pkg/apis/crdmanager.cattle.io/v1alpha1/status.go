package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// CRDPolicyStatus is what the manager last saw.
type CRDPolicyStatus struct {
	// ObservedGeneration is the generation that this status describes, or -1 before the first look.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// ServedBy is the namespace and name of the manager that serves the policy.
	// +optional
	ServedBy string `json:"servedBy,omitempty"`

	// LastServedTime is when a manager last took the policy up, or changed this status. It stands
	// still while nothing changes. "crd-manager status" tells whether the manager is alive.
	// +optional
	LastServedTime *metav1.Time `json:"lastServedTime,omitempty"`

	// LeaderElection is true if that manager holds a lease, by which others can tell that it is gone.
	// +optional
	LeaderElection *bool `json:"leaderElection,omitempty"`

	// FromPolicyFile is true if that manager replaces the spec from its --policy-file at each start.
	// +optional
	FromPolicyFile bool `json:"fromPolicyFile,omitempty"`

	// RemoveAfter is that manager's --remove-after.
	// +optional
	RemoveAfter string `json:"removeAfter,omitempty"`

	// Distribution is k3s, rke2, other or unknown.
	// +optional
	Distribution Distribution `json:"distribution,omitempty"`

	// Summary counts the CRDs by state, in one line.
	// +optional
	Summary string `json:"summary,omitempty"`

	// Revision is the --revision of the manager that wrote this status, if the policy and its
	// sources were that revision's.
	// +optional
	Revision string `json:"revision,omitempty"`

	// ReadyRevisions are the last few revisions that reached Ready, oldest first.
	// +optional
	// +listType=atomic
	ReadyRevisions []string `json:"readyRevisions,omitempty"`

	// Conditions are Ready, Synced and Degraded, with Reconciling while Ready is false and NeedsAttention
	// while Degraded is true.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// Sources has an entry for each chart and remote source that was read.
	// +optional
	// +listType=atomic
	Sources []SourceStatus `json:"sources,omitempty"`

	// CRDs has an entry for each CRD of the policy, sorted by name.
	// +optional
	// +listType=atomic
	CRDs []CRDStatus `json:"crds,omitempty"`

	// SharedNeeds holds the entries' versions and fields, each list once, if the status would
	// otherwise be too large to store.
	// +optional
	// +listType=atomic
	SharedNeeds []Needs `json:"sharedNeeds,omitempty"`

	// Notes tell of what does no harm now, and that a person should know.
	// +optional
	// +listType=atomic
	Notes []Note `json:"notes,omitempty"`
}

// Note is something that a person should know about a policy.
type Note struct {
	// Reason is Retired, ObjectsForbidden or SourceWarning.
	Reason string `json:"reason"`

	// Subject is the CRD or the API group that the note is about.
	// +optional
	Subject string `json:"subject,omitempty"`

	// Message is the cause and the next step.
	Message string `json:"message"`
}

// CRDStatus is the state of one CRD under a policy.
type CRDStatus struct {
	// Name is the CRD's name.
	Name string `json:"name"`

	// UID is the CRD's UID, or the last one seen while it is missing.
	// +optional
	UID types.UID `json:"uid,omitempty"`

	// Mode is the mode in force, which is Require for a CRD of the distribution.
	// +optional
	Mode Mode `json:"mode,omitempty"`

	// State sums the CRD up in a word.
	State State `json:"state"`

	// Ready is true when the CRD is usable now.
	Ready bool `json:"ready"`

	// Optional CRDs do not hold the policy's Ready back.
	// +optional
	Optional bool `json:"optional,omitempty"`

	// Versions are what a gate must find served. None means any.
	// +optional
	// +listType=atomic
	Versions []string `json:"versions,omitempty"`

	// Fields are what a gate must find in the live schema, from the rule.
	// +optional
	// +listType=atomic
	Fields []string `json:"fields,omitempty"`

	// LastReady is what the CRD served when it was last ready, if it is not ready now. The gates
	// of earlier revisions check this.
	// +optional
	LastReady *Needs `json:"lastReady,omitempty"`

	// SharedNeeds is the position, from 1, of Versions and Fields in the status's sharedNeeds.
	// +optional
	SharedNeeds int `json:"sharedNeeds,omitempty"`

	// SharedLastReady is the position, from 1, of LastReady in the status's sharedNeeds.
	// +optional
	SharedLastReady int `json:"sharedLastReady,omitempty"`

	// Behind is true when a managed CRD lacks a version, field, type or subresource of its source.
	// +optional
	Behind bool `json:"behind,omitempty"`

	// Direction says how the source was judged against the live CRD, when it was adopted or the
	// source last changed.
	// +optional
	Direction Direction `json:"direction,omitempty"`

	// DirectionSign is the evidence for Direction.
	// +optional
	DirectionSign string `json:"directionSign,omitempty"`

	// Fenced are the first few paths at which an update has closed the schema to new values.
	// +optional
	// +listType=atomic
	Fenced []string `json:"fenced,omitempty"`

	// Provided holds digests of the spec that the distribution last wrote, for a CRD of its own.
	// +optional
	Provided string `json:"provided,omitempty"`

	// Generation is the CRD's generation when it was judged.
	// +optional
	Generation int64 `json:"generation,omitempty"`

	// Owned is true when the CRD is this policy's.
	Owned bool `json:"owned"`

	// Owner is this policy, another one, a Helm release, Flux, a field manager or the like.
	// +optional
	Owner string `json:"owner,omitempty"`

	// Protection is what is really in force: None, Markers or Enforced.
	// +optional
	Protection Protection `json:"protection,omitempty"`

	// SchemaProtection says whether protect: Schema is in force, if a rule asks for it: Enforced,
	// Inactive or NotApplicable. Message has the cause.
	// +optional
	SchemaProtection SchemaProtection `json:"schemaProtection,omitempty"`

	// Reason is the cause of the state, as a constant for programs.
	// +optional
	Reason string `json:"reason,omitempty"`

	// Message is the cause and the next step, for people.
	// +optional
	Message string `json:"message,omitempty"`

	// Degraded is true when a person should look at this CRD.
	// +optional
	Degraded bool `json:"degraded,omitempty"`

	// Findings are the differences that remain between the source and the live CRD, the harmful
	// ones first. The list is capped; "crd-manager plan --policy" shows all.
	// +optional
	// +listType=atomic
	Findings []Finding `json:"findings,omitempty"`

	// Kept is what the CRD has beyond its source, and why. The list is capped.
	// +optional
	// +listType=atomic
	Kept []Kept `json:"kept,omitempty"`

	// RemoveAt is when the wait ends, after which what is kept goes if nothing holds its release.
	// +optional
	RemoveAt *metav1.Time `json:"removeAt,omitempty"`

	// Spent are the rule's accepts that have been used, and no longer count. The list is capped.
	// +optional
	// +listType=atomic
	Spent []string `json:"spent,omitempty"`

	// Record is a copy of the CRD's record, from which what is kept is put back if the CRD is replaced or deleted.
	// +optional
	Record string `json:"record,omitempty"`

	// RecreatedAt is when the CRD last came back under a new UID, without its objects.
	// +optional
	RecreatedAt *metav1.Time `json:"recreatedAt,omitempty"`

	// Migration is the progress of rewriting stored objects.
	// +optional
	Migration *Migration `json:"migration,omitempty"`
}

// Needs are what a gate checks of a CRD.
type Needs struct {
	// Versions must be served. None means any.
	// +optional
	// +listType=atomic
	Versions []string `json:"versions,omitempty"`

	// Fields must exist in the live schema.
	// +optional
	// +listType=atomic
	Fields []string `json:"fields,omitempty"`
}

// Finding is one difference between a source and a live CRD. It never holds an object's values.
type Finding struct {
	// ID is Kind:path or Kind:version, as a rule's accept takes it.
	ID string `json:"id"`

	// Accept is what a rule has to list to accept the finding, if it is held.
	// +optional
	Accept string `json:"accept,omitempty"`

	// Message says what differs.
	// +optional
	Message string `json:"message,omitempty"`

	// Count is the number of stored objects that the change would harm.
	// +optional
	Count int `json:"count,omitempty"`

	// Objects names the first few of them, as namespace/name.
	// +optional
	// +listType=atomic
	Objects []string `json:"objects,omitempty"`
}

// Kept is one thing that a CRD has beyond its source.
type Kept struct {
	// ID is that of the finding which would take it away.
	ID string `json:"id"`

	// Reason is why it is kept.
	Reason KeptReason `json:"reason"`
}

// KeptReason is why a CRD has something beyond its source.
type KeptReason string

const (
	// KeptWaiting goes at the CRD's removeAt.
	KeptWaiting KeptReason = "Waiting"
	// KeptReleaseHeld waits for another finding of the CRD, or another CRD of its release.
	KeptReleaseHeld KeptReason = "ReleaseHeld"
	// KeptObjectsHarmed is in use by stored objects.
	KeptObjectsHarmed KeptReason = "ObjectsHarmed"
	// KeptFreeForm keeps undeclared keys, which no fence can refuse, until a rule accepts the finding.
	KeptFreeForm KeptReason = "FreeForm"
	// KeptByRule stays because of the rule's versions, or its removeAfter: never.
	KeptByRule KeptReason = "Rule"
	// KeptOtherSource is still needed by another source that ships the CRD.
	KeptOtherSource KeptReason = "OtherSource"
	// KeptHelmRelease waits for a Helm release: to be deployed, or to name another version in its manifest.
	KeptHelmRelease KeptReason = "HelmRelease"
	// KeptAhead stays because the source is not known to be the newer.
	KeptAhead KeptReason = "Ahead"
)

// Migration counts rewritten objects.
type Migration struct {
	// Done is the number of objects rewritten so far.
	Done int `json:"done"`
	// Total is the number of objects to rewrite, as far as is known.
	Total int `json:"total"`
}

// State sums a CRD up in a word.
type State string

const (
	// StateCurrent is a CRD of ours that has all of its source, and leaves nothing for a person to do.
	StateCurrent State = "Current"
	// StateAhead is a CRD of ours that holds all of its source, and more that is not ours to remove.
	StateAhead State = "Ahead"
	// StateForeign is someone else's CRD.
	StateForeign State = "Foreign"
	// StateMissing is an absent CRD that is not ours to create.
	StateMissing State = "Missing"
	// StatePending is a CRD on which work is under way: it is being written, or its objects are being read.
	StatePending State = "Pending"
	// StateMigrating is a CRD whose stored objects are being rewritten.
	StateMigrating State = "Migrating"
	// StateBlocked is a CRD whose remaining update would do harm, or could not be checked.
	StateBlocked State = "Blocked"
	// StateRejected is a CRD that the API server refuses.
	StateRejected State = "Rejected"
	// StateContested is a CRD on which another writer keeps undoing our writes.
	StateContested State = "Contested"
	// StateTerminating is a CRD that is being deleted.
	StateTerminating State = "Terminating"
)

// Direction is how a source stands to the live CRD.
type Direction string

const (
	// DirectionNewer means that all that is live may be removed, if that harms no object.
	DirectionNewer Direction = "Newer"
	// DirectionOlder means that nothing is removed or tightened.
	DirectionOlder Direction = "Older"
	// DirectionUnknown means that only what our own sources brought may be removed.
	DirectionUnknown Direction = "Unknown"
)

// Protection is the protection against deletion that is really in force.
type Protection string

const (
	// ProtectionNone means that any tool may prune the CRD.
	ProtectionNone Protection = "None"
	// ProtectionMarkers means that tools which read prune markers leave the CRD.
	ProtectionMarkers Protection = "Markers"
	// ProtectionEnforced means that the API server refuses to delete the CRD.
	ProtectionEnforced Protection = "Enforced"
)

// Distribution is the kind of Kubernetes that the manager runs on.
type Distribution string

const (
	// DistributionK3s provides helmcharts and helmchartconfigs itself.
	DistributionK3s Distribution = "k3s"
	// DistributionRKE2 provides helmcharts and helmchartconfigs itself.
	DistributionRKE2 Distribution = "rke2"
	// DistributionOther provides no CRD.
	DistributionOther Distribution = "other"
	// DistributionUnknown is treated as if it provided those two.
	DistributionUnknown Distribution = "unknown"
)

// SchemaProtection says whether protect: Schema is really in force.
type SchemaProtection string

const (
	// SchemaEnforced means that the API server calls the webhook, which keeps the CRD's schema.
	SchemaEnforced SchemaProtection = "Enforced"
	// SchemaInactive means that another writer can narrow the CRD for now.
	SchemaInactive SchemaProtection = "Inactive"
	// SchemaNotApplicable is for a CRD that is neither the policy's nor the distribution's.
	SchemaNotApplicable SchemaProtection = "NotApplicable"
)
