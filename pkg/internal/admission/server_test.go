package admission_test

import (
	"bufio"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/util/keyutil"

	"github.com/crd-manager/crd-manager/pkg/internal/admission"
)

// writeCertificate writes a self-signed one for loopback, and returns a pool that trusts it.
func writeCertificate(t *testing.T, dir string, notAfter time.Time) *x509.CertPool {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{NotAfter: notAfter, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	require.NoError(t, err)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})
	require.NoError(t, os.WriteFile(filepath.Join(dir, "tls.key"), keyPEM, 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "tls.crt"), certPEM, 0o600))
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(certPEM)
	return pool
}

func serve(t *testing.T, certDir string) (server *admission.Server, address string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server = admission.Serve(t.Context(), listener, certDir, http.NotFoundHandler(), func() {})
	t.Cleanup(func() { assert.NoError(t, server.Close()) })
	return server, listener.Addr().String()
}

func TestServerWithoutACertificateSaysSo(t *testing.T) {
	dir := t.TempDir()
	server, _ := serve(t, dir)
	_, err := server.ValidUntil()
	require.EqualError(t, err, dir+" has no tls.crt with a matching tls.key")
}

func TestServerWithAnExpiredCertificateSaysSo(t *testing.T) {
	dir := t.TempDir()
	writeCertificate(t, dir, time.Date(2020, 1, 2, 3, 4, 5, 0, time.UTC))
	server, _ := serve(t, dir)
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		_, err := server.ValidUntil()
		assert.EqualError(t, err, "the webhook's certificate expired at 2020-01-02T03:04:05Z")
	}, 10*time.Second, time.Millisecond)
}

func TestServerPresentsItsCertificate(t *testing.T) {
	dir, expiry := t.TempDir(), time.Now().Add(time.Hour).Truncate(time.Second)
	pool := writeCertificate(t, dir, expiry)
	server, address := serve(t, dir)
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		validUntil, err := server.ValidUntil()
		require.NoError(t, err)
		assert.WithinDuration(t, expiry, validUntil, 0)
	}, 10*time.Second, time.Millisecond)

	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: pool}, DisableKeepAlives: true}
	response, err := (&http.Client{Transport: transport}).Get("https://" + address)
	require.NoError(t, err)
	defer response.Body.Close()
	assert.Equal(t, http.StatusNotFound, response.StatusCode)
}

func TestDrainingServerAnswersOnAKeptConnectionAndThenEndsIt(t *testing.T) {
	dir := t.TempDir()
	pool := writeCertificate(t, dir, time.Now().Add(time.Hour))
	server, address := serve(t, dir)
	var connection *tls.Conn
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		var err error
		connection, err = tls.Dial("tcp", address, &tls.Config{RootCAs: pool})
		require.NoError(t, err)
	}, 10*time.Second, 10*time.Millisecond)
	defer func() { _ = connection.Close() }()
	answers := bufio.NewReader(connection)
	isLastAnswer := func() bool {
		_, err := io.WriteString(connection, "HEAD / HTTP/1.1\r\nHost: webhook\r\n\r\n")
		require.NoError(t, err)
		response, err := http.ReadResponse(answers, &http.Request{Method: http.MethodHead})
		require.NoError(t, err)
		defer response.Body.Close()
		return response.Close
	}

	assert.False(t, isLastAnswer())
	server.Drain()
	assert.True(t, isLastAnswer())
}
