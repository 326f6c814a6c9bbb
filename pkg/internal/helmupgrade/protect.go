package helmupgrade

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// atRisk are the CRDs that leave the templates, and those that enter them: a rollback would delete these.
func (u *upgrade) atRisk() (names []string) {
	for name, live := range u.Live {
		isTemplated := slices.ContainsFunc(u.templated, func(crd *manifest.CRD) bool { return crd.Name == name })
		if isTemplated != u.Templated.Has(name) && !marks.IsKeptByHelm(&live.ObjectMeta) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// whenAtRisk completes the line about a protected CRD.
func (u *upgrade) whenAtRisk(name string) string {
	if !u.Templated.Has(name) {
		return " in a rollback"
	}
	return ". Helm 3 cannot roll back to a revision that has it; upgrade to that revision's chart instead"
}

// returnToHelm gives up the fields that a restore has written in Helm's own CRDs. Helm 4 would fail on the conflict,
// which has kept the restored values safe until this check.
func (u *upgrade) returnToHelm(ctx context.Context) error {
	for _, crd := range u.templated {
		live := u.Live[crd.Name]
		if live == nil || !u.Templated.Has(crd.Name) || live.Labels[v1alpha1.LabelPolicy] != "" {
			continue
		}
		i := slices.IndexFunc(live.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
			return entry.Manager == marks.FieldManager && entry.FieldsV1 != nil && strings.Contains(entry.FieldsV1.GetRawString(), `"f:spec"`)
		})
		if i < 0 {
			continue
		}
		patch := fmt.Sprintf(`[{"op":"test","path":"%[1]s/manager","value":%[2]q},{"op":"remove","path":"%[1]s"}]`,
			fmt.Sprint("/metadata/managedFields/", i), marks.FieldManager)
		_, err := u.clients.CRDs.Patch(ctx, crd.Name, types.JSONPatchType, []byte(patch), metav1.PatchOptions{FieldManager: marks.FieldManager})
		if err != nil {
			return fmt.Errorf("returning %s to Helm: %w", crd.Name, err)
		}
	}
	return nil
}
