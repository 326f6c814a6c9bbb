package charts

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

func TestRestoreUnderTheChart(t *testing.T) {
	w, objectsToRestore := world.Shared(t), world.RestoredObjects(t)
	policy, account := "crd-manager."+w.Name, "system:serviceaccount:"+w.Name+":crd-manager"
	var manager *testcluster.Process
	deploy := func(crd *fixture.CRD, args ...string) {
		// With no guard and no embedded CRDs, the release keeps to this world.
		w.Helm("helm4", append([]string{
			"upgrade", "--install", "crd-manager", world.ChartPath("crd-manager"), "--set-file", "bundles.widgets=" + w.Path(crd) + "/crds.yaml",
			"--set", "guard.enabled=false,rbac.objectGroups={" + w.Name + ".example.com}", "--set-json", "policy.embedded=[]",
		}, args...)...).Succeeds(t)
		manager = roll(w, manager, w.Name, "crd-manager")
		w.AwaitEntry(policy, w.Widgets, v1alpha1.StateCurrent)
	}
	may := func(verb, namespace string) bool {
		return w.RunKubectl("", "auth", "can-i", "--as", account, verb, "secrets", "-n", namespace).Stdout == "yes\n"
	}
	deploy(w.Mirrored(world.Size, world.Colour))
	for _, verb := range []string{"get", "list", "watch", "update", "patch", "delete"} {
		assert.False(t, may(verb, w.Name), verb)
	}
	assert.False(t, may("create", "default"))
	w.StoreColoured(objectsToRestore)
	before := w.StoredValues()

	deploy(w.Mirrored(world.Size), "--set-json", fmt.Sprintf(`policy.rules=[{"name": %q, "accept": [%q, %q]}]`, w.Widgets, world.ColourRemoved, world.StatusColourRemoved))
	w.LoseColours(objectsToRestore)

	saved := w.Backups()
	require.Len(t, saved, 1)
	assert.Equal(t, w.Widgets, saved[0].CRD)
	assert.Equal(t, objectsToRestore, saved[0].Objects)
	file := w.File("backup.yaml", w.CLI(0, "backups", "-n", w.Name, saved[0].Name).Stdout)
	w.Helm("helm4", "rollback", "crd-manager", "1").Succeeds(t)
	manager = roll(w, manager, w.Name, "crd-manager")
	w.RestoreColours(file, before)
	w.AwaitEntry(policy, w.Widgets, v1alpha1.StateCurrent)
	assert.Empty(t, w.RequestsOf(account, func(r testcluster.Request) bool { return r.Code == 403 }))
	assert.NotContains(t, manager.Output(), "größe", "the log holds no values")
}

func TestChartWithoutBackups(t *testing.T) {
	w := world.Shared(t)
	for value, on := range map[string]bool{"backup.enabled=false": false, "backup=null": true} {
		rendered := w.Helm("helm4", "template", "crd-manager", world.ChartPath("crd-manager"), "--set", value).Succeeds(t).Stdout
		assert.Equal(t, on, strings.Contains(rendered, "- --backup\n"), value)
		assert.Equal(t, on, strings.Contains(rendered, "[secrets]"), value)
	}
}
