package manager

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/gate"
)

func TestBlockedCRDJudgesOnlyTheObjectThatChanged(t *testing.T) {
	w := world.Shared(t)
	w.Manager()
	w.Release("", w.Widget(world.Size, world.Colour, world.Shape))
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	w.StoreWidget("painted", "colour: red")
	w.StoreWidget("plain", "size: 1")
	w.Release("", w.Widget(world.Size))
	w.Await(w.Widgets, v1alpha1.StateBlocked, v1alpha1.ReasonObjectsHarmed)
	ofWidgets := func() []testcluster.Request {
		return w.RequestsOf(w.Name, func(r testcluster.Request) bool { return r.Resource == "widgets" })
	}
	var before int
	w.Eventually(func(c *assert.CollectT) {
		before = len(ofWidgets())
		w.Heartbeats(1)
		all := ofWidgets()
		require.Len(c, all, before)
		assert.Equal(c, "watch", all[before-1].Verb)
	})

	for turn := range 3 {
		w.PatchObject(w.Widgets, "v1", "plain", fmt.Sprintf(`{"spec": {"size": %d}}`, turn+2))
		w.PatchObject(w.Widgets, "v1", "painted", fmt.Sprintf(`{"spec": {"colour": "shade-%d"}}`, turn))
		w.Heartbeats(1)
	}
	assert.Empty(t, ofWidgets()[before:], "none of these changes the verdict")

	t.Log("the harm moves to another object, and then ends")
	w.PatchObject(w.Widgets, "v1", "plain", `{"spec": {"colour": "blue"}}`)
	w.PatchObject(w.Widgets, "v1", "painted", `{"spec": {"colour": null}}`)
	w.AwaitPolicy(w.Name, func(c *assert.CollectT, status v1alpha1.CRDPolicyStatus) {
		require.NotEmpty(c, status.CRDs[0].Findings)
		assert.Equal(c, []string{"default/plain"}, status.CRDs[0].Findings[0].Objects)
	})
	w.AwaitSpec(w.Widgets, "v1", "plain", "size: 4, colour: blue")
	w.PatchObject(w.Widgets, "v1", "plain", `{"spec": {"colour": null}}`)
	w.Await(w.Widgets, v1alpha1.StateCurrent)
}

func TestGateWatchesItsPolicyIfItMay(t *testing.T) {
	w := world.Shared(t)
	w.Manager()
	w.SetPolicy(w.Name, fmt.Sprintf("rules: [{name: %s, mode: Require}]", w.Widgets))
	w.Await(w.Widgets, v1alpha1.StateMissing)
	watcher, poller := w.Name+"-watcher", w.Name+"-poller"
	w.Grant(watcher, "[{apiGroups: [crdmanager.cattle.io], resources: [crdpolicies], verbs: [watch]}]")
	opened := make(chan error, 2)
	for _, user := range []string{watcher, poller} {
		config, _ := w.NewUser(user)
		w.Grant(user, world.MayGateOnPolicies)
		g := w.Gate(config, gate.Policy(w.Name))
		go func() { opened <- g.Wait(w.Ctx) }()
	}
	count := func(user, verb string) int {
		return len(w.RequestsOf(user, func(r testcluster.Request) bool { return r.Verb == verb }))
	}

	w.Eventually(func(c *assert.CollectT) { assert.Greater(c, count(poller, "get"), 30) })
	assert.Equal(t, 1, count(poller, "watch"), "a refusal is remembered")
	assert.Positive(t, count(watcher, "watch"))
	assert.Less(t, count(watcher, "get"), 10)
	require.Empty(t, opened)

	w.Install("someone", w.Widget(world.Size))
	w.Eventually(func(c *assert.CollectT) { assert.Len(c, opened, 2) })
	assert.NoError(t, <-opened)
	assert.NoError(t, <-opened)
}

func TestCallersOfTheEndpointShareTheirAnswers(t *testing.T) {
	w := world.Shared(t)
	w.Manager()
	w.Release("", w.Widget(world.Size))
	w.AwaitCondition(w.Name, v1alpha1.ConditionReady, true)
	proxy := w.NewProxy()
	w.UserKubeconfig = proxy.Kubeconfig()
	bystander := w.Manager("--name", w.Name+"-bystander")
	w.Agree(bystander, "", true)

	var reads atomic.Int64
	proxy.Set(func(_ http.ResponseWriter, request *http.Request, forward func()) {
		if strings.HasSuffix(request.URL.Path, "/crdpolicies/"+w.Name) {
			reads.Add(1)
		}
		forward()
	})
	began := time.Now()
	w.InParallel(400, func(int) error {
		if code, body := w.HTTPGet(bystander, "/policies/"+w.Name); code != http.StatusOK {
			return fmt.Errorf("%d: %s", code, body)
		}
		return nil
	})
	assert.LessOrEqual(t, float64(reads.Load()), 20*(1+time.Since(began).Seconds()))
}
