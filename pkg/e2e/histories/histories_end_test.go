package histories

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture/probe"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
)

// checkEnd is the other side of the ledger: an update goes as far as it may.
func (k *kindRun) checkEnd(a *applyRun, u *crdUpdate) {
	if len(k.violations) > 0 {
		return
	}
	isHeldByAnother := a.has(func(p printedCRD) bool {
		return p.Name != k.script.name && p.State != "Current" && p.Reason != v1alpha1.ReasonReleaseNotReady
	})
	mayWait := isHeldByAnother || a.wait == longWait || a.wait == endlessWait
	switch {
	case u.result.State == "Current" && !mayWait:
		k.checkEqualsSource(u)
	case u.result.Reason == v1alpha1.ReasonReleaseNotReady && isHeldByAnother:
	case u.result.Reason == v1alpha1.ReasonRemovalPending && mayWait:
	case u.result.State != "Current" && u.result.Direction == "Newer" && len(u.accepted) == 0 && !a.isDisturbed && !u.converted:
		k.checkIsHarmed(u)
	}
}

// checkEqualsSource lets a node differ only by staying free-form, and only where apply has said so.
func (k *kindRun) checkEqualsSource(u *crdUpdate) {
	open := u.result.keptFor(v1alpha1.KeptFreeForm)
	live, source := u.after.DeepCopy(), u.source.DeepCopy()
	for _, version := range slices.Concat(live.Versions, source.Versions) {
		fieldpath.Edit(version.Schema.OpenAPIV3Schema, fieldpath.Root, func(path fieldpath.Path, node *schemaNode) {
			covers := func(id string) bool {
				return fieldpath.Path(strings.TrimPrefix(id, "UnknownFieldsPruned:")).Covers(path)
			}
			if slices.ContainsFunc(open, covers) {
				node.XPreserveUnknownFields = nil
			}
		})
	}
	k.servers.count(sawSource)
	if len(open) < len(u.result.Kept) || !compat.Equal(&crdSpec{Versions: live.Versions}, &crdSpec{Versions: source.Versions}) {
		k.violate(notItsSource, "%s is Current and waits for nothing, but is not its source; it keeps %v", k.script.name, u.result.Kept)
	}
}

// checkIsHarmed demands that some version of a newer source that is held would refuse or prune some object.
func (k *kindRun) checkIsHarmed(u *crdUpdate) {
	k.servers.count(sawNewerSource)
	for _, version := range u.source.Versions {
		schema := probe.Of(u.source, version.Name)
		isHarmed := func(object *unstructured.Unstructured) bool { return !takesWhole(schema, k.shownBy(object).content) }
		if slices.ContainsFunc(k.lastRead, isHarmed) {
			return
		}
	}
	k.violate(heldNeedlessly, "%s ended %s, although every version of the source takes every object whole", k.script.name, u.result.State)
}

func takesWhole(schema probe.Schema, content map[string]any) bool {
	stored, isWhole := schema.Read(content), schema.Accepts(content)
	eachLeaf(nil, content, func(path valuePath, value any) { isWhole = isWhole && path.holds(stored, value) })
	return isWhole
}
