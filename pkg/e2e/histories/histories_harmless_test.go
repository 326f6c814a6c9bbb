package histories

import (
	"context"
	"fmt"
	"slices"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

// checkNotHeldNeedlessly is the other side of the ledger: a newer source that harms no object ends
// Current. The API server is the judge, on a copy of the source under another name.
func (h *historyRun) checkNotHeldNeedlessly(u *crdUpdate, result world.PrintedRun, release int) {
	if result.Direction != "Newer" || len(u.accepted) > 0 || h.ledger.disturbed || len(h.violations) > 0 {
		return
	}
	h.servers.count(sawNewerSource + result.State)
	if result.State == "Current" || h.script.converted {
		return
	}
	source := fixture.New(fmt.Sprintf("copy%d%s", release, h.script.name), u.source.DeepCopy().Versions...)
	for i := range source.Spec.Versions {
		source.Spec.Versions[i].Served, source.Spec.Versions[i].Subresources = true, nil
		source.Spec.Versions[i].Storage = u.source.Versions[i].Storage
	}
	h.Install("judge", source)
	defer func() { _ = h.CRDs.Delete(context.Background(), source.Name, metav1.DeleteOptions{}) }() // only to spare the server

	for _, liveVersion := range servedOf(u.after.Versions) {
		list, err := h.at(h.servers.prompt, liveVersion.Name).List(h.Ctx, metav1.ListOptions{})
		require.NoError(h.T, err)
		for _, object := range list.Items {
			if slices.ContainsFunc(source.Spec.Versions, func(v crdVersion) bool { return !h.takesWhole(source.Name, v.Name, h.shownBy(&object).content) }) {
				return
			}
		}
	}
	h.violate(heldNeedlessly, "apply ended %s, although every version of the source takes every object whole", result.State)
}

func (h *historyRun) takesWhole(crd, version string, content map[string]any) bool {
	object := fixture.Object(crd, version, "probe", "")
	delete(object.Object, "spec")
	for field, value := range content {
		object.Object[field] = value
	}
	stored, err := h.Objects(crd, version).Create(h.Ctx, object, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	isWhole := err == nil
	eachLeaf(nil, content, func(path valuePath, value any) { isWhole = isWhole && path.holds(stored.Object, value) })
	return isWhole
}
