package world

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

func IsCRDWrite(request *http.Request) bool {
	return request.Method != http.MethodGet && strings.Contains(request.URL.Path, "/customresourcedefinitions") &&
		!request.URL.Query().Has("dryRun")
}

// BeforeCRDWrite runs this world's commands through a proxy that calls hook ahead of each write to a CRD's spec.
func (w *World) BeforeCRDWrite(hook func(number int)) {
	var writes atomic.Int32
	proxy := w.NewProxy()
	w.UserKubeconfig = proxy.Kubeconfig()
	proxy.Set(func(_ http.ResponseWriter, request *http.Request, forward func()) {
		if IsCRDWrite(request) && request.Method != http.MethodPatch {
			hook(int(writes.Add(1)))
		}
		forward()
	})
}

func IsObjectWrite(request *http.Request) bool {
	return request.Method == http.MethodPut && strings.Contains(request.URL.Path, "/namespaces/default/widgets/")
}

// interceptor sees each request first. It passes it on by calling forward, or answers by itself.
type interceptor func(response http.ResponseWriter, request *http.Request, forward func())

// Proxy stands between the product and the test's API server, as this world's user.
type Proxy struct {
	World     *World
	Server    *httptest.Server
	Reverse   *httputil.ReverseProxy
	Intercept atomic.Pointer[interceptor]
}

func (w *World) NewProxy() *Proxy {
	w.T.Helper()
	config, _, err := w.User(w.Name, "system:masters")
	require.NoError(w.T, err)
	transport, err := rest.TransportFor(config)
	require.NoError(w.T, err)
	target, err := url.Parse(config.Host)
	require.NoError(w.T, err)
	quiet := log.New(io.Discard, "", 0)
	reverse := &httputil.ReverseProxy{Transport: transport, FlushInterval: -1, ErrorLog: quiet, Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.Out.Header.Del("Authorization")
	}}

	p := &Proxy{World: w, Reverse: reverse}
	p.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		forward := func() { reverse.ServeHTTP(response, request) }
		if intercept := p.Intercept.Load(); intercept != nil {
			(*intercept)(response, request, forward)
		} else {
			forward()
		}
	}))
	p.Server.EnableHTTP2, p.Server.Config.ErrorLog = true, quiet
	p.Server.StartTLS()
	w.T.Cleanup(func() {
		p.Server.CloseClientConnections()
		p.Server.Close()
	})
	return p
}

func CertificateOf(server *httptest.Server) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
}

func (p *Proxy) config() *rest.Config {
	return &rest.Config{Host: p.Server.URL, TLSClientConfig: rest.TLSClientConfig{CAData: CertificateOf(p.Server)}}
}

func (p *Proxy) Kubeconfig() string {
	config := p.config()
	config.BearerToken = "unused" // or client-go asks for a password
	path, err := p.World.WriteKubeconfig(config)
	require.NoError(p.World.T, err)
	return path
}

func (p *Proxy) Set(intercept interceptor) { p.Intercept.Store(&intercept) }

func (p *Proxy) ForwardUnanswered(request *http.Request) {
	p.Reverse.ServeHTTP(httptest.NewRecorder(), request)
}
