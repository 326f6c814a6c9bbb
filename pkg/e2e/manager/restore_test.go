package manager

import (
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

// advance raises a cluster's resourceVersion.
func advance(w *world.World, cluster *testcluster.Cluster, revisions int) {
	w.InParallel(revisions, func(i int) error {
		patch := fmt.Appendf(nil, `{"metadata": {"labels": {"write": "%d"}}}`, i)
		_, err := cluster.Kube.CoreV1().Namespaces().Patch(w.Ctx, w.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		return err
	})
}

// switchTo sends a proxy's requests to another API server, and ends its watches. With isCompacted
// the first watch of CRDs is told that its resourceVersion is too old.
func switchTo(proxy *world.Proxy, cluster *testcluster.Cluster, isCompacted bool) {
	target, err := url.Parse(cluster.Config.Host)
	require.NoError(proxy.World.T, err)
	reverse := *proxy.Reverse
	reverse.Rewrite = func(r *httputil.ProxyRequest) {
		proxy.Reverse.Rewrite(r)
		r.Out.URL.Host = target.Host
	}
	var wasRefused atomic.Bool
	proxy.Set(func(response http.ResponseWriter, request *http.Request, _ func()) {
		watchesCRDs := strings.HasSuffix(request.URL.Path, "/customresourcedefinitions") && request.URL.Query().Has("watch")
		if isCompacted && watchesCRDs && !wasRefused.Swap(true) {
			http.Error(response, "too old resource version", http.StatusGone)
			return
		}
		reverse.ServeHTTP(response, request)
	})
	proxy.Server.CloseClientConnections()
}

// The managers are switched to a server that already runs on the snapshot, so no lease runs out meanwhile.
func TestEtcdIsRestoredUnderARunningManager(t *testing.T) {
	first := world.Fresh(t, testcluster.Options{})
	cases := []struct {
		name                string
		elects, isCompacted bool
		// advance is how far the restored etcd has come when the manager reaches it.
		advance int

		world *world.World
		proxy *world.Proxy
	}{
		{name: "its revision is lower"},
		{name: "its revision was raised, and the earlier ones compacted", advance: 400, isCompacted: true},
		{name: "only the lease tells", elects: true},
	}
	ship := func(w *world.World, properties ...string) {
		w.File("crds/widgets.yaml", fixture.YAML(w.Widget(properties...)))
	}
	for i, test := range cases {
		w := world.New(t, first.Cluster)
		cases[i].world, cases[i].proxy = w, w.NewProxy()
		w.UserKubeconfig = cases[i].proxy.Kubeconfig()
		ship(w, world.Size)
		w.Manager(fmt.Sprint("--leader-elect=", test.elects))
		w.SetPolicy(w.Name, "sources: [{directory: crds}]")
		w.Await(w.Widgets, v1alpha1.StateCurrent)
	}
	snapshot, err := first.Snapshot()
	require.NoError(t, err)
	advance(first, first.Cluster, 200)
	for _, test := range cases {
		ship(test.world, world.Size, world.Colour)
		test.world.AwaitField(test.world.Widgets, "spec.colour")
		test.world.Await(test.world.Widgets, v1alpha1.StateCurrent)
	}

	for _, test := range cases {
		t.Run(test.name, func(t *testing.T) {
			w := *test.world
			w.T, w.Cluster = t, snapshot
			advance(&w, snapshot, test.advance)
			require.False(t, w.Has(w.Widgets, "spec.colour"))
			switchTo(test.proxy, snapshot, test.isCompacted)
			w.AwaitField(w.Widgets, "spec.colour")
			w.Await(w.Widgets, v1alpha1.StateCurrent)

			t.Log("it follows the policy and the CRD again")
			w.Release("", w.Widget(world.Size, world.Colour, world.Shape))
			w.AwaitField(w.Widgets, "spec.shape")
			w.Overwrite("someone", w.Widget(world.Size))
			w.AwaitField(w.Widgets, "spec.shape")
			assert.True(t, w.Await(w.Widgets, v1alpha1.StateCurrent).Ready)
		})
	}
}
