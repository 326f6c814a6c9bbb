package world

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
)

// Tests leave their CRDs behind, and each one makes every later write of a CRD, and every run of
// kubectl or Helm, slower. So a cluster serves only this many.
const testsPerCluster = 40

// sharedCluster serves tests that keep to an API group and a manager of their own.
type sharedCluster struct {
	start            func() (*testcluster.Cluster, error)
	stop             func() error
	joined, finished int
}

var sharedClusters struct {
	sync.Mutex
	all []*sharedCluster
}

func newSharedCluster() *sharedCluster {
	s := &sharedCluster{stop: func() error { return nil }}
	s.start = sync.OnceValues(func() (*testcluster.Cluster, error) {
		cluster, err := testcluster.Start(testcluster.Options{})
		if err == nil {
			stopWatching := promise.watch(cluster)
			s.stop = sync.OnceValue(func() error {
				stopWatching()
				return cluster.Stop()
			})
		}
		return cluster, err
	})
	return s
}

// joinSharedCluster has the last test of a cluster stop it. TestMain stops the one that is left.
func joinSharedCluster(t *testing.T) *testcluster.Cluster {
	t.Helper()
	sharedClusters.Lock()
	if all := sharedClusters.all; len(all) == 0 || all[len(all)-1].joined == testsPerCluster {
		sharedClusters.all = append(sharedClusters.all, newSharedCluster())
	}
	s := sharedClusters.all[len(sharedClusters.all)-1]
	s.joined++
	sharedClusters.Unlock()

	t.Cleanup(func() {
		sharedClusters.Lock()
		s.finished++
		isLast := s.finished == testsPerCluster
		sharedClusters.Unlock()
		if isLast {
			assert.NoError(t, s.stop())
		}
	})
	cluster, err := s.start()
	require.NoError(t, err)
	return cluster
}
