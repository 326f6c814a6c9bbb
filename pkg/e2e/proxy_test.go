package e2e

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

// interceptor sees each request first. It passes it on by calling forward, or answers by itself.
type interceptor func(response http.ResponseWriter, request *http.Request, forward func())

// proxy stands between the product and the test's API server, as this world's user.
type proxy struct {
	world     *world
	server    *httptest.Server
	reverse   *httputil.ReverseProxy
	intercept atomic.Pointer[interceptor]
}

func (w *world) newProxy() *proxy {
	w.t.Helper()
	config, _, err := w.User(w.name, "system:masters")
	require.NoError(w.t, err)
	transport, err := rest.TransportFor(config)
	require.NoError(w.t, err)
	target, err := url.Parse(config.Host)
	require.NoError(w.t, err)
	quiet := log.New(io.Discard, "", 0)
	reverse := &httputil.ReverseProxy{Transport: transport, FlushInterval: -1, ErrorLog: quiet, Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.Out.Header.Del("Authorization")
	}}

	p := &proxy{world: w, reverse: reverse}
	p.server = httptest.NewUnstartedServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		forward := func() { reverse.ServeHTTP(response, request) }
		if intercept := p.intercept.Load(); intercept != nil {
			(*intercept)(response, request, forward)
		} else {
			forward()
		}
	}))
	p.server.EnableHTTP2, p.server.Config.ErrorLog = true, quiet
	p.server.StartTLS()
	w.t.Cleanup(func() {
		p.server.CloseClientConnections()
		p.server.Close()
	})
	return p
}

func certificateOf(server *httptest.Server) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
}

func (p *proxy) config() *rest.Config {
	return &rest.Config{Host: p.server.URL, TLSClientConfig: rest.TLSClientConfig{CAData: certificateOf(p.server)}}
}

func (p *proxy) kubeconfig() string {
	config := p.config()
	config.BearerToken = "unused" // or client-go asks for a password
	path, err := p.world.WriteKubeconfig(config)
	require.NoError(p.world.t, err)
	return path
}

func (p *proxy) set(intercept interceptor) { p.intercept.Store(&intercept) }

func (p *proxy) forwardUnanswered(request *http.Request) {
	p.reverse.ServeHTTP(httptest.NewRecorder(), request)
}
