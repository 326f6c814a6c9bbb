package charts

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

func TestChartOnKubernetes129(t *testing.T) {
	if _, err := exec.LookPath("micromamba"); err != nil {
		t.Skip("Kubernetes 1.29 comes from conda-forge: put micromamba on the PATH")
	}
	assets, err := testcluster.Tool("controlplane", "1.29")
	require.NoError(t, err)
	options := testcluster.K3s()
	options.Assets = assets
	w := world.Fresh(t, options)
	for _, name := range []string{world.HelmCharts, world.HelmChartConfigs} {
		w.Install("deploy@node-1", fixture.Simple(name, "chart: {type: string}"))
	}
	install := w.Helm("helm3", "install", "crd-manager", world.ChartPath("crd-manager"), "--set=name=default")
	assert.Contains(t, install.Succeeds(t).Stdout, "was left out")
	_, w.UserKubeconfig = w.NewUser("system:serviceaccount:" + w.Name + ":crd-manager")
	w.DefaultManager()
	w.AwaitCondition("default", v1alpha1.ConditionReady, true)
	assert.Equal(t, v1alpha1.ProtectionMarkers, w.AwaitEntry("default", world.HelmReleases, v1alpha1.StateCurrent).Protection)
}
