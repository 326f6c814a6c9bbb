package node

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testnode"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
)

// nodeWorld is one test's part of a node, and the Helm that it uses.
type nodeWorld struct {
	*world.World
	node     *testnode.Node
	helmTool string
	// group is the API group of World.Widgets, and of the example charts' CRD.
	group    string
	isShared bool
}

// forEachHelm runs a test with Helm 3 and 4 at once, each in a world from shared or fresh.
func forEachHelm(t *testing.T, start func(*testing.T, string) *nodeWorld, test func(*testing.T, *nodeWorld)) {
	t.Parallel()
	for _, helm := range world.Helms {
		t.Run(helm, func(t *testing.T) { test(t, start(t, helm)) })
	}
}

// shared gives a test a namespace and an API group on the node that most tests share. The charts
// that it copies have no guard and no embedded CRDs, since those belong to the whole cluster.
func shared(t *testing.T, helm string) *nodeWorld {
	t.Helper()
	t.Parallel()
	return joinSharedNode(t, helm)
}

// fresh gives a test an empty node of its own, and the charts as they are.
func fresh(t *testing.T, helm string) *nodeWorld {
	t.Helper()
	return freshOn(t, helm, testcluster.Etcd)
}

func freshOn(t *testing.T, helm string, store testcluster.Store) *nodeWorld {
	t.Helper()
	t.Parallel()
	node, stop, err := startNode(store)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, stop()) })
	w := newWorld(t, node, helm)
	w.group, w.Widgets = "example.com", world.ExampleWidgets
	return w
}

// startNode returns a stop that fails if one of the node's programs has died, or if the node leaves a trace.
func startNode(store testcluster.Store) (node *testnode.Node, stop func() error, err error) {
	node, err = testnode.Start(testnode.Options{Images: images, Store: store})
	if err != nil {
		return nil, nil, err
	}
	stopWatching := world.WatchPromise(node.Cluster)
	return node, func() error {
		stopWatching()
		return errors.Join(node.Health(), node.Stop(), tracesOf(node.Dir))
	}, nil
}

var (
	stopSharedNode = func() error { return nil }
	sharedNode     = sync.OnceValues(func() (*testnode.Node, error) {
		node, stop, err := startNode(testcluster.Etcd)
		if err == nil {
			stopSharedNode = stop
		}
		return node, err
	})
)

func joinSharedNode(t *testing.T, helm string) *nodeWorld {
	t.Helper()
	node, err := sharedNode()
	require.NoError(t, err)
	w := newWorld(t, node, helm)
	w.group, w.isShared = w.Name+".example.com", true
	return w
}

func newWorld(t *testing.T, node *testnode.Node, helm string) *nodeWorld {
	t.Helper()
	w := &nodeWorld{World: world.New(t, node.Cluster), node: node, helmTool: helm}
	w.restrictPods()
	t.Cleanup(w.finish)
	return w
}

// inNamespace returns the same world, at work in another namespace. That need not exist yet.
func (w *nodeWorld) inNamespace(name string) *nodeWorld {
	other, inner := *w, *w.World
	inner.Name = name
	other.World = &inner
	w.T.Cleanup(other.finish)
	return &other
}

func (w *nodeWorld) restrictPods() {
	w.T.Helper()
	patch := []byte(`{"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}`)
	_, err := w.Kube.CoreV1().Namespaces().Patch(w.Ctx, w.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	require.NoError(w.T, err)
}

// finish shows the namespace's events and logs if the test has failed, and ends its pods.
func (w *nodeWorld) finish() {
	ctx := context.WithoutCancel(w.Ctx)
	logs := w.node.Logs(w.Name)
	for _, log := range logs {
		assert.NotContains(w.T, log.Text, "panic", log.Pod)
	}
	if w.T.Failed() {
		w.T.Logf("warnings in %s:\n%s", w.Name, w.warnings(ctx))
		for _, log := range logs {
			w.T.Logf("log of %s in %s:\n%s", log.Container, log.Pod, log.Text[max(0, len(log.Text)-3000):])
		}
	}
	err := w.Kube.AppsV1().Deployments(w.Name).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{})
	assert.NoError(w.T, err)
}

func (w *nodeWorld) warnings(ctx context.Context) string {
	events, err := w.Kube.CoreV1().Events(w.Name).List(ctx, metav1.ListOptions{FieldSelector: "type=Warning"})
	if err != nil {
		return err.Error()
	}
	var lines []string
	for _, event := range events.Items {
		lines = append(lines, event.InvolvedObject.Name+": "+event.Message)
	}
	return strings.Join(lines, "\n")
}
