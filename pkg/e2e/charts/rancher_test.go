package charts

import (
	"strings"
	"testing"

	"github.com/rancher/wrangler/v3/pkg/summary"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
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

// Rancher's pages and Fleet's bundle status both come from wrangler's summary.
func TestRancherShowsADegradedPolicy(t *testing.T) {
	w := world.Shared(t)
	summarize := func() summary.Summary {
		policy, err := w.Dynamic.Resource(v1alpha1.SchemeGroupVersion.WithResource(v1alpha1.CRDPolicyResourceName)).Get(w.Ctx, w.Name, metav1.GetOptions{})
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
