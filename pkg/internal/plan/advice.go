package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/kube/refusal"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// ManualPolicy is the name of the policy that files on the command line act as.
const ManualPolicy = "manual"

// Origin is where a policy's rules come from, and so where advice has to send its author.
type Origin int

const (
	// FromPolicy is a CRDPolicy that a person edits.
	FromPolicy Origin = iota
	// FromPolicyFile is a manager's --policy-file, which replaces the live spec at each start.
	FromPolicyFile
	// FromFlags is the command line.
	FromFlags
	// FromGo is a call of ensure.CRDs.
	FromGo
)

// Place names where a rule is to be changed.
func (o Origin) Place() string {
	if o == FromPolicyFile {
		return "the manager's --policy-file (the chart's policy.rules), since edits to the live policy are undone at its next start"
	}
	return "the policy"
}

func (desired Desired) toAccept(id string) string {
	if desired.Origin == FromGo {
		return fmt.Sprintf("pass the option ensure.Accept(%q, %q)", desired.Name, id)
	}
	if desired.Origin == FromFlags {
		return "pass --accept " + prose.ShellQuote(desired.Name+"="+id)
	}
	return fmt.Sprintf("accept %q in %s", id, desired.Origin.Place())
}

func (desired Desired) toAdopt(adopt v1alpha1.Adopt) string {
	if desired.Origin == FromGo {
		return "pass the option ensure.Adopt" + string(adopt) + "()"
	}
	if desired.Origin == FromFlags {
		return "pass --adopt " + string(adopt)
	}
	return desired.toSet("adopt: " + string(adopt))
}

func (desired Desired) toAssumeNewer() string {
	if desired.Origin == FromGo {
		return "pass the option ensure.AssumeNewer()"
	}
	if desired.Origin == FromFlags {
		return "pass --assume-newer"
	}
	return desired.toSet("assumeNewer: true")
}

func (desired Desired) toRollBack() string {
	if desired.Origin == FromGo {
		return "pass the option ensure.Rollback()"
	}
	if desired.Origin == FromFlags {
		return "pass --rollback"
	}
	if desired.Rollback {
		return "take rollback, which has been used, out of " + desired.Origin.Place() + ", and then set it again"
	}
	return desired.toSet("rollback: true")
}

// ToKeepVersion is the step for a version that goes, and that clients still use. A real run
// with no wait leaves no time to keep it.
func (desired Desired) ToKeepVersion(version string, isDryRun bool) string {
	const move = "Move those clients to a newer version"
	switch {
	case desired.Origin == FromGo, desired.RemoveAfter == 0 && !isDryRun:
		return move
	case desired.Origin == FromFlags:
		return move + ", or keep this one served with --remove-after=never"
	}
	return move + ", or to keep this one served, " + desired.toSet("versions: ["+version+"]")
}

func (desired Desired) toSet(setting string) string {
	return "set " + setting + " in " + desired.Origin.Place()
}

// Failure is a request that failed while a decision was carried out.
type Failure struct {
	refusal.Refusal
	// Object is the object that could not be rewritten, if that is what failed.
	Object string
	// OtherObjects counts those that were refused too.
	OtherObjects int
	// SourceIsValid means that the server takes the source, and refused a spec that we composed.
	SourceIsValid bool
}

// Failed returns how a failure leaves the CRD: the server's reason, and a step that gets past it.
func Failed(desired Desired, observed Observation, d Decision, f Failure) Status {
	troubled := func(state v1alpha1.State, reason, format string, args ...any) Status {
		return d.Troubled(state, reason, fmt.Sprintf(format, args...))
	}
	waiting := v1alpha1.StateBlocked
	if observed.Live == nil {
		waiting = v1alpha1.StatePending
	}
	switch {
	case f.Cause == refusal.Transient:
		return troubled(waiting, v1alpha1.ReasonRequestFailed, "A request failed, and is tried again: %s.", f.Reason)
	case f.Cause == refusal.AdmissionFailed:
		return troubled(waiting, v1alpha1.ReasonRequestFailed,
			"An admission webhook does not answer, so the write is tried again: %s. Bring it back, or delete its webhook configuration.", f.Reason)
	case f.Cause == refusal.ConversionFailed:
		return failedConversion(desired, observed, d, f)
	case f.Cause == refusal.Unreadable:
		state := d.State
		if d.Action != NoOp && d.Action != Verify {
			state = v1alpha1.StateBlocked
		}
		return troubled(state, v1alpha1.ReasonObjectsUnreadable, "The objects cannot be listed: %s. "+
			"If they are stored at a version that the CRD no longer has, put that version back; crd-manager then moves them.", f.Reason)
	case f.Cause == refusal.Forbidden && d.Action.TouchesObjects() && !f.isAboutCRD():
		return troubled(v1alpha1.StateBlocked, v1alpha1.ReasonForbidden, "The rest of the update waits: %s. %s", f.Reason,
			desired.ToGrantObjects(desired.Name))
	case f.Object != "":
		return troubled(v1alpha1.StateBlocked, v1alpha1.ReasonMigrationFailed,
			"The old version stays, because an object cannot be rewritten: %s: %s. %s",
			prose.List([]string{f.Object}, 1, 1+f.OtherObjects), f.Reason, objectAdvice[f.Cause])
	case f.Cause == refusal.Invalid && f.SourceIsValid:
		return troubled(v1alpha1.StateRejected, v1alpha1.ReasonInvalid,
			"The source is valid, but the API server refuses the spec that crd-manager needs on the way to it: %s. "+
				"Update in two steps: first with a source that only removes and tightens, then with this one.", f.Reason)
	}
	reason, step := desired.adviceOnCRD(observed, f.Cause)
	return troubled(v1alpha1.StateRejected, reason, "The API server refuses the CRD: %s. %s", f.Reason, step)
}

func failedConversion(desired Desired, observed Observation, d Decision, f Failure) Status {
	status := d.Troubled(v1alpha1.StateBlocked, v1alpha1.ReasonConversionUnavailable, "The rest of the update waits. "+deadWebhook(f.Reason))
	if i := slices.IndexFunc(d.Findings, func(f Finding) bool { return f.Kind == compat.ConversionChanged }); i >= 0 {
		status.Message += " If it is gone for good, " + desired.toAccept(d.Findings[i].Accept) + "."
	}
	// A dead webhook must not shut the gate of the operator that serves it. One that answers is running.
	status.Unusable = status.Unusable || f.IsWebhooksAnswer() && storesAtUnknownVersion(desired, observed)
	return status
}

// isAboutCRD tells a refused trim of storedVersions from a refused rewrite.
func (f Failure) isAboutCRD() bool {
	return strings.Contains(f.Reason, `resource "customresourcedefinitions`)
}

var objectAdvice = map[refusal.Cause]string{
	refusal.AdmissionDenied:     "Change the object so that admission allows it, or exempt crd-manager's account from that check.",
	refusal.Altered:             "Have admission leave those values, or exempt crd-manager's account from it.",
	refusal.Invalid:             "Correct the object there, or delete it.",
	refusal.NamespaceGone:       "Bring the namespace back with kubectl create namespace, and try again.",
	refusal.TooLarge:            "Make the object smaller.",
	refusal.AnnotationsTooLarge: "Make the object's annotations smaller.",
}

// ObjectAdvice is the step that gets an object rewritten, if one is known.
func ObjectAdvice(cause refusal.Cause) string { return objectAdvice[cause] }

// ToGrantObjects is the step that lets crd-manager read and rewrite the objects of a CRD or a group.
func (desired Desired) ToGrantObjects(what string) string {
	step := "Let this account get, list, watch and update " + what
	if desired.Origin == FromFlags || desired.Origin == FromGo {
		return step + "."
	}
	return step + fmt.Sprintf(`; "crd-manager rbac --policy %s" prints the chart's values for that, or a ClusterRole.`, desired.Policy)
}

func (desired Desired) adviceOnCRD(observed Observation, cause refusal.Cause) (reason, step string) {
	switch cause {
	case refusal.Forbidden:
		return v1alpha1.ReasonForbidden, "Grant that permission."
	case refusal.OwnerReference:
		return v1alpha1.ReasonForbidden, fmt.Sprintf("Adopting it clears its owner references, which here takes the right to delete CRDs. "+
			`crd-manager must not have that right, so clear them yourself: kubectl patch crd %s --type=merge -p `+
			`'{"metadata":{"ownerReferences":null}}'`, desired.Name)
	case refusal.AdmissionDenied:
		return v1alpha1.ReasonAdmissionDenied, "Change the source so that admission allows it, or exempt crd-manager's account from that check."
	case refusal.TooLarge:
		return v1alpha1.ReasonTooLarge, "It is past the size limit of the cluster's store, 1.5 MiB by default. " +
			"Shorten the source's descriptions, as controller-gen's crd:maxDescLen does."
	case refusal.AnnotationsTooLarge:
		if key, size := largestAnnotation(observed.Live); size > 0 && (desired.Source == nil || desired.Source.Annotations[key] == "") {
			return v1alpha1.ReasonTooLarge, fmt.Sprintf(
				"Its annotations leave no room for ours. Remove the largest: kubectl annotate crd %s %s-", desired.Name, key,
			)
		}
		return v1alpha1.ReasonTooLarge, "Shorten the source's annotations."
	default:
		return v1alpha1.ReasonInvalid, "Correct the source."
	}
}

func largestAnnotation(live *CRD) (key string, size int) {
	if live == nil {
		return "", 0
	}
	for name, value := range live.Annotations {
		if len(value) > size && name != v1alpha1.AnnotationRecord {
			key, size = name, len(value)
		}
	}
	return key, size
}

func deadWebhook(reason string) string {
	return fmt.Sprintf(
		"Objects cannot be converted: %s. Bring back the operator that serves the webhook, or correct its address or caBundle in the CRD.",
		reason,
	)
}

// Contested returns the status on a CRD whose repairs are being slowed down.
func Contested(desired Desired, status Status, manager string) Status {
	who := "Another writer"
	if manager != "" {
		who = fmt.Sprintf("Field manager %q", manager)
	}
	if !status.Owned {
		return status.Troubled(
			v1alpha1.StateContested,
			v1alpha1.ReasonRivalWriter,
			fmt.Sprintf("%s keeps removing our protection marks, so they are put back less often. "+
				"Add them to the manifest that it applies (%s), or %s.", who, marks.ProtectionMarks(), desired.toSet("protect: None")),
		)
	}
	giveUp := "mode: Require"
	if desired.Protect != "" && desired.Protect != v1alpha1.ProtectNone {
		giveUp += " and protect: None"
	}
	return status.Troubled(
		v1alpha1.StateContested,
		v1alpha1.ReasonRivalWriter,
		fmt.Sprintf("%s keeps undoing our writes, so repairs are slowed down. Stop it from installing this CRD, or %s.", who,
			desired.toSet(giveUp)),
	)
}

// ToSaveElsewhere is the step past a backup that fails.
func (desired Desired) ToSaveElsewhere() string {
	const yourself = "or save the objects yourself and "
	switch {
	case desired.Origin == FromGo:
		return "Name a file that can be written with ensure.Backup, " + yourself + "pass ensure.NoBackup()."
	case desired.Once:
		return "Name a file that can be written with --backup, " + yourself + "pass --no-backup."
	}
	return "Correct that, " + yourself + "run the manager with --no-backup (the chart's backup.enabled: false)."
}
