package world

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
)

func Gzipped(t *testing.T, text string) []byte {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err := writer.Write([]byte(text))
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	return packed.Bytes()
}

const (
	Tick = 40 * time.Millisecond
	// defaultRevision is that of every manager for which a test names none.
	defaultRevision = "r0"
)

// Patience is how long a failing check waits. PATIENCE=20s makes it fail sooner.
var Patience = func() time.Duration {
	if given, err := time.ParseDuration(os.Getenv("PATIENCE")); err == nil {
		return given
	}
	if len(BuildFlags()) > 0 {
		return 5 * time.Minute // the race detector slows everything down
	}
	return 75 * time.Second // some of the manager's retries are a minute apart
}()

// shortServerLag spares a test on one API server the wait for others.
const shortServerLag = 500 * time.Millisecond

var worlds atomic.Int32

// World is one test's part of a cluster. Its name is that of its manager, policy, user and namespace.
type World struct {
	*testcluster.Cluster
	T   *testing.T
	Ctx context.Context

	Name string
	// Widgets is a CRD name in an API group that is this test's alone.
	Widgets string
	// UserKubeconfig is what the manager and the commands run under.
	UserKubeconfig string
	// Program is the crd-manager that they are.
	Program string
	Bundles string
	// WorkDir is the folder in which they run.
	WorkDir  string
	Releases int

	serverLag time.Duration
}

// Shared gives a test a world on a cluster that it shares with others.
func Shared(t *testing.T) *World {
	t.Helper()
	t.Parallel()
	return New(t, joinSharedCluster(t))
}

// Fresh gives a test an empty cluster of its own.
func Fresh(t *testing.T, options testcluster.Options) *World {
	t.Helper()
	t.Parallel()
	return Alone(t, options)
}

// Alone is fresh without t.Parallel.
func Alone(t *testing.T, options testcluster.Options) *World {
	t.Helper()
	cluster, err := testcluster.Start(options)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, cluster.Stop()) })
	t.Cleanup(promise.watch(cluster))
	return New(t, cluster)
}

// FreshForRealCRDs is fresh, for a test that spends its time on large schemas.
func FreshForRealCRDs(t *testing.T) *World {
	t.Helper()
	return Fresh(t, testcluster.Options{}).WithFastBinary()
}

func (w *World) WithFastBinary() *World {
	w.T.Helper()
	var err error
	w.Program, err = fastBinary()
	require.NoError(w.T, err)
	return w
}

func New(t *testing.T, cluster *testcluster.Cluster) *World {
	t.Helper()
	w := &World{
		Cluster: cluster, T: t, Ctx: t.Context(), Name: fmt.Sprintf("w%03d", worlds.Add(1)), Bundles: t.TempDir(),
		WorkDir: t.TempDir(),
	}
	w.Widgets, w.Program, w.serverLag = w.CRDName("widgets"), Binary, shortServerLag
	promise.addWorld(w)
	var err error
	_, w.UserKubeconfig, err = cluster.User(w.Name, "system:masters")
	require.NoError(t, err)
	w.CreateNamespace(w.Name)
	return w
}

// WithRealWaits has the program wait for other API servers as long as it does by default.
func (w *World) WithRealWaits() *World {
	w.serverLag = kube.DefaultServerLag
	return w
}

func (w *World) CRDName(plural string) string { return plural + "." + w.Name + ".example.com" }

func (w *World) ServerIsAtLeast(minor string) bool {
	w.T.Helper()
	gitVersion, err := w.Contact(w.Ctx)
	require.NoError(w.T, err)
	return version.MustParseGeneric(gitVersion).AtLeast(version.MustParseGeneric(minor))
}

func (w *World) CreateNamespace(name string) {
	w.T.Helper()
	_, err := w.Kube.CoreV1().Namespaces().Create(w.Ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	require.NoError(w.T, err)
}

// Eventually waits until the check's assertions hold.
func (w *World) Eventually(check func(c *assert.CollectT)) {
	w.T.Helper()
	require.EventuallyWithT(w.T, check, Patience, Tick)
}

// File writes a file under the bundle folder, and returns its path.
func (w *World) File(name, content string) string {
	w.T.Helper()
	path := filepath.Join(w.Bundles, name)
	require.NoError(w.T, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(w.T, os.WriteFile(path, []byte(content), 0o644))
	return path
}
