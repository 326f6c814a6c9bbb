package world

import (
	"fmt"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
)

// BackdateLease makes a stopped manager look as if it had been gone for that long.
func (w *World) BackdateLease(namespace, manager string, by time.Duration) {
	w.T.Helper()
	patch := fmt.Sprintf(`{"spec": {"renewTime": %q}}`, time.Now().Add(-by).UTC().Format(metav1.RFC3339Micro))
	_, err := w.Kube.CoordinationV1().Leases(namespace).
		Patch(w.Ctx, "crd-manager-"+manager, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	require.NoError(w.T, err)
}

func (w *World) RequireTakenOver(policy string) {
	w.T.Helper()
	w.AwaitEntry(policy, w.Widgets, v1alpha1.StateCurrent)
	w.AwaitCondition(policy, v1alpha1.ConditionDegraded, false)
	require.Equal(w.T, policy, w.CRD(w.Widgets).Labels[v1alpha1.LabelPolicy])
	require.True(w.T, w.Has(w.Widgets, "spec.colour"))
}
