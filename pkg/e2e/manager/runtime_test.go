package manager

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
)

// shipCRDs creates or replaces the ConfigMap "crds". The revision may be empty.
func shipCRDs(w *world.World, revision string, crds ...*fixture.CRD) {
	w.T.Helper()
	configMap := applycorev1.ConfigMap("crds", w.Name).WithData(map[string]string{"crds.yaml": fixture.YAML(crds...)})
	if revision != "" {
		configMap.WithAnnotations(map[string]string{v1alpha1.AnnotationRevision: revision})
	}
	_, err := w.Kube.CoreV1().ConfigMaps(w.Name).Apply(w.Ctx, configMap, metav1.ApplyOptions{FieldManager: "helm"})
	require.NoError(w.T, err)
}

// delayNextAnswer lets the server answer the next matching request at once, and keeps that answer
// from the product until deliver is called.
func delayNextAnswer(p *world.Proxy, matches func(*http.Request) bool) (awaitRequest, deliver func()) {
	var taken, answered atomic.Bool
	delivered := make(chan struct{})
	p.Set(func(response http.ResponseWriter, request *http.Request, forward func()) {
		if !matches(request) || taken.Swap(true) {
			forward()
			return
		}
		answer := httptest.NewRecorder()
		p.Reverse.ServeHTTP(answer, request)
		answered.Store(true)
		select {
		case <-delivered:
			maps.Copy(response.Header(), answer.Header())
			response.WriteHeader(answer.Code)
			_, _ = io.Copy(response, answer.Body)
		case <-request.Context().Done():
		}
	})
	return func() {
		p.World.Eventually(func(c *assert.CollectT) { assert.True(c, answered.Load(), "the request never came") })
	}, func() { close(delivered) }
}

// An upgrade changes the chart's ConfigMaps while the old pod, with the old policy, still runs.
func TestSourceOfAnotherRevisionWaitsForItsPolicy(t *testing.T) {
	w := world.Shared(t)
	managerAt := func(revision, rules string) *testcluster.Process {
		return w.Manager("--revision", revision, "--policy-file", w.File(revision+".yaml", fmt.Sprintf(
			"{apiVersion: crdmanager.cattle.io/v1alpha1, kind: CRDPolicy, metadata: {name: %s, annotations: {%s: %q}}, spec: {sources: "+
				"[{configMap: crds}], rules: [%s]}}",
			w.Name,
			v1alpha1.AnnotationRevision,
			revision,
			rules,
		)))
	}
	accepting := "{name: " + w.Widgets + `, accept: ["FieldRemoved:spec.colour"]}`
	shipCRDs(w, "1", w.Widget(world.Size, world.Colour))
	manager := managerAt("1", accepting)
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	w.StoreWidget("a", "colour: red")
	writes := len(w.Writes(w.Widgets))

	shipCRDs(w, "2", w.Widget(world.Size, world.Shape))
	w.AwaitPolicy(w.Name, func(c *assert.CollectT, status v1alpha1.CRDPolicyStatus) { assert.Empty(c, status.Revision) })
	w.Heartbeats(2)
	require.Len(t, w.Writes(w.Widgets), writes, "the new source was applied under the old policy")

	t.Log("the old pod still repairs, from the source as it was")
	w.Overwrite("someone", w.Widget(world.Size))
	w.AwaitField(w.Widgets, "spec.colour")
	require.False(t, w.Has(w.Widgets, "spec.shape"))

	t.Log("it restarts, and so has only the new source")
	require.Zero(t, manager.Stop())
	writes = len(w.Writes(w.Widgets))
	manager = managerAt("1", accepting)
	w.AwaitSourceFailure("belongs to revision 2")
	w.Heartbeats(2)
	require.Len(t, w.Writes(w.Widgets), writes, "the new source was applied under the old policy")

	require.Zero(t, manager.Stop())
	managerAt("2", "")
	w.Await(w.Widgets, v1alpha1.StateBlocked, v1alpha1.ReasonObjectsHarmed)
	assert.True(t, w.Has(w.Widgets, "spec.shape"))
	w.AwaitSpec(w.Widgets, "v1", "a", "colour: red")
}

// shareConfigMap starts a manager behind the proxy, with two policies that each take one CRD from
// the same ConfigMap. ship gives both CRDs the properties.
func shareConfigMap(w *world.World, proxy *world.Proxy) (ship func(properties ...string)) {
	w.T.Helper()
	gadgets := w.CRDName("gadgets")
	ship = func(properties ...string) {
		shipCRDs(w, "", w.Widget(properties...), fixture.Simple(gadgets, strings.Join(properties, ", ")))
	}
	ship(world.Size)
	w.UserKubeconfig = proxy.Kubeconfig()
	w.Manager()
	w.SetPolicy(w.Name, "sources: [{configMap: crds}], rules: [{name: "+gadgets+", mode: Ignore}]")
	w.SetPolicy(w.Name+"-peer", "sources: [{configMap: crds}], rules: [{name: "+w.Widgets+", mode: Ignore}]")
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	w.AwaitEntry(w.Name+"-peer", gadgets, v1alpha1.StateCurrent)
	return ship
}

func isConfigMapRead(request *http.Request) bool {
	return strings.HasSuffix(request.URL.Path, "/configmaps/crds")
}

func TestSharedConfigMapChangesWhileItIsRead(t *testing.T) {
	w := world.Shared(t)
	proxy := w.NewProxy()
	ship := shareConfigMap(w, proxy)
	awaitRead, deliver := delayNextAnswer(proxy, isConfigMapRead)
	ship(world.Size, world.Colour)
	awaitRead()
	ship(world.Size, world.Colour, world.Shape)
	w.Heartbeats(2)
	deliver()
	w.AwaitField(w.Widgets, "spec.shape")
	w.AwaitField(w.CRDName("gadgets"), "spec.shape")
}

// pausable is a response that sends nothing while paused is locked.
type pausable struct {
	http.ResponseWriter
	paused *sync.RWMutex
}

func (p pausable) Write(data []byte) (int, error) {
	p.paused.RLock()
	defer p.paused.RUnlock()
	return p.ResponseWriter.Write(data)
}

func (p pausable) Unwrap() http.ResponseWriter { return p.ResponseWriter }

// One policy reads a change before its event arrives. The event must still reach the other.
func TestSharedConfigMapIsReadAheadOfItsEvent(t *testing.T) {
	w := world.Shared(t)
	proxy := w.NewProxy()
	var events sync.RWMutex
	proxy.Set(func(response http.ResponseWriter, request *http.Request, _ func()) {
		if strings.HasSuffix(request.URL.Path, "/configmaps") {
			response = pausable{response, &events}
		}
		proxy.Reverse.ServeHTTP(response, request)
	})
	ship := shareConfigMap(w, proxy)
	w.Heartbeats(1)

	var begun, answered atomic.Int32
	changedAgain := make(chan struct{})
	proxy.Set(func(_ http.ResponseWriter, request *http.Request, forward func()) {
		if isConfigMapRead(request) {
			defer answered.Add(1)
			if begun.Add(1) == 1 {
				select {
				case <-changedAgain:
				case <-request.Context().Done():
				}
			}
		}
		forward()
	})
	ship(world.Size, world.Colour)
	w.Eventually(func(c *assert.CollectT) { assert.Positive(c, answered.Load()) })
	events.Lock()
	resume := sync.OnceFunc(events.Unlock)
	defer resume()
	ship(world.Size, world.Colour, world.Shape)
	close(changedAgain)
	gadgets := w.CRDName("gadgets")
	w.Eventually(func(c *assert.CollectT) {
		assert.True(c, w.Has(w.Widgets, "spec.shape") || w.Has(gadgets, "spec.shape"))
	})
	resume()
	w.AwaitField(w.Widgets, "spec.shape")
	w.AwaitField(gadgets, "spec.shape")
}

func TestPeerPolicyIsDeletedDuringARun(t *testing.T) {
	w := world.Shared(t)
	peer, proxy := w.Name+"-peer", w.NewProxy()
	w.UserKubeconfig = proxy.Kubeconfig()
	w.Manager()
	w.SetPolicy(peer, "sources: [{directory: "+w.Folder(w.Widget(world.Size))+"}]")
	w.AwaitEntry(peer, w.Widgets, v1alpha1.StateCurrent)
	w.Heartbeats(1)

	// A run asks discovery last, when it has already left the CRD to the peer.
	awaitRun, deliver := delayNextAnswer(proxy,
		func(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, "/apis/"+w.Name+".example.com") })
	w.Release("{name: "+w.Widgets+", adopt: Always}", w.Widget(world.Size, world.Colour))
	awaitRun()
	require.NoError(t, w.Policies.Delete(w.Ctx, peer, metav1.DeleteOptions{}))
	w.Heartbeats(2)
	require.False(t, w.Has(w.Widgets, "spec.colour"))
	deliver()
	w.AwaitField(w.Widgets, "spec.colour")
	assert.Equal(t, w.Name, w.CRD(w.Widgets).Labels[v1alpha1.LabelPolicy])
}

func TestHangingSourcesDelayNoOtherPolicy(t *testing.T) {
	const slowPolicies = 6 // more than the controller has threads
	w := world.Shared(t)
	proxy := w.NewProxy()
	w.UserKubeconfig = proxy.Kubeconfig()
	var begun, ended atomic.Int32
	proxy.Set(func(_ http.ResponseWriter, request *http.Request, forward func()) {
		if !strings.Contains(request.URL.Path, "/configmaps/slow-") {
			forward()
			return
		}
		begun.Add(1)
		<-request.Context().Done()
		ended.Add(1)
	})
	w.Manager()
	for i := range slowPolicies {
		// By name these come first, so they would have the better right to create a CRD.
		w.SetPolicy(fmt.Sprint(w.Name, "-a", i), fmt.Sprintf("sources: [{configMap: slow-%d}]", i))
	}
	w.Eventually(func(c *assert.CollectT) { assert.Positive(c, begun.Load()) })

	shipCRDs(w, "", w.Widget(world.Size, world.Colour))
	w.SetPolicy(w.Name+"-b", "sources: [{configMap: crds}]")
	w.AwaitEntry(w.Name+"-b", w.Widgets, v1alpha1.StateCurrent)
	w.Overwrite("someone", w.Widget(world.Size))
	w.AwaitField(w.Widgets, "spec.colour")
	assert.Zero(t, ended.Load(), "the policy waited for a read to time out")
	assert.EqualValues(t, slowPolicies, begun.Load(), "each source is read by its own policy alone")
}

func TestManagerStartsWhileTheListOfAPIGroupsFails(t *testing.T) {
	w := world.Shared(t)
	proxy := w.NewProxy()
	proxy.Set(func(response http.ResponseWriter, request *http.Request, forward func()) {
		if request.URL.Path == "/api" || request.URL.Path == "/apis" {
			http.Error(response, "not now", http.StatusInternalServerError)
			return
		}
		forward()
	})
	w.UserKubeconfig = proxy.Kubeconfig()
	w.AwaitOutput(w.Manager(), "Serving policies")
	w.Release("", w.Widget(world.Size))
	w.AwaitField(w.Widgets, "spec.size")
}

func TestLeaderThatCannotRenewStopsBeforeItsLeaseEnds(t *testing.T) {
	w := world.Shared(t)
	w.CLI(0, "apply", "-f", w.Path(w.At("v1", world.Colour)))
	w.ApplyMany(120)
	proxy := w.NewProxy()
	// At this pace the migration would outlast the lease, and so it shows how long the leader writes.
	pace := time.NewTicker(200 * time.Millisecond)
	defer pace.Stop()
	var migrating atomic.Bool
	proxy.Set(func(_ http.ResponseWriter, request *http.Request, forward func()) {
		var turn <-chan time.Time
		switch {
		case world.IsObjectWrite(request):
			migrating.Store(true)
			turn = pace.C
		case !migrating.Load() || !strings.Contains(request.URL.Path, "/leases"):
			forward()
			return
		}
		select {
		case <-turn:
			forward()
		case <-request.Context().Done():
		}
	})
	w.UserKubeconfig = proxy.Kubeconfig()
	leader := w.Manager()
	defer leader.Kill() // its release of the lease would hang too
	w.AwaitOutput(leader, "Serving policies")
	standby := w.Name + "-standby"
	var err error
	_, w.UserKubeconfig, err = w.User(standby, "system:masters")
	require.NoError(t, err)
	w.AwaitOutput(w.Manager(), "Standing by")

	w.Release("{name: "+w.Widgets+", adopt: Always}", w.At("v2", world.Colour))
	w.AwaitOutput(leader, "Lost the lease")
	w.Await(w.Widgets, v1alpha1.StateCurrent)

	byTime := func(a, b testcluster.Request) int { return a.Time.Compare(b.Time) }
	renewals := w.RequestsOf(w.Name, func(r testcluster.Request) bool { return r.IsWrite() && r.Resource == "leases" })
	lastRenewal, lastWrite := slices.MaxFunc(renewals, byTime), slices.MaxFunc(w.Writes(), byTime)
	worked := lastWrite.Time.Sub(lastRenewal.Time)
	assert.Greater(t, worked, kube.LeaseDuration/4, "the leader had nothing to write")
	assert.Less(t, worked, kube.LeaseDuration, "%+v", lastWrite)
	takenOver := w.RequestsOf(standby, func(r testcluster.Request) bool { return r.IsWrite() && r.Resource == "widgets" })
	require.NotEmpty(t, takenOver)
	assert.Less(t, lastWrite.Time, slices.MinFunc(takenOver, byTime).Time)
	assert.Equal(t, []string{"v2"}, w.CRD(w.Widgets).Status.StoredVersions)
}

// By default client-go drops an object's Events past 25, and merges similar ones past 10.
func TestEachOfManyCRDsGetsItsEvent(t *testing.T) {
	w := world.Shared(t)
	var crds []*fixture.CRD
	var expected []string
	for i := range 40 {
		crds = append(crds, fixture.Simple(w.CRDName(fmt.Sprintf("kind%ds", i)), world.Size))
		expected = append(expected, crds[i].Name)
	}
	w.Manager()
	w.Release("", crds...)
	w.AwaitCondition(w.Name, v1alpha1.ConditionReady, true)
	for i, crd := range crds {
		crds[i] = fixture.Simple(crd.Name, world.Size+", "+world.Colour)
	}
	w.Release("", crds...)
	w.Eventually(func(c *assert.CollectT) {
		expanded := metav1.ListOptions{FieldSelector: "involvedObject.name=" + w.Name + ",reason=Expanded"}
		events, err := w.Kube.CoreV1().Events(metav1.NamespaceDefault).List(w.Ctx, expanded)
		require.NoError(c, err)
		var named []string
		for _, event := range events.Items {
			name, _, _ := strings.Cut(event.Message, " ")
			named = append(named, name)
		}
		require.Len(c, named, len(expected))
		assert.ElementsMatch(c, expected, named)
	})
}

func TestMigrationGoesOnPastARefusedObject(t *testing.T) {
	const objects, refused = 20, "o-1"
	w := world.Shared(t)
	w.Manager()
	w.Release("", w.At("v1", world.Colour))
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	w.ApplyMany(objects)
	var allowed atomic.Bool
	w.ValidatingWebhook(w.WidgetUpdates(), func(request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		if request.Name == refused && !allowed.Load() {
			return world.Denied(http.StatusForbidden, "this one is frozen")
		}
		return world.Admitted()
	})
	requireOthersWrittenOnce := func() {
		t.Helper()
		expected, codes := map[string][]int32{}, map[string][]int32{}
		for i := range objects {
			expected[fmt.Sprint("o-", i)] = []int32{http.StatusOK}
		}
		for _, write := range w.Writes(slices.Collect(maps.Keys(expected))...) {
			codes[write.Name] = append(codes[write.Name], write.Code)
		}
		delete(expected, refused)
		delete(codes, refused)
		require.Equal(t, expected, codes)
	}

	// Removing v1 would write each object once more, to take it out of managedFields.
	w.Release(`{name: "*", removeAfter: never}`, w.At("v2", world.Colour))
	w.Eventually(func(c *assert.CollectT) { assert.GreaterOrEqual(c, len(w.Writes(refused)), 3) })
	requireOthersWrittenOnce()
	assert.Equal(t, []string{"v1", "v2"}, w.CRD(w.Widgets).Status.StoredVersions)
	assert.Contains(t, w.Await(w.Widgets, v1alpha1.StateBlocked).Message, "default/"+refused)

	allowed.Store(true)
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	requireOthersWrittenOnce()
	attempts := w.Writes(refused)
	assert.EqualValues(t, http.StatusOK, attempts[len(attempts)-1].Code)
	assert.Equal(t, []string{"v2"}, w.CRD(w.Widgets).Status.StoredVersions)
}

func TestManagerThatCannotWriteStatusExportsNotReady(t *testing.T) {
	w := world.Shared(t)
	proxy := w.NewProxy()
	w.UserKubeconfig = proxy.Kubeconfig()
	var mayWrite atomic.Bool
	proxy.Set(func(response http.ResponseWriter, request *http.Request, forward func()) {
		if !mayWrite.Load() && strings.HasSuffix(request.URL.Path, "/crdpolicies/"+w.Name+"/status") {
			http.Error(response, "not this account", http.StatusForbidden)
			return
		}
		forward()
	})
	manager := w.Manager()
	ready := `crd_manager_policy_condition{condition="Ready",policy="` + w.Name + `"} `
	w.Release("", w.Widget(world.Size))
	w.AwaitMetric(manager, ready+"0")
	w.RequireAbsent(w.Widgets)
	mayWrite.Store(true)
	w.AwaitMetric(manager, ready+"1")

	t.Log("the stored status goes on saying Ready")
	mayWrite.Store(false)
	w.Release("", w.Widget(world.Size, world.Colour))
	w.AwaitMetric(manager, ready+"0")
	mayWrite.Store(true)
	w.AwaitMetric(manager, ready+"1")
	assert.True(t, w.Has(w.Widgets, "spec.colour"))
}
