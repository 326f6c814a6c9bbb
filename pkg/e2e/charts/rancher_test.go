package charts

import (
	"encoding/xml"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/Masterminds/semver/v3"
	"github.com/rancher/wrangler/v3/pkg/summary"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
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

// releaseChart returns the chart's archive as a release of that version has it.
func releaseChart(w *world.World, version string) string {
	w.T.Helper()
	cmd := exec.CommandContext(w.Ctx, "make", "chart", "IMAGE=registry.example.com:5000/manager", "VERSION=v"+version, "DIST="+w.Bundles)
	cmd.Dir = testcluster.Root()
	output, err := cmd.CombinedOutput()
	require.NoError(w.T, err, "%s", output)
	return filepath.Join(w.Bundles, "crd-manager-"+version+".tgz")
}

// imageTags returns the tag beside each repository in a chart's values, by its path.
func imageTags(path string, value any) map[string]any {
	tags := map[string]any{}
	switch value := value.(type) {
	case map[string]any:
		if repository, _ := value["repository"].(string); repository != "" {
			tags[path] = value["tag"]
		}
		for key, child := range value {
			maps.Copy(tags, imageTags(path+"."+key, child))
		}
	case []any:
		for i, child := range value {
			maps.Copy(tags, imageTags(fmt.Sprintf("%s[%d]", path, i), child))
		}
	}
	return tags
}

// The rules for images and icons are those of rancher/charts-build-scripts, less the one that each image is under rancher/.
func TestChartPassesRanchersLint(t *testing.T) {
	w := offline(t)
	output, err := exec.CommandContext(w.Ctx, "tar", "-xzf", releaseChart(w, "9.8.7-rc.1"), "-C", w.Bundles).CombinedOutput()
	require.NoError(t, err, "%s", output)

	for name, chart := range map[string]string{"checked in": world.ChartPath("crd-manager"), "released": w.Bundles + "/crd-manager"} {
		t.Run(name, func(t *testing.T) {
			read := func(file string) []byte {
				data, err := os.ReadFile(filepath.Join(chart, file))
				require.NoError(t, err)
				return data
			}
			var metadata struct {
				Version, AppVersion, Icon string
				Annotations               map[string]string
			}
			require.NoError(t, yaml.Unmarshal(read("Chart.yaml"), &metadata))
			var values any
			require.NoError(t, yaml.Unmarshal(read("values.yaml"), &values))

			assert.Equal(t, "v"+metadata.Version, metadata.AppVersion)
			assert.Equal(t, map[string]any{".image": metadata.AppVersion}, imageTags("", values))

			for _, key := range []string{"display-name", "namespace", "release-name", "os", "permits-os", "provides-gvr"} {
				assert.NotEmpty(t, metadata.Annotations["catalog.cattle.io/"+key], key)
			}
			for _, key := range []string{"kube-version", "rancher-version"} {
				_, err := semver.NewConstraint(metadata.Annotations["catalog.cattle.io/"+key])
				require.NoError(t, err, key)
			}
			assert.NotContains(t, metadata.Annotations, "catalog.cattle.io/certified", "only Rancher may say that")

			icon, local := strings.CutPrefix(metadata.Icon, "file://")
			require.True(t, local, "the icon %q is not a local file", metadata.Icon)
			var picture struct{ XMLName xml.Name }
			require.NoError(t, xml.Unmarshal(read(icon), &picture))
			assert.Equal(t, "svg", picture.XMLName.Local)
		})
	}
}

func TestUpgradeMovesToTheNewChartsImage(t *testing.T) {
	for _, helm := range world.Helms {
		t.Run(helm, func(t *testing.T) {
			w := world.Fresh(t, testcluster.Options{})
			for i, flags := range [][]string{{"--install", "--set=replicas=2"}, nil, {"--set=replicas=1"}, {"--reset-then-reuse-values"}} {
				version := fmt.Sprintf("9.%d.0", i)
				w.Helm(helm, append([]string{"upgrade", "crd-manager", releaseChart(w, version), "-n", w.Name}, flags...)...).Succeeds(t)
				image := w.RunKubectl("", "get", "deployment/crd-manager", "-n", w.Name, "-o=jsonpath={..containers[0].image}")
				assert.Equal(t, "registry.example.com:5000/manager:v"+version, image.Succeeds(t).Stdout, "with %v", flags)
			}
		})
	}
}

// Rancher's pages and Fleet's bundle status both come from wrangler's summary.
func TestRancherShowsADegradedPolicy(t *testing.T) {
	w := world.Shared(t)
	summarize := func() summary.Summary {
		policy, err := w.Dynamic.Resource(
			v1alpha1.SchemeGroupVersion.WithResource(v1alpha1.CRDPolicyResourceName),
		).Get(w.Ctx, w.Name, metav1.GetOptions{})
		require.NoError(t, err)
		return summary.Summarize(policy)
	}
	w.Manager()
	w.Release("", w.Widget(world.Size, world.Colour))
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	w.AwaitCondition(w.Name, v1alpha1.ConditionReady, true)
	assert.True(t, summarize().IsReady())
	w.StoreWidget("a", "colour: red")
	w.Release("", w.Widget(world.Size))
	w.Await(w.Widgets, v1alpha1.StateBlocked, v1alpha1.ReasonObjectsHarmed)
	w.AwaitCondition(w.Name, v1alpha1.ConditionDegraded, true)
	blocked := summarize()
	assert.True(t, blocked.Error)
	assert.Contains(t, strings.Join(blocked.Message, " "), w.Widgets)
}
