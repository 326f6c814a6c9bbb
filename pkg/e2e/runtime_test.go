package e2e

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
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
)

// shipCRDs creates or replaces the ConfigMap "crds". The revision may be empty.
func (w *world) shipCRDs(revision string, crds ...*fixture.CRD) {
	w.t.Helper()
	configMap := applycorev1.ConfigMap("crds", w.name).WithData(map[string]string{"crds.yaml": fixture.YAML(crds...)})
	if revision != "" {
		configMap.WithAnnotations(map[string]string{v1alpha1.AnnotationRevision: revision})
	}
	_, err := w.Kube.CoreV1().ConfigMaps(w.name).Apply(w.ctx, configMap, metav1.ApplyOptions{FieldManager: "helm"})
	require.NoError(w.t, err)
}

// delayNextAnswer lets the server answer the next matching request at once, and keeps that answer
// from the product until deliver is called.
func (p *proxy) delayNextAnswer(matches func(*http.Request) bool) (awaitRequest, deliver func()) {
	var taken, answered atomic.Bool
	delivered := make(chan struct{})
	p.set(func(response http.ResponseWriter, request *http.Request, forward func()) {
		if !matches(request) || taken.Swap(true) {
			forward()
			return
		}
		answer := httptest.NewRecorder()
		p.reverse.ServeHTTP(answer, request)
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
		p.world.eventually(func(c *assert.CollectT) { assert.True(c, answered.Load(), "the request never came") })
	}, func() { close(delivered) }
}

// An upgrade changes the chart's ConfigMaps while the old pod, with the old policy, still runs.
func TestSourceOfAnotherRevisionWaitsForItsPolicy(t *testing.T) {
	w := shared(t)
	managerAt := func(revision, rules string) *testcluster.Process {
		return w.manager("--revision", revision, "--policy-file", w.file(revision+".yaml", fmt.Sprintf(
			"{apiVersion: crdmanager.cattle.io/v1alpha1, kind: CRDPolicy, metadata: {name: %s, annotations: {%s: %q}}, spec: {sources: [{configMap: crds}], rules: [%s]}}",
			w.name, v1alpha1.AnnotationRevision, revision, rules)))
	}
	accepting := "{name: " + w.widgets + `, accept: ["FieldRemoved:spec.colour"]}`
	w.shipCRDs("1", w.widget(size, colour))
	manager := managerAt("1", accepting)
	w.await(w.widgets, v1alpha1.StateCurrent)
	w.storeWidget("a", "colour: red")
	writes := len(w.writes(w.widgets))

	w.shipCRDs("2", w.widget(size, shape))
	w.awaitPolicy(w.name, func(c *assert.CollectT, status v1alpha1.CRDPolicyStatus) { assert.Empty(c, status.Revision) })
	w.heartbeats(2)
	require.Len(t, w.writes(w.widgets), writes, "the new source was applied under the old policy")

	t.Log("the old pod still repairs, from the source as it was")
	w.overwrite("someone", w.widget(size))
	w.awaitField(w.widgets, "spec.colour")
	require.False(t, w.has(w.widgets, "spec.shape"))

	t.Log("it restarts, and so has only the new source")
	require.Zero(t, manager.Stop())
	writes = len(w.writes(w.widgets))
	manager = managerAt("1", accepting)
	w.awaitSourceFailure("belongs to revision 2")
	w.heartbeats(2)
	require.Len(t, w.writes(w.widgets), writes, "the new source was applied under the old policy")

	require.Zero(t, manager.Stop())
	managerAt("2", "")
	w.await(w.widgets, v1alpha1.StateBlocked, v1alpha1.ReasonObjectsHarmed)
	assert.True(t, w.has(w.widgets, "spec.shape"))
	w.awaitSpec(w.widgets, "v1", "a", "colour: red")
}

// shareConfigMap starts a manager behind the proxy, with two policies that each take one CRD from
// the same ConfigMap. ship gives both CRDs the properties.
func (w *world) shareConfigMap(proxy *proxy) (ship func(properties ...string)) {
	w.t.Helper()
	gadgets := w.crdName("gadgets")
	ship = func(properties ...string) {
		w.shipCRDs("", w.widget(properties...), fixture.Simple(gadgets, strings.Join(properties, ", ")))
	}
	ship(size)
	w.kubeconfig = proxy.kubeconfig()
	w.manager()
	w.setPolicy(w.name, "sources: [{configMap: crds}], rules: [{name: "+gadgets+", mode: Ignore}]")
	w.setPolicy(w.name+"-peer", "sources: [{configMap: crds}], rules: [{name: "+w.widgets+", mode: Ignore}]")
	w.await(w.widgets, v1alpha1.StateCurrent)
	w.awaitEntry(w.name+"-peer", gadgets, v1alpha1.StateCurrent)
	return ship
}

func isConfigMapRead(request *http.Request) bool {
	return strings.HasSuffix(request.URL.Path, "/configmaps/crds")
}

func TestSharedConfigMapChangesWhileItIsRead(t *testing.T) {
	w := shared(t)
	proxy := w.newProxy()
	ship := w.shareConfigMap(proxy)
	awaitRead, deliver := proxy.delayNextAnswer(isConfigMapRead)
	ship(size, colour)
	awaitRead()
	ship(size, colour, shape)
	w.heartbeats(2)
	deliver()
	w.awaitField(w.widgets, "spec.shape")
	w.awaitField(w.crdName("gadgets"), "spec.shape")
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
	w := shared(t)
	proxy := w.newProxy()
	var events sync.RWMutex
	proxy.set(func(response http.ResponseWriter, request *http.Request, _ func()) {
		if strings.HasSuffix(request.URL.Path, "/configmaps") {
			response = pausable{response, &events}
		}
		proxy.reverse.ServeHTTP(response, request)
	})
	ship := w.shareConfigMap(proxy)
	w.heartbeats(1)

	var begun, answered atomic.Int32
	changedAgain := make(chan struct{})
	proxy.set(func(_ http.ResponseWriter, request *http.Request, forward func()) {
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
	ship(size, colour)
	w.eventually(func(c *assert.CollectT) { assert.Positive(c, answered.Load()) })
	events.Lock()
	resume := sync.OnceFunc(events.Unlock)
	defer resume()
	ship(size, colour, shape)
	close(changedAgain)
	gadgets := w.crdName("gadgets")
	w.eventually(func(c *assert.CollectT) {
		assert.True(c, w.has(w.widgets, "spec.shape") || w.has(gadgets, "spec.shape"))
	})
	resume()
	w.awaitField(w.widgets, "spec.shape")
	w.awaitField(gadgets, "spec.shape")
}

func TestPeerPolicyIsDeletedDuringARun(t *testing.T) {
	w := shared(t)
	peer, proxy := w.name+"-peer", w.newProxy()
	w.kubeconfig = proxy.kubeconfig()
	w.manager()
	w.setPolicy(peer, "sources: [{directory: "+w.folder(w.widget(size))+"}]")
	w.awaitEntry(peer, w.widgets, v1alpha1.StateCurrent)
	w.heartbeats(1)

	// A run asks discovery last, when it has already left the CRD to the peer.
	awaitRun, deliver := proxy.delayNextAnswer(func(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, "/apis/"+w.name+".example.com") })
	w.release("{name: "+w.widgets+", adopt: Always}", w.widget(size, colour))
	awaitRun()
	require.NoError(t, w.Policies.Delete(w.ctx, peer, metav1.DeleteOptions{}))
	w.heartbeats(2)
	require.False(t, w.has(w.widgets, "spec.colour"))
	deliver()
	w.awaitField(w.widgets, "spec.colour")
	assert.Equal(t, w.name, w.crd(w.widgets).Labels[v1alpha1.LabelPolicy])
}

func TestHangingSourcesDelayNoOtherPolicy(t *testing.T) {
	const slowPolicies = 6 // more than the controller has threads
	w := shared(t)
	proxy := w.newProxy()
	w.kubeconfig = proxy.kubeconfig()
	var begun, ended atomic.Int32
	proxy.set(func(_ http.ResponseWriter, request *http.Request, forward func()) {
		if !strings.Contains(request.URL.Path, "/configmaps/slow-") {
			forward()
			return
		}
		begun.Add(1)
		<-request.Context().Done()
		ended.Add(1)
	})
	w.manager()
	for i := range slowPolicies {
		// By name these come first, so they would have the better right to create a CRD.
		w.setPolicy(fmt.Sprint(w.name, "-a", i), fmt.Sprintf("sources: [{configMap: slow-%d}]", i))
	}
	w.eventually(func(c *assert.CollectT) { assert.Positive(c, begun.Load()) })

	w.shipCRDs("", w.widget(size, colour))
	w.setPolicy(w.name+"-b", "sources: [{configMap: crds}]")
	w.awaitEntry(w.name+"-b", w.widgets, v1alpha1.StateCurrent)
	w.overwrite("someone", w.widget(size))
	w.awaitField(w.widgets, "spec.colour")
	assert.Zero(t, ended.Load(), "the policy waited for a read to time out")
	assert.EqualValues(t, slowPolicies, begun.Load(), "each source is read by its own policy alone")
}

func TestManagerStartsWhileTheListOfAPIGroupsFails(t *testing.T) {
	w := shared(t)
	proxy := w.newProxy()
	proxy.set(func(response http.ResponseWriter, request *http.Request, forward func()) {
		if request.URL.Path == "/api" || request.URL.Path == "/apis" {
			http.Error(response, "not now", http.StatusInternalServerError)
			return
		}
		forward()
	})
	w.kubeconfig = proxy.kubeconfig()
	w.awaitOutput(w.manager(), "Serving policies")
	w.release("", w.widget(size))
	w.awaitField(w.widgets, "spec.size")
}

func TestLeaderThatCannotRenewStopsBeforeItsLeaseEnds(t *testing.T) {
	w := shared(t)
	w.cli(0, "apply", "-f", w.path(w.at("v1", colour)))
	w.applyMany(120)
	proxy := w.newProxy()
	// At this pace the migration would outlast the lease, and so it shows how long the leader writes.
	pace := time.NewTicker(200 * time.Millisecond)
	defer pace.Stop()
	var migrating atomic.Bool
	proxy.set(func(_ http.ResponseWriter, request *http.Request, forward func()) {
		var turn <-chan time.Time
		switch {
		case isObjectWrite(request):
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
	w.kubeconfig = proxy.kubeconfig()
	leader := w.manager()
	defer leader.Kill() // its release of the lease would hang too
	w.awaitOutput(leader, "Serving policies")
	standby := w.name + "-standby"
	var err error
	_, w.kubeconfig, err = w.User(standby, "system:masters")
	require.NoError(t, err)
	w.awaitOutput(w.manager(), "Standing by")

	w.release("{name: "+w.widgets+", adopt: Always}", w.at("v2", colour))
	w.awaitOutput(leader, "Lost the lease")
	w.await(w.widgets, v1alpha1.StateCurrent)

	byTime := func(a, b testcluster.Request) int { return a.Time.Compare(b.Time) }
	renewals := w.requests(w.name, func(r testcluster.Request) bool { return r.IsWrite() && r.Resource == "leases" })
	lastRenewal, lastWrite := slices.MaxFunc(renewals, byTime), slices.MaxFunc(w.writes(), byTime)
	worked := lastWrite.Time.Sub(lastRenewal.Time)
	assert.Greater(t, worked, kube.LeaseDuration/4, "the leader had nothing to write")
	assert.Less(t, worked, kube.LeaseDuration, "%+v", lastWrite)
	takenOver := w.requests(standby, func(r testcluster.Request) bool { return r.IsWrite() && r.Resource == "widgets" })
	require.NotEmpty(t, takenOver)
	assert.Less(t, lastWrite.Time, slices.MinFunc(takenOver, byTime).Time)
	assert.Equal(t, []string{"v2"}, w.crd(w.widgets).Status.StoredVersions)
}

// By default client-go drops an object's Events past 25, and merges similar ones past 10.
func TestEachOfManyCRDsGetsItsEvent(t *testing.T) {
	w := shared(t)
	var crds []*fixture.CRD
	var expected []string
	for i := range 40 {
		crds = append(crds, fixture.Simple(w.crdName(fmt.Sprintf("kind%ds", i)), size))
		expected = append(expected, crds[i].Name)
	}
	w.manager()
	w.release("", crds...)
	w.awaitCondition(w.name, v1alpha1.ConditionReady, true)
	w.eventually(func(c *assert.CollectT) {
		events, err := w.Kube.CoreV1().Events(metav1.NamespaceDefault).List(w.ctx, metav1.ListOptions{FieldSelector: "involvedObject.name=" + w.name + ",reason=Current"})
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
	w := shared(t)
	w.manager()
	w.release("", w.at("v1", colour))
	w.await(w.widgets, v1alpha1.StateCurrent)
	w.applyMany(objects)
	var allowed atomic.Bool
	w.validatingWebhook(w.widgetUpdates(), func(request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		if request.Name == refused && !allowed.Load() {
			return denied(http.StatusForbidden, "this one is frozen")
		}
		return admitted()
	})
	requireOthersWrittenOnce := func() {
		t.Helper()
		expected, codes := map[string][]int32{}, map[string][]int32{}
		for i := range objects {
			expected[fmt.Sprint("o-", i)] = []int32{http.StatusOK}
		}
		for _, write := range w.writes(slices.Collect(maps.Keys(expected))...) {
			codes[write.Name] = append(codes[write.Name], write.Code)
		}
		delete(expected, refused)
		delete(codes, refused)
		require.Equal(t, expected, codes)
	}

	w.release("", w.at("v2", colour))
	w.eventually(func(c *assert.CollectT) { assert.GreaterOrEqual(c, len(w.writes(refused)), 3) })
	requireOthersWrittenOnce()
	assert.Equal(t, []string{"v1", "v2"}, w.crd(w.widgets).Status.StoredVersions)
	assert.Contains(t, w.await(w.widgets, v1alpha1.StateBlocked).Message, "default/"+refused)

	allowed.Store(true)
	w.await(w.widgets, v1alpha1.StateCurrent)
	requireOthersWrittenOnce()
	attempts := w.writes(refused)
	assert.EqualValues(t, http.StatusOK, attempts[len(attempts)-1].Code)
	assert.Equal(t, []string{"v2"}, w.crd(w.widgets).Status.StoredVersions)
}

func TestManagerThatCannotWriteStatusExportsNotReady(t *testing.T) {
	w := shared(t)
	proxy := w.newProxy()
	w.kubeconfig = proxy.kubeconfig()
	var mayWrite atomic.Bool
	proxy.set(func(response http.ResponseWriter, request *http.Request, forward func()) {
		if !mayWrite.Load() && strings.HasSuffix(request.URL.Path, "/crdpolicies/"+w.name+"/status") {
			http.Error(response, "not this account", http.StatusForbidden)
			return
		}
		forward()
	})
	manager := w.manager()
	ready := `crd_manager_policy_condition{condition="Ready",policy="` + w.name + `"} `
	w.release("", w.widget(size))
	w.awaitMetric(manager, ready+"0")
	w.requireAbsent(w.widgets)
	mayWrite.Store(true)
	w.awaitMetric(manager, ready+"1")

	t.Log("the stored status goes on saying Ready")
	mayWrite.Store(false)
	w.release("", w.widget(size, colour))
	w.awaitMetric(manager, ready+"0")
	mayWrite.Store(true)
	w.awaitMetric(manager, ready+"1")
	assert.True(t, w.has(w.widgets, "spec.colour"))
}
