package upgrades

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/objects"
)

func TestInspectionAcrossACompactionOnKine(t *testing.T) {
	const count = 2*objects.PageSize + 100
	options := testcluster.K3s()
	options.CompactEvery = time.Second
	w := world.Fresh(t, options)
	proxy := w.NewProxy()
	w.UserKubeconfig = proxy.Kubeconfig()
	w.Manager()
	w.Release("", w.Widget(world.Size, world.Colour))
	w.Await(w.Widgets, v1alpha1.StateCurrent)

	// The objects at risk stand on both sides of the break between the pages, and at the very end.
	nameOf := func(i int) string { return fmt.Sprintf("o-%04d", i) }
	atRisk := []string{nameOf(objects.PageSize - 1), nameOf(objects.PageSize), nameOf(count - 1)}
	w.InParallel(count, func(i int) error { return w.ServerSideApply(w.Ctx, "gitops", "v1", nameOf(i), "size: 1") })
	var listed []string
	for _, name := range atRisk {
		w.PatchObject(w.Widgets, "v1", name, `{"spec": {"colour": "red"}}`)
		listed = append(listed, "default/"+name)
	}

	tokens, compacted := make(chan string, 1), make(chan struct{})
	var held atomic.Bool
	proxy.Set(func(_ http.ResponseWriter, request *http.Request, forward func()) {
		if token := request.URL.Query().Get("continue"); token != "" && strings.HasSuffix(request.URL.Path, "/widgets") && !held.Swap(true) {
			tokens <- token
			select {
			case <-compacted:
			case <-request.Context().Done():
			}
		}
		forward()
	})

	t.Log("the second page is held until its token has expired")
	w.Release("", w.Widget(world.Size))
	w.Eventually(func(c *assert.CollectT) { assert.Len(c, tokens, 1) })
	token := <-tokens
	outliveToken(w, token)
	close(compacted)

	entry := w.Await(w.Widgets, v1alpha1.StateBlocked, v1alpha1.ReasonObjectsHarmed)
	require.Len(t, entry.Findings, 1)
	assert.Equal(t, "FieldRemoved:spec.colour", entry.Findings[0].ID)
	assert.Equal(t, len(atRisk), entry.Findings[0].Count)
	assert.Equal(t, listed, entry.Findings[0].Objects)
	assert.True(t, w.Has(w.Widgets, "spec.colour"))

	pages := w.RequestsOf(w.Name, func(r testcluster.Request) bool { return r.Verb == "list" && r.Resource == "widgets" })
	expired := slices.IndexFunc(pages, func(r testcluster.Request) bool { return r.Code == http.StatusGone })
	require.GreaterOrEqual(t, expired, 0, "the server never answered 410: %+v", pages)
	assert.Contains(t, pages[expired].URI, token)
	require.Greater(t, len(pages), expired+1)
	assert.Contains(t, pages[expired+1].URI, "continue=", "it goes on, for one that began again might never end")
}

// outliveToken returns once the store has compacted the snapshot that a list of widgets began with.
func outliveToken(w *world.World, token string) {
	w.T.Helper()
	// kine keeps its latest revisions however old they are.
	w.InParallel(150, func(i int) error {
		_, err := w.Kube.CoreV1().ConfigMaps(w.Name).
			Create(w.Ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("filler-", i)}}, metav1.CreateOptions{})
		return err
	})
	w.Eventually(func(c *assert.CollectT) {
		_, err := w.Dynamic.Resource(world.ResourceOf(w.Widgets, "v1")).List(w.Ctx, metav1.ListOptions{Limit: 1, Continue: token})
		assert.True(c, apierrors.IsResourceExpired(err), "%v", err)
	})
}
