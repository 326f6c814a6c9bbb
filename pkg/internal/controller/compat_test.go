package controller

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/crd-manager/crd-manager/pkg/internal/released"
)

func TestReleasedRoutes(t *testing.T) {
	emptyCluster := httptest.NewServer(http.NotFoundHandler())
	defer emptyCluster.Close()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	metrics := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Type", "text/plain") })
	answers, err := newAnswers(t.Context(), &rest.Config{Host: emptyCluster.URL})
	require.NoError(t, err)
	defer serveHTTP(listener, answers, metrics, func() string { return "" }).Close()

	items := released.JSONKeys[answer]("/policies/{name} ")
	for _, path := range []string{"/healthz", "/readyz", "/metrics", "/policies/absent", "/policies/absent?revision=r1"} {
		response, err := http.Get("http://" + listener.Addr().String() + path)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		items = append(items, fmt.Sprintf("GET %s: %d %s", path, response.StatusCode, response.Header.Get("Content-Type")))
	}
	released.Check(t, "routes", items)
}
