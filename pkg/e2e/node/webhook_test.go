package node

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
)

// A slow test machine must not pass for a dead manager.
const webhookValues = `
webhook: {enabled: true, timeoutSeconds: 10}
networkPolicy: {enabled: true}
policy: {rules: [{name: "*", protect: Schema}]}`

// A webhook is called for the whole cluster, so the two Helms take turns.
func TestWebhookThroughItsService(t *testing.T) {
	t.Parallel()
	for _, helm := range world.Helms {
		t.Run(helm, func(t *testing.T) {
			w := joinSharedNode(t, helm)
			chart, crd, policy := w.managerChart(), w.Widget(world.Size, world.Colour), w.policyOf("crd-manager")
			values, configuration := w.File("values.yaml", webhookValues), "mutatingwebhookconfiguration/"+policy
			certificate := func() string {
				return w.RunKubectl("", "get", "--namespace", w.Name, "secret/crd-manager-webhook", configuration,
					"--output=jsonpath={..data}{..caBundle}").Succeeds(t).Stdout
			}
			w.deployBundle(chart, crd, "-f", values)
			first := certificate()
			w.deployBundle(chart, crd, "-f", values, "--set=logLevel=debug")
			assert.Equal(t, first, certificate())
			w.StoreWidget("a", "size: 1, colour: red")
			w.AwaitSchemaProtection(policy, w.Widgets, v1alpha1.SchemaEnforced, "")

			w.Overwrite("old-operator", w.Widget(world.Size))
			w.PatchObject(w.Widgets, "v1", "a", `{"spec": {"size": 2}}`)
			w.RequireObject(w.Widgets, "a", "size: 2, colour: red")
			assert.Equal(t, int64(1), w.CRD(w.Widgets).Generation)
			w.AwaitEvent(policy, "NarrowingPrevented")
			w.assertManagerLackedNoRight()
			w.assertManagerMayNot("patch mutatingwebhookconfigurations")

			t.Log("the status tells when the Service leads nowhere")
			w.RunKubectl("", "delete", "--namespace", w.Name, "service/crd-manager").Succeeds(t)
			w.deletePods(managerPods)
			w.AwaitSchemaProtection(policy, w.Widgets, v1alpha1.SchemaInactive, "does not reach")
			w.helm("uninstall", "crd-manager").Succeeds(t)
			assert.Contains(t, w.RunKubectl("", "get", configuration).Stderr, "NotFound")
		})
	}
}
