package oneshot

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/reconcile"
	"github.com/crd-manager/crd-manager/pkg/internal/status"
)

// Report is where a plan or an apply ended.
type Report struct {
	DryRun, Strict bool
	Origin         plan.Origin
	CRDs           []CRD
	// Unmatched are the globs that match nothing.
	Unmatched []string
	Notes     []v1alpha1.Note
	// Skipped counts the objects of other kinds in the sources.
	Skipped int

	// managerFails means that the policy's manager has a trouble that is no one CRD's.
	managerFails bool
}

// CRD is one CRD of a report.
type CRD struct {
	reconcile.Result
	Policy     string
	OK, Behind bool
	// Published is set if the result is the one that the policy's manager published.
	Published *v1alpha1.CRDStatus
}

// OK reports whether every required CRD is, or would be, ready, and none is in trouble.
func (r *Report) OK() bool {
	isIncomplete := slices.ContainsFunc(r.Notes, func(note v1alpha1.Note) bool { return note.Reason == v1alpha1.NoteReleaseIncomplete })
	return !r.managerFails && (!r.Strict || !isIncomplete) && len(r.Unmatched) == 0 &&
		!slices.ContainsFunc(r.CRDs, func(crd CRD) bool { return !crd.OK })
}

// Err returns a failure that left no way to find out.
func (r *Report) Err() error {
	for _, crd := range r.CRDs {
		if crd.Err != nil {
			return crd.Err
		}
	}
	return nil
}

// A plan runs under another account and on another machine than the policy's manager, and its dry
// runs reach no store. So it cannot see these.
var seenByManagerAlone = []string{
	v1alpha1.ReasonForbidden, v1alpha1.ReasonAdmissionDenied, v1alpha1.ReasonTooLarge, v1alpha1.ReasonInvalid, v1alpha1.ReasonNameConflict,
	v1alpha1.ReasonMigrationFailed, v1alpha1.ReasonConversionUnavailable, v1alpha1.ReasonRequestFailed, v1alpha1.ReasonRivalWriter,
	v1alpha1.ReasonBackupFailed, v1alpha1.ReasonObjectsUnreadable, v1alpha1.ReasonSourceFailed, v1alpha1.ReasonSuspended,
}

// isJudged reports whether a manager has published a status of the policy's present spec.
func isJudged(policy *v1alpha1.CRDPolicy) bool {
	return policy.Status.ServedBy != "" && policy.Status.ObservedGeneration == policy.Generation
}

// add takes in a job's results, with the manager's own in the place of any that it cannot reach.
func (r *Report) add(job Job, results []reconcile.Result, unmatched []v1alpha1.Rule, notes []v1alpha1.Note) {
	entries := job.Policy.Status.ByName()
	for _, result := range results {
		crd := CRD{Result: result, Behind: result.IsBehind() || result.Mode != v1alpha1.ModeManage && len(result.Gaps) > 0}
		if entry := entries[result.Name]; isJudged(job.Policy) && !result.Degraded && entry.Reason != result.Reason &&
			slices.Contains(seenByManagerAlone, entry.Reason) {
			crd = published(entry)
			crd.Additions, crd.Changes = result.Additions, result.Changes
		}
		r.addCRD(job.Policy.Name, crd)
	}
	for _, rule := range unmatched {
		r.Unmatched = append(r.Unmatched, rule.Name)
	}
	if r.Skipped += job.Files.Skipped; isJudged(job.Policy) {
		r.addManagersNotes(job.Policy)
	} else {
		r.Notes = slices.Concat(r.Notes, job.Files.Notes, notes)
	}
}

// addPublished takes in a policy whose sources only its manager can read.
func (r *Report) addPublished(policy *v1alpha1.CRDPolicy, why error) {
	for _, entry := range policy.Status.Entries() {
		r.addCRD(policy.Name, published(entry))
	}
	r.addManagersNotes(policy)
	r.Notes = append(r.Notes, v1alpha1.Note{
		Reason: "SourceNotHere",
		Message: "This is the manager's own result, since the sources cannot be read here: " + why.Error() +
			". For a full plan, give --bundle-dir a copy of its folders, and log in to its servers with Helm.",
	})
}

func (r *Report) addCRD(policy string, crd CRD) {
	crd.Policy, crd.OK = policy, (crd.Ready || crd.Optional) && (!crd.Degraded || crd.Advisory) && crd.State != v1alpha1.StateBlocked
	if r.Strict && (crd.Degraded || crd.Behind || crd.State != v1alpha1.StateCurrent && crd.Mode != v1alpha1.ModeRequire) {
		crd.OK = false
	}
	if crd.Unserved && !crd.Optional || r.Strict && r.DryRun && crd.IsUnchecked() {
		crd.OK = false
	}
	r.CRDs = append(r.CRDs, crd)
}

func (r *Report) addManagersNotes(policy *v1alpha1.CRDPolicy) {
	if degraded := meta.FindStatusCondition(policy.Status.Conditions, v1alpha1.ConditionDegraded); degraded != nil &&
		status.IsAboutPolicy(degraded.Reason) {
		r.Notes = append(r.Notes, v1alpha1.Note{Reason: degraded.Reason, Message: "The manager says: " + degraded.Message})
		r.managerFails = degraded.Reason != v1alpha1.ReasonRevisionMismatch
	}
	r.Notes = append(r.Notes, policy.Status.Notes...)
}

func published(entry v1alpha1.CRDStatus) CRD {
	return CRD{Published: &entry, Behind: entry.Behind, Result: reconcile.Result{Status: plan.Status{
		Name: entry.Name, Ready: entry.Ready, Optional: entry.Optional, Owned: entry.Owned, Owner: entry.Owner,
		Mode: entry.Mode, State: entry.State, Reason: entry.Reason, Message: entry.Message, Degraded: entry.Degraded,
		Kept: entry.Kept, RemoveAt: ptr.Deref(entry.RemoveAt, metav1.Time{}).Time,
		Judged:   marks.Judgement{Direction: entry.Direction, Sign: entry.DirectionSign},
		Advisory: entry.State == v1alpha1.StateForeign && entry.Reason != v1alpha1.ReasonDistributionOverwritten,
	}}}
}
