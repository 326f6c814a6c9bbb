package v1alpha1

// The labels and annotations that crd-manager reads and writes on CRDs.
const (
	// LabelPolicy names the policy that owns the CRD.
	LabelPolicy = "crdmanager.cattle.io/policy"
	// LabelProtect, when "true", makes the chart's guard refuse to delete the CRD.
	LabelProtect = "crdmanager.cattle.io/protect"
	// AnnotationAllowDelete, when "true", lets a delete through the guard.
	AnnotationAllowDelete = "crdmanager.cattle.io/allow-delete"
	// LabelProtectSchema, when "true", has the chart's webhook see updates of the CRD.
	LabelProtectSchema = "crdmanager.cattle.io/protect-schema"
	// AnnotationAllowNarrowing, when "true", lets any update through that webhook.
	AnnotationAllowNarrowing = "crdmanager.cattle.io/allow-narrowing"
	// AnnotationChecked names the generation at which a person found a distribution's CRD sound.
	AnnotationChecked = "crdmanager.cattle.io/checked-generation"
	// AnnotationRecord holds which sources were applied to the CRD, and what came from them.
	AnnotationRecord = "crdmanager.cattle.io/record"
	// AnnotationChart is NAME-VERSION of the newest chart source, or parent chart, that was applied to the CRD.
	AnnotationChart = "crdmanager.cattle.io/chart"
	// AnnotationVersion is OWNER/VERSION of the newest release that was applied to the CRD with ensure.Version.
	AnnotationVersion = "crdmanager.cattle.io/version"
	// AnnotationMarkers lists the prune markers that crd-manager set, so that it removes no others.
	AnnotationMarkers = "crdmanager.cattle.io/markers"
)

// AnnotationRevision names the revision that a policy or a source ConfigMap belongs to.
const AnnotationRevision = "crdmanager.cattle.io/revision"

// AnnotationParentChart is NAME/VERSION of the chart whose files a source ConfigMap holds.
const AnnotationParentChart = "crdmanager.cattle.io/parent-chart"

// LabelGuard is "true" on the ValidatingAdmissionPolicy and binding that are a delete guard.
const LabelGuard = "crdmanager.cattle.io/guard"

// DefaultName is the name of the built-in policy, and of a manager that was given none.
const DefaultName = "default"
