package v1alpha1

// Condition types of a CRDPolicy.
const (
	// ConditionReady is true when every CRD that is not optional is usable.
	ConditionReady = "Ready"
	// ConditionSynced is true when every managed CRD is Current, or is someone else's and in no trouble.
	ConditionSynced = "Synced"
	// ConditionDegraded is true when a person should look.
	ConditionDegraded = "Degraded"
	// ConditionReconciling is present while Ready is false. kstatus readers wait on it.
	ConditionReconciling = "Reconciling"
)

// Reasons of a policy's conditions. Degraded also takes the reason of the first CRD in trouble.
const (
	// ReasonAllReady: every required CRD is usable.
	ReasonAllReady = "AllReady"
	// ReasonCRDsNotReady: the message names the CRDs that are not usable.
	ReasonCRDsNotReady = "CRDsNotReady"
	// ReasonAllCurrent: every managed CRD matches its source.
	ReasonAllCurrent = "AllCurrent"
	// ReasonCRDsNotCurrent: the message names the managed CRDs that differ from their source.
	ReasonCRDsNotCurrent = "CRDsNotCurrent"
	// ReasonHealthy: nothing needs a person.
	ReasonHealthy = "Healthy"
	// ReasonSourceFailed: a source cannot be read, so the policy writes nothing.
	ReasonSourceFailed = "SourceFailed"
	// ReasonRuleMatchesNothing: a glob matches no CRD of the policy.
	ReasonRuleMatchesNothing = "RuleMatchesNothing"
	// ReasonRevisionMismatch: the policy or a source belongs to a revision whose manager is not at work.
	ReasonRevisionMismatch = "RevisionMismatch"
)

// Reasons of a policy's notes.
const (
	// NoteRetired: a CRD has the policy's label, and is no longer in the policy.
	NoteRetired = "Retired"
	// NoteObjectsForbidden: the manager may not read or rewrite the objects of a managed API group.
	NoteObjectsForbidden = "ObjectsForbidden"
	// NoteSourceWarning: part of a source was passed over, and may have been meant.
	NoteSourceWarning = "SourceWarning"
	// NoteReleaseIncomplete: a Helm release may have more CRDs, in subcharts or in a record that cannot be read.
	NoteReleaseIncomplete = "ReleaseIncomplete"
)

// Reasons of one CRD's state.
const (
	// ReasonUpToDate: the live spec has all of the source.
	ReasonUpToDate = "UpToDate"
	// ReasonPresent: the CRD exists, and the mode asks for no more.
	ReasonPresent = "Present"
	// ReasonOlderSource: the source is older than the live CRD, so nothing is taken away.
	ReasonOlderSource = "OlderSource"
	// ReasonForeignAdditions: the update would remove what someone else put there.
	ReasonForeignAdditions = "ForeignAdditions"
	// ReasonProvidedByDistribution: k3s or rke2 installs the CRD.
	ReasonProvidedByDistribution = "ProvidedByDistribution"
	// ReasonDistributionUnknown: the CRD may be the distribution's, so it gets no write.
	ReasonDistributionUnknown = "DistributionUnknown"
	// ReasonDistributionOverwritten: someone other than the distribution last wrote its CRD.
	ReasonDistributionOverwritten = "DistributionOverwritten"
	// ReasonClaimed: another installer or policy claims the CRD.
	ReasonClaimed = "Claimed"
	// ReasonLeftToHelm: the CRD is in a chart's templates, so Helm is to create it.
	ReasonLeftToHelm = "LeftToHelm"
	// ReasonOwnerGone: the CRD belongs to another policy, whose manager is not running.
	ReasonOwnerGone = "OwnerGone"
	// ReasonNotAdopted: nobody claims the CRD, and the rule does not adopt it.
	ReasonNotAdopted = "NotAdopted"
	// ReasonRequired: the rule leaves installing the CRD to someone else.
	ReasonRequired = "Required"
	// ReasonRequirementNotMet: a version or field that the rule needs is not served.
	ReasonRequirementNotMet = "RequirementNotMet"
	// ReasonNoSource: the rule manages a CRD that no source defines.
	ReasonNoSource = "NoSource"
	// ReasonSuspended: a write is due, and the policy or manager is suspended.
	ReasonSuspended = "Suspended"
	// ReasonWriting: a write is about to be made.
	ReasonWriting = "Writing"
	// ReasonNotServed: the API server does not serve the CRD.
	ReasonNotServed = "NotServed"
	// ReasonInspecting: stored objects are being read to judge the rest of the update.
	ReasonInspecting = "Inspecting"
	// ReasonObjectsHarmed: the rest of the update would harm stored objects.
	ReasonObjectsHarmed = "ObjectsHarmed"
	// ReasonReleaseNotReady: the CRD is only expanded, until every CRD of its release can be made ready.
	ReasonReleaseNotReady = "ReleaseNotReady"
	// ReasonRemovalPending: a finding cannot be applied until what the CRD keeps is removed.
	ReasonRemovalPending = "RemovalPending"
	// ReasonOldValuesRemain: objects hold values of a type that has changed, and those cannot be removed.
	ReasonOldValuesRemain = "OldValuesRemain"
	// ReasonInspectionFailed: stored objects cannot be read.
	ReasonInspectionFailed = "InspectionFailed"
	// ReasonObjectsUnreadable: the objects cannot be listed, by anyone.
	ReasonObjectsUnreadable = "ObjectsUnreadable"
	// ReasonBackupFailed: an accepted loss waits for its backup.
	ReasonBackupFailed = "BackupFailed"
	// ReasonFenced: someone else's update has closed a field to new values.
	ReasonFenced = "Fenced"
	// ReasonConversionUnavailable: the conversion webhook does not answer.
	ReasonConversionUnavailable = "ConversionUnavailable"
	// ReasonRewritingObjects: stored objects are being rewritten.
	ReasonRewritingObjects = "RewritingObjects"
	// ReasonMigrationFailed: an object could not be rewritten, so the old version stays.
	ReasonMigrationFailed = "MigrationFailed"
	// ReasonInvalid: the API server refuses the definition.
	ReasonInvalid = "Invalid"
	// ReasonAdmissionDenied: an admission webhook or policy denies the write.
	ReasonAdmissionDenied = "AdmissionDenied"
	// ReasonTooLarge: the CRD, or the policy's status, is past a size limit of the API server.
	ReasonTooLarge = "TooLarge"
	// ReasonNameConflict: another CRD of the group has one of these names.
	ReasonNameConflict = "NameConflict"
	// ReasonForbidden: the manager lacks a permission.
	ReasonForbidden = "Forbidden"
	// ReasonRequestFailed: a request to the API server keeps failing, and is being retried.
	ReasonRequestFailed = "RequestFailed"
	// ReasonRivalWriter: another writer keeps undoing ours.
	ReasonRivalWriter = "RivalWriter"
	// ReasonDeleting: the CRD is being deleted.
	ReasonDeleting = "Deleting"
)

// Rancher and Fleet show a condition as an error if it has this reason. Stalled would do so too,
// but would fail Flux's health check of a policy that is Ready.
const (
	// ConditionNeedsAttention is there while Degraded is true, with its message.
	ConditionNeedsAttention = "NeedsAttention"
	// ReasonError is its reason.
	ReasonError = "Error"
)
