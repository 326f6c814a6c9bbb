package world

import (
	"io"
	"net/http"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
)

func (w *World) AwaitMetric(manager *testcluster.Process, sample string) {
	w.T.Helper()
	w.Eventually(func(c *assert.CollectT) {
		_, page := w.HTTPGet(manager, "/metrics")
		assert.Contains(c, page, "\n"+sample+"\n")
	})
}

func (w *World) HTTPGet(manager *testcluster.Process, path string) (int, string) {
	w.T.Helper()
	w.AwaitOutput(manager, "listen")
	request, err := http.NewRequestWithContext(w.Ctx, http.MethodGet, "http://"+manager.Address()+path, nil)
	require.NoError(w.T, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(w.T, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(w.T, err)
	return response.StatusCode, string(body)
}
