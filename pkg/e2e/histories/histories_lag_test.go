package histories

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

// Tests that write through the lagging server would pass for nothing if it kept up.
func TestLaggingServerWritesUnderTheOldSpec(t *testing.T) {
	const lag = 3 * time.Second
	w := world.Fresh(t, testcluster.Options{})
	config, err := w.AddLaggingAPIServer(lag)
	require.NoError(t, err)
	widgets := dynamic.NewForConfigOrDie(config).Resource(world.ResourceOf(w.Widgets, "v1")).Namespace(metav1.NamespaceDefault)
	create := func() error {
		options := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldValidation: metav1.FieldValidationStrict}
		_, err := widgets.Create(w.Ctx, fixture.Object(w.Widgets, "v1", "a", "colour: red"), options)
		return err
	}
	w.Install("someone", w.Widget(world.Size, world.Colour))
	w.Eventually(func(c *assert.CollectT) { assert.NoError(c, create()) })

	began := time.Now()
	w.Overwrite("someone", w.Widget(world.Size))
	w.Eventually(func(c *assert.CollectT) { assert.ErrorContains(c, create(), "unknown field") })
	assert.GreaterOrEqual(t, time.Since(began), lag)
}
