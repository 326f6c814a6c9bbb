package fetch_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/crd-manager/crd-manager/pkg/internal/source/fetch"
)

func TestAllowList(t *testing.T) {
	list, err := fetch.ParseAllowList([]string{"https://example.com", "oci://registry.test/charts/"})
	require.NoError(t, err)
	for address, allowed := range map[string]bool{
		"https://example.com/a.yaml": true, "https://EXAMPLE.com/": true, "oci://registry.test/charts/a:1": true,
		"http://example.com/a": false, "https://example.com.evil.test/": false, "https://example.com@evil.test/": false,
		"https://example.com:8443/":             false,
		"oci://registry.test/charts/../private": false, "oci://registry.test/charts/%2e%2e/private": false, "oci://registry.test/chartsy": false,
	} {
		parsed, err := url.Parse(address)
		require.NoError(t, err)
		assert.Equal(t, allowed, list.Allows(parsed), address)
	}
	_, err = fetch.ParseAllowList([]string{"example.com"})
	require.Error(t, err)
}

const password = "s3cr3t-word"

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// within runs work in a session with a login, under the given prefixes.
func within(t *testing.T, address string, timeout time.Duration, allowed []string, work func(*fetch.Session) error) error {
	list, err := fetch.ParseAllowList(allowed)
	require.NoError(t, err)
	options := fetch.Options{Allowed: list, Timeout: timeout, PlainHTTP: true}
	parsed, err := options.Parse(address)
	if err != nil {
		return err
	}
	session, err := options.Open(t.Context(), parsed, fetch.Credentials{Credential: auth.Credential{Username: "u", Password: password}})
	require.NoError(t, err)
	return session.Close(work(session))
}

func get(session *fetch.Session) error {
	_, err := session.Get(session.Address.String())
	return err
}

func TestCredentialsStayWithTheirHost(t *testing.T) {
	var requests, withCredentials atomic.Int32
	other := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		if requests.Add(1); r.Header.Get("Authorization")+r.Referer() != "" {
			withCredentials.Add(1)
		}
	})
	origin := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/v2/") {
			w.Header().Set("WWW-Authenticate", `Bearer realm="`+other+`/token"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		http.Redirect(w, r, other+"/file?signature=abc", http.StatusFound)
	})

	err := within(t, origin+"/crds", time.Minute, []string{origin}, get)
	require.ErrorContains(t, err, "the redirect is not allowed; give the manager --allow-source "+other)
	assert.NotContains(t, err.Error(), "signature")
	assert.Zero(t, requests.Load())
	require.NoError(t, within(t, origin+"/crds", time.Minute, []string{origin, other}, get))

	registry := strings.Replace(origin, "http", "oci", 1)
	err = within(t, registry+"/crds:1", time.Minute, []string{registry, other}, func(s *fetch.Session) error {
		_, err := s.Artifact()
		return err
	})
	require.Error(t, err)
	assert.EqualValues(t, 1, requests.Load())
	assert.Zero(t, withCredentials.Load())

	require.ErrorContains(t,
		within(t, strings.Replace(origin, "//", "//u:"+password+"@", 1), time.Minute, []string{origin}, get),
		"put that in a Secret")
}

func TestServersThatMisbehave(t *testing.T) {
	origin := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch _, given, _ := r.BasicAuth(); {
		case r.URL.Path == "/slow":
			_, _ = io.WriteString(w, "a")
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		case r.URL.Path == "/endless":
			for err := error(nil); err == nil; {
				_, err = w.Write(make([]byte, 1<<20))
			}
		case given == "":
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
		default:
			http.Error(w, `{"errors": [{"code": "DENIED", "message": "bad `+given+" "+r.Header.Get("Authorization")+`"}]}`, http.StatusForbidden)
		}
	})
	require.ErrorContains(t, within(t, origin+"/slow", 100*time.Millisecond, []string{origin}, get), "did not finish in 100ms")
	require.ErrorContains(t, within(t, origin+"/endless", time.Minute, []string{origin}, get), "past the limit of 64 MiB")
	require.ErrorContains(
		t,
		within(t, strings.Replace(origin, "http", "oci", 1)+"/crds:1", time.Minute, []string{"oci://"}, func(s *fetch.Session) error {
			_, err := s.Artifact()
			return err
		}),
		"bad *** Basic ***",
	)
}
