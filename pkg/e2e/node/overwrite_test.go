package node

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
)

// keepOverwriting writes an older schema again and again. Its check requires that none has got through so far.
func (w *nodeWorld) keepOverwriting() (check func(during string), stop func()) {
	w.T.Helper()
	patch, err := json.Marshal(map[string]any{"spec": map[string]any{"versions": w.Widget(world.Size).Spec.Versions}})
	require.NoError(w.T, err)
	generation := w.CRD(w.Widgets).Generation
	stop = w.KeepDoing(func(ctx context.Context) {
		_, err := w.CRDs.Patch(ctx, w.Widgets, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "old-operator"})
		if ctx.Err() == nil {
			assert.NoError(w.T, err)
		}
	})
	w.AwaitEvent(w.policyOf("crd-manager"), "NarrowingPrevented")
	return func(during string) {
		w.T.Helper()
		require.Equal(w.T, generation, w.CRD(w.Widgets).Generation, "an overwrite got through during %s", during)
	}, stop
}

// A webhook is called for the whole cluster, so this one has a node of its own.
func TestNoOverwriteDuringRestartsAndRenewal(t *testing.T) {
	w := fresh(t, "helm4")
	chart, crd, values := w.managerChart(), w.Widget(world.Size, world.Colour), w.File("values.yaml", webhookValues)
	deploy := func(replicas int) {
		w.deployBundle(chart, crd, "-f", values, "--set-json=policy.embedded=[]", fmt.Sprint("--set=replicas=", replicas))
	}
	kubectl := func(args ...string) string {
		return w.RunKubectl("", append(args, "--namespace", w.Name)...).Succeeds(t).Stdout
	}
	restart := func() {
		kubectl("rollout", "restart", "deployment/crd-manager")
		w.awaitRollout("crd-manager")
	}
	deploy(1)
	w.AwaitSchemaProtection(w.policyOf("crd-manager"), w.Widgets, v1alpha1.SchemaEnforced, "")
	check, stop := w.keepOverwriting()
	defer stop()

	restart()
	check("a restart of one replica")

	certificate := func() string {
		return kubectl("get", "secret/crd-manager-webhook", `--output=jsonpath={.data.tls\.crt}`)
	}
	first := certificate()
	kubectl("patch", "secret/crd-manager-webhook", "--patch", `{"data": {"ca.crt": null}}`)
	deploy(2)
	require.NotEqual(t, first, certificate())
	check("a renewal, after which each replica has another certificate")

	restart()
	check("a restart of two replicas")
}
