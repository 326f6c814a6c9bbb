// Package charts tests what the charts render, and their guard and webhook. The tests that need a pod are in ../node.
package charts

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
)

func TestMain(m *testing.M) { world.Main(m) }

var admission sync.Mutex

// withAdmission gives a test a world in which it alone may install the guard or the webhook. Both
// cover the whole cluster, and taking turns is quicker than starting an API server for each test.
func withAdmission(t *testing.T) *world.World {
	t.Helper()
	w := world.Shared(t)
	admission.Lock()
	t.Cleanup(func() {
		defer admission.Unlock()
		ctx, client := context.WithoutCancel(w.Ctx), w.Kube.AdmissionregistrationV1()
		assert.NoError(t, w.RemoveWebhooks(ctx))
		err := client.ValidatingAdmissionPolicyBindings().DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{})
		assert.NoError(t, err)
	})
	return w
}
