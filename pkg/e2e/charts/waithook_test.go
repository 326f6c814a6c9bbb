package charts

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/rancher/wrangler/v3/pkg/summary"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

const waitJob = "crd-manager-crds-wait"

func TestParentRendersWithoutTheSubchart(t *testing.T) {
	w := world.Shared(t)
	for _, example := range []string{"example-crd", "example-operator"} {
		rendered := w.Helm("helm3", "template", copyExample(w, "helm3", example, example), "--set", "crd-manager.enabled=false").Succeeds(t).Stdout
		assert.Contains(t, rendered, "name: "+world.ExampleWidgets)
		assert.NotContains(t, rendered, "crdmanager.cattle.io")
	}
}

func TestChartsImageAndPod(t *testing.T) {
	w := world.Shared(t)
	for repository, want := range map[string]string{
		"ghcr.example.com/team/crd-manager": "team/crd-manager", "localhost:5000/crd-manager": "crd-manager",
		"rancher/crd-manager": "rancher/crd-manager", "mirror.example.com/rancher/crd-manager": "rancher/crd-manager",
	} {
		rendered := w.Helm("helm4", "template", world.ChartPath("crd-manager"), "--set", "image.tag=v1,image.repository="+repository,
			"--set", "global.cattle.systemDefaultRegistry=mirror.example.com,global.imagePullSecrets={a},imagePullSecrets[0].name=b,waitHook.enabled=true").Succeeds(t).Stdout
		assert.Equal(t, 2, strings.Count(rendered, `image: "mirror.example.com/`+want+`:v1"`), repository)
		assert.Equal(t, 2, strings.Count(rendered, "imagePullSecrets:\n        - name: b\n        - name: a\n"))
		assert.NotContains(t, rendered, "runAsUser", "OpenShift picks the user")
	}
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
