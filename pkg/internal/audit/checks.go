package audit

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/internal/helm"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/kube/refusal"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// An update that is under way holds its fence for less than this.
const fenceAge = 2 * time.Minute

// surroundings are what a CRD is judged against.
type surroundings struct {
	// policies and namespaces are nil if they are not known.
	policies   map[string]plan.KnownPolicy
	namespaces sets.Set[string]
	// source is nil if none was given for this CRD.
	source      *manifest.CRD
	sourceFlags string
	// sibling is a source's CRD of the same API group, if there is one.
	sibling  *manifest.CRD
	releases []helm.Summarized
	claims   claims
	now      time.Time
}

// subject is one CRD, with all that was read about it.
type subject struct {
	*plan.CRD
	*survey
	around surroundings
}

// judge does no I/O.
func judge(crd *plan.CRD, found *survey, around surroundings) []Result {
	s := subject{crd, found, around}
	if crd.DeletionTimestamp != nil {
		return s.terminating() // nothing else will matter
	}
	return slices.Concat(s.unreadable(), s.conversion(), s.notServed(), s.fence(), s.staleManagedFields(), s.applyFails(),
		s.invalidObjects(), s.oldStoredVersions(), s.unprotected(), s.behind(), s.deprecated(), s.retired(),
		s.strandedReleases(), s.staleClaims(), s.unfinished(), s.notInSource())
}

func (s subject) result(check Check, severity Severity, command string, names []string, format string, args ...any) []Result {
	return []Result{{CRD: s.Name, Check: check, Severity: severity, Message: fmt.Sprintf(format, args...), Command: command, Objects: names}}
}

func (s subject) unreadable() []Result {
	if s.listFailure.Cause != refusal.Unreadable {
		return nil
	}
	return s.result(UnreadableObjects, Error, s.migrate("--recover"), nil,
		"The kind cannot be listed, as when an object is stored at a version that has left the CRD: %s.", s.listFailure.Reason)
}

func (s subject) notServed() []Result {
	established := apihelpers.IsCRDConditionTrue(s.CRD, apiextv1.Established)
	names, serving := apihelpers.FindCRDCondition(s.CRD, apiextv1.NamesAccepted), apihelpers.FindCRDCondition(s.CRD, apiextv1.Established)
	switch reason, _ := plan.WhyNotServed(s.CRD); {
	case reason == v1alpha1.ReasonNameConflict && established && equality.Semantic.DeepEqual(s.Spec.Names, s.Status.AcceptedNames):
		// The server does not clear the condition when a rename is taken back.
	case reason == v1alpha1.ReasonNameConflict:
		return s.result(NotServed, errorIf(!established), s.giveUpNames(names.Reason, established), nil,
			"The API server does not accept the CRD's names (%s): %s.", names.Reason, names.Message)
	case reason != "" && serving.Reason == "InvalidCABundle":
		return s.result(NotServed, Error, s.jsonPatch(operation{Op: "remove", Path: "/spec/conversion/webhook/clientConfig/caBundle"}), nil,
			"The API server does not serve the CRD (%s): %s.", serving.Reason, serving.Message)
	case reason != "":
		return s.result(NotServed, Error, "kubectl describe crd "+s.Name, nil, "The API server does not serve the CRD (%s): %s.",
			serving.Reason, serving.Message)
	case !established:
		return s.result(NotServed, Warning, "kubectl wait --for=condition=Established crd/"+s.Name, nil,
			"The API server has not taken the CRD up yet.")
	case len(compat.ServedVersions(&s.Spec)) == 0:
		storage := compat.StorageVersion(&s.Spec)
		return s.result(NotServed, Warning, s.jsonPatch(s.setServed(storage, true)...), nil,
			"No version is served, so nobody can read its objects.")
	}
	return nil
}

func (s subject) terminating() []Result {
	const start = "The CRD is being deleted, which cannot be undone. "
	dead := s.webhookFailure
	if c := apihelpers.FindCRDCondition(s.CRD, apiextv1.Terminating); c != nil && compat.HasWebhook(&s.Spec) &&
		refusal.OfMessage(c.Message).Cause == refusal.ConversionFailed {
		dead = refusal.OfMessage(c.Message).Reason
	}
	others := slices.DeleteFunc(slices.Clone(s.Finalizers), func(name string) bool { return name == apiextv1.CustomResourceCleanupFinalizer })
	var obstacles, commands []string
	if dead != "" {
		obstacles, commands = append(obstacles, "its webhook: "+dead), append(commands, s.jsonPatch(noConversion))
	}
	if s.listFailure.Cause == refusal.Unreadable {
		obstacles, commands = append(obstacles, "objects that cannot be read: "+s.listFailure.Reason), append(commands, s.migrate("--recover"))
	}
	if len(s.held) > 0 {
		obstacles = append(obstacles,
			fmt.Sprintf("%s with finalizers (%s), whose removal skips the operator's clean-up", some(s.held), prose.Few(sets.List(s.finalizers))))
		commands = append(commands,
			s.inNamespaces(fmt.Sprintf(`kubectl get %s -A -o json | kubectl patch -f - --type=merge -p '{"metadata":{"finalizers":null}}'`, s.Name)),
		)
	}
	if len(others) > 0 {
		obstacles, commands = append(obstacles, "its own finalizers: "+prose.Few(others)), append(
			commands,
			s.jsonPatch(s.removeFinalizers(others)...),
		)
	}
	if len(obstacles) == 0 {
		return s.result(Terminating, Warning, "kubectl wait --for=delete crd/"+s.Name, nil, start+"Nothing was found that holds it.")
	}
	return s.result(Terminating, Error, strings.Join(commands, " && "), s.held, start+"It is held by %s.",
		strings.Join(obstacles, "; and by "))
}

func (s subject) fence() []Result {
	fenced := compat.Fenced(&s.Spec)
	if len(fenced) == 0 {
		return nil
	}
	isLeft, advice := s.around.now.Sub(marks.LastWriteByUs(&s.ObjectMeta)) > fenceAge, ""
	if !isLeft {
		advice = " It is recent: leave it if that update is still running."
	}
	return s.result(LeftoverFence, errorIf(isLeft), s.jsonPatch(s.removeFences()...), nil,
		"The fence of a crd-manager update refuses new values at %s.%s", prose.Few(fenced), advice)
}

func (s subject) staleManagedFields() []Result {
	versions, _, names := s.writersAt(func(version string) bool {
		return version != compat.StorageVersion(&s.Spec) && !slices.Contains(compat.ServedVersions(&s.Spec), version)
	})
	if len(names) == 0 {
		return nil
	}
	if gone := slices.DeleteFunc(slices.Clone(versions),
		func(version string) bool { return compat.FindVersion(&s.Spec, version) != nil }); len(gone) > 0 {
		return s.result(StaleManagedFields, Error, s.migrate(), names,
			"Server-side apply fails where managedFields name %s, which is gone. Stale entries are in %s.", prose.Few(gone),
			some(names))
	}
	return s.result(StaleManagedFields, Warning, s.migrate(), names,
		"The managedFields of %s name %s, which is not served. Server-side apply will fail on them once it is gone.", some(names),
		prose.Few(versions))
}

func (s subject) deprecated() []Result {
	versions, managers, names := s.writersAt(func(version string) bool { return slices.Contains(compat.ServedVersions(&s.Spec), version) })
	if len(names) == 0 {
		return nil
	}
	command, advice := s.migrate("--deprecated"), "Move those clients on; the command then forgets their old entries."
	if compat.FindVersion(&s.Spec, compat.StorageVersion(&s.Spec)).Deprecated {
		command, advice = fmt.Sprintf("kubectl get %s -A -o yaml --show-managed-fields", s.Name),
			"Move those clients on. Their entries can go once storage has left that version."
	}
	return s.result(DeprecatedVersionInUse, Warning, command, names, "%s is deprecated, and %s wrote %s at it. %s",
		prose.Few(versions), prose.Few(managers), some(names), advice)
}

func (s subject) invalidObjects() []Result {
	if len(s.invalid) == 0 {
		return nil
	}
	effect := "They can be written only while those values stay as they are, and could not be restored from a backup."
	if s.unwritable > 0 {
		effect = fmt.Sprintf("%d cannot be written at all until that is corrected.", s.unwritable)
	}
	return s.result(InvalidObjects, errorIf(s.unwritable > 0), "kubectl edit "+objectArguments(s.Name, s.invalid[0]), s.invalid,
		"The schema refuses %s, at %s. %s", some(s.invalid), prose.Few(sets.List(s.invalidAt)), effect)
}

func (s subject) oldStoredVersions() []Result {
	storage := compat.StorageVersion(&s.Spec)
	if versions := marks.ReadRecovery(s.CRD).Versions(); len(versions) > 0 {
		return s.result(OldStoredVersions, Warning, s.migrate("--recover"), nil,
			"A migrate --recover has not finished, so the CRD still serves %s, and objects may be stored there.", prose.Few(versions))
	}
	old := slices.DeleteFunc(slices.Clone(s.Status.StoredVersions), func(version string) bool { return version == storage })
	if len(old) == 0 {
		return nil
	}
	return s.result(OldStoredVersions, Warning, s.migrate(), nil,
		"Objects may still be stored at %s, and not at %s. The API server will refuse the upgrade that drops it.", prose.Few(old), storage)
}

func (s subject) unprotected() []Result {
	if s.count == 0 || marks.DistributionWriter(&s.ObjectMeta) != "" || marks.IsOfDistributionChart(&s.ObjectMeta) {
		return nil
	}
	stake := prose.Count(s.count, "object")
	isLive := func(owner metav1.OwnerReference) bool { return !slices.Contains(s.around.claims.goneOwners, owner.UID) }
	if i := slices.IndexFunc(s.OwnerReferences, isLive); i >= 0 {
		owner := s.OwnerReferences[i]
		return s.result(Unprotected, Warning,
			s.jsonPatch(operation{Op: "remove", Path: "/metadata/ownerReferences"})+" && crd-manager protect "+s.Name, nil,
			"Deleting %s %s would delete the CRD, and its %s.", owner.Kind, owner.Name, stake)
	}
	if tool := marks.Pruner(s.withLiveClaims()); tool != "" {
		return s.result(Unprotected, Warning, "crd-manager protect "+s.Name, nil,
			"One uninstall or prune by %s would delete the CRD, and its %s.", tool, stake)
	}
	return nil
}

// withLiveClaims is the CRD's metadata without the marks of a Helm release that does not have it.
func (s subject) withLiveClaims() *metav1.ObjectMeta {
	if s.around.claims.staleRelease != "" {
		return marks.WithoutHelmClaim(&s.ObjectMeta)
	}
	return &s.ObjectMeta
}
