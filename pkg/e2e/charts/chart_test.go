package charts

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

func TestChartFollowsRanchersConventions(t *testing.T) {
	w := world.Shared(t)
	rendered := w.Helm("helm4", "template", strings.Repeat("1.long", 8), world.ChartPath("crd-manager"),
		"--set", "global.cattle.systemDefaultRegistry=registry.example.com,global.cattle.clusterId=c-1,global.other=x").Succeeds(t).Stdout
	for _, text := range []string{`image: "registry.example.com/crd-manager:v`, "kubernetes.io/os: linux", "key: cattle.io/os"} {
		assert.Contains(t, rendered, text)
	}
	w.RunKubectl(rendered, "apply", "--dry-run=server", "-f", "-").Succeeds(t)
}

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
	assert.Contains(t, w.Helm("helm3", "install", "crd-manager", world.ChartPath("crd-manager")).Succeeds(t).Stdout, "was left out")
	roll(w, nil, w.Name, "crd-manager")
	w.AwaitCondition("crd-manager."+w.Name, v1alpha1.ConditionReady, true)
	assert.Equal(t, v1alpha1.ProtectionMarkers, w.AwaitEntry("crd-manager."+w.Name, world.HelmReleases, v1alpha1.StateCurrent).Protection)
}

func TestAlerts(t *testing.T) {
	promtool, err := exec.LookPath("promtool")
	if err != nil {
		t.Skip("needs promtool, from Prometheus")
	}
	w := world.Shared(t)
	rendered := w.Helm("helm4", "template", "crd-manager", world.ChartPath("crd-manager"), "--namespace=ns", "--set", "alerts.enabled=true",
		"--show-only", "templates/monitoring.yaml").Succeeds(t).Stdout
	assert.Equal(t, 1, strings.Count(rendered, "severity: critical"), "only one alert pages")
	w.File("alerts.yaml", fixture.YAML(fixture.Content(rendered)["spec"]))
	cases, err := os.ReadFile("testdata/alerts_test.yaml")
	require.NoError(t, err)
	w.Exec(w.Kubeconfig, "", promtool, "test", "rules", w.File("alerts_test.yaml", string(cases))).Succeeds(t)
}
