// Package admission is the webhook of protect: Schema. It turns another writer's update of a CRD into
// one that only adds. It never refuses a write, and makes no request while it answers.
package admission

import (
	"context"
	"fmt"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/validate"
)

// maxKept keeps a warning near the 256 characters that the API server recommends.
const maxKept = 150

// update is one write of a CRD.
type update struct {
	live, sent   *plan.CRD
	user         authenticationv1.UserInfo
	fieldManager string
}

// outcome is what is stored in the place of what was sent.
type outcome struct {
	crd *plan.CRD
	// kept completes "crd-manager kept ...". It is empty if the writer took nothing away.
	kept string
}

// writer is the update's field manager, or empty if that cannot be told. One that names none goes by
// its user agent, which a webhook sees only in the managedFields of what it changes.
func (u update) writer() string {
	if u.fieldManager != "" || compat.Equal(&compat.Spec{Versions: u.live.Spec.Versions}, &compat.Spec{Versions: u.sent.Spec.Versions}) {
		return u.fieldManager
	}
	return marks.SpecWriter(&u.sent.ObjectMeta)
}

// passes is true of a write by a manager or the distribution, and of one that a person lets through.
func (u update) passes() bool {
	writer, isDistributions := u.fieldManager, u.live.Labels[v1alpha1.LabelProtectSchema] != "true"
	isServer := strings.HasPrefix(u.user.Username, "system:k3s-") || strings.HasPrefix(u.user.Username, "system:rke2-")
	return writer == marks.FieldManager || isServer || marks.IsDistribution(writer) || writer == "" && isDistributions ||
		marks.AllowsNarrowing(&u.sent.ObjectMeta)
}

func (u update) widen(ctx context.Context, accepted compat.Accepted) outcome {
	widening := plan.Widen(u.live, &u.sent.Spec, accepted)
	out := outcome{crd: &plan.CRD{ObjectMeta: *u.sent.ObjectMeta.DeepCopy(), Spec: *widening.Spec}, kept: describe(widening)}
	isUnchanged := widening.Spec == &u.live.Spec
	if !isUnchanged && validate.Spec(ctx, widening.Spec) != nil {
		out.crd.Spec, out.kept, isUnchanged = u.live.Spec, "the whole spec, since no valid one holds both it and this update", true
	}
	marks.KeepOurs(&u.live.ObjectMeta, &out.crd.ObjectMeta)
	delete(out.crd.Annotations, detourKey)
	delete(out.crd.Labels, detourKey)
	if isUnchanged {
		// The writer must not pass for the author of a spec that is not its own.
		out.crd.ManagedFields = u.live.ManagedFields
	} else if record, found := marks.ReadRecord(&u.live.ObjectMeta); found && record.UID == "" && u.live.Labels[v1alpha1.LabelPolicy] != "" {
		// Such a record holds only by our managedFields, which a replacement takes away.
		record.UID = u.live.UID
		out.crd.Annotations[v1alpha1.AnnotationRecord] = record.String()
	}
	return out
}

func describe(widening plan.Widening) string {
	var ids []string
	for _, finding := range widening.Kept {
		ids = append(ids, finding.ID())
	}
	switch {
	case len(ids) > 0:
		return "what this update removes or tightens: " + prose.Clip(prose.Few(ids), maxKept)
	case widening.KeptValidation:
		return "the validation that this update relaxes"
	}
	return ""
}

func warnings(crd, policy, kept string) []string {
	return []string{
		fmt.Sprintf("crd-manager kept %s", kept),
		fmt.Sprintf(
			"policy %s has protect: Schema, since a narrower schema drops stored values. To write it as it is: kubectl annotate crd %s %s=true",
			policy, crd, v1alpha1.AnnotationAllowNarrowing,
		),
	}
}
