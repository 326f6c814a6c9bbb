package node

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
)

func TestRestoreUnderTheChart(t *testing.T) {
	const objects = 1000
	w := shared(t, "helm4")
	chart, policy := w.managerChart(), w.policyOf("crd-manager")
	w.deployBundle(chart, w.Mirrored(world.Size, world.Colour))
	w.assertManagerMayNot("get secrets", "list secrets", "watch secrets", "update secrets", "patch secrets",
		"delete secrets", "create secrets --namespace=default")
	w.StoreColoured(objects)
	before := w.StoredValues()

	accept := fmt.Sprintf(`[{"name": %q, "removeAfter": "0s", "accept": [%q, %q]}]`,
		w.Widgets, world.ColourRemoved, world.StatusColourRemoved)
	w.deployBundle(chart, w.Mirrored(world.Size), "--set-json=policy.rules="+accept)
	w.AwaitEntry(policy, w.Widgets, v1alpha1.StateCurrent)
	w.LoseColours(objects)

	saved := w.Backups()
	require.Len(t, saved, 1)
	assert.Equal(t, w.Widgets, saved[0].CRD)
	assert.Equal(t, objects, saved[0].Objects)
	w.RestoreColours(before, saved[0].ID)
	assert.Len(t, w.AwaitEntry(policy, w.Widgets, v1alpha1.StateAhead).Spent, 2)
	assert.True(t, w.Has(w.Widgets, "spec.colour"), "the rule still accepts the loss, and the field stays")
	w.assertManagerLackedNoRight()
	assert.NotContains(t, strings.Join(w.logs("manager"), ""), "größe", "the log holds no values")
}
