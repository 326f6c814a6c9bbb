package fetch_test

import (
	"crypto/sha256"
	"encoding/pem"
	"fmt"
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
	corev1 "k8s.io/api/core/v1"
	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/crd-manager/crd-manager/pkg/internal/source/fetch"
)

func TestAPullSecretIsMatchedAsTheKubeletDoes(t *testing.T) {
	secret := &corev1.Secret{Data: map[string][]byte{corev1.DockerConfigJsonKey: []byte(`{"auths": {
		"registry.test": {"username": "host", "password": "p"}, "registry.test/team-a": {"username": "a", "password": "p"},
		"https://registry.test/team-b/": {"username": "b", "password": "p"}, "*.mirror.test": {"username": "any", "password": "p"}}}`)}}
	for address, want := range map[string]string{
		"registry.test/team-a/chart:1": "a", "registry.test/team-b/chart": "b", "registry.test/team-ab/chart": "host",
		"eu.mirror.test/chart": "any",
	} {
		parsed, err := url.Parse("oci://" + address)
		require.NoError(t, err)
		login, err := fetch.FromSecret(t.Context(), secret, parsed)
		require.NoError(t, err, address)
		assert.Equal(t, want, login.Username, address)
	}
}

func TestOneRefusalForNowIsRetried(t *testing.T) {
	var asked atomic.Int32
	address := serve(t, func(response http.ResponseWriter, _ *http.Request) {
		if asked.Add(1) == 1 {
			response.WriteHeader(http.StatusTooManyRequests)
		}
	})
	require.NoError(t, within(t, address, time.Minute, []string{address}, get))
	assert.EqualValues(t, 2, asked.Load())
}

func TestOnlyContentThatADigestProvesComesFromAnyHost(t *testing.T) {
	const content = "the content"
	cdn := httptest.NewTLSServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		assert.Empty(t, request.Header.Get("Authorization"))
		_, _ = io.WriteString(response, content)
	}))
	defer cdn.Close()
	address := serve(t, func(response http.ResponseWriter, request *http.Request) {
		http.Redirect(response, request, cdn.URL, http.StatusFound)
	})
	allowed, err := fetch.ParseAllowList([]string{address})
	require.NoError(t, err)
	options := fetch.Options{Allowed: allowed, Timeout: time.Minute}
	parsed, err := options.Parse(address)
	require.NoError(t, err)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cdn.Certificate().Raw})
	for digest, want := range map[string]error{
		fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(content))): nil, "sha256:" + strings.Repeat("0", 64): fetch.ErrDigest, "": fetch.ErrRefused,
	} {
		session, err := options.Open(t.Context(), parsed,
			fetch.Credentials{CA: ca, Credential: auth.Credential{Username: "u", Password: password}})
		require.NoError(t, err)
		_, err = session.GetProven(address, digest)
		assert.ErrorIs(t, session.Close(err), want, digest)
	}
}
