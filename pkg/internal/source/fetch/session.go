// Package fetch gets files from web servers and OCI registries, within limits on where it may go,
// where credentials may go, how much it reads and for how long.
package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

const (
	// answerTimeout is how long a server may take to begin its answer.
	answerTimeout = 20 * time.Second
	// maxSessionBytes is room for a repository's index and a chart.
	maxSessionBytes = 2 * manifest.MaxBytes
	maxMessage      = 600
)

var errTooLarge = fmt.Errorf("the download is past the limit of %d MiB", manifest.MaxBytes>>20)

// Options are the limits of a process's downloads.
type Options struct {
	// Allowed is nil if any address is.
	Allowed AllowList
	// Timeout is for all of one source's requests.
	Timeout time.Duration
	// PlainHTTP speaks to registries without TLS.
	PlainHTTP bool
}

// Session is the requests for one source. Its credentials are for the host of its address.
type Session struct {
	Options
	Address *url.URL

	ctx         context.Context
	cancel      context.CancelFunc
	credentials Credentials
	transport   *http.Transport
	read        atomic.Int64
}

// Parse reads an address, and refuses one that is not allowed.
func (o Options) Parse(address string) (*url.URL, error) {
	parsed, err := url.Parse(address)
	switch {
	case err != nil && strings.Contains(address, "@"):
		return nil, errors.New("the address cannot be read; if it holds a password, percent-encode that, or use a login or a Secret")
	case err != nil || !IsAddress(address) || parsed.Host == "":
		return nil, errors.New("this is no https://, http:// or oci:// address")
	case o.Allowed == nil:
		return parsed, nil
	case parsed.User != nil:
		return nil, errors.New("the address holds a login, which every reader of the policy can see; put that in a Secret")
	case !o.Allowed.Allows(parsed):
		return nil, notAllowed("the address", parsed)
	}
	return parsed, nil
}

// Open starts a session, which has to be ended with Close.
func (o Options) Open(ctx context.Context, address *url.URL, credentials Credentials) (*Session, error) {
	s := &Session{Options: o, Address: new(*address), credentials: credentials, transport: http.DefaultTransport.(*http.Transport).Clone()}
	if user := address.User; user != nil {
		s.Address.User, s.credentials.Username = nil, user.Username()
		s.credentials.Password, _ = user.Password()
	}
	var err error
	if s.transport.TLSClientConfig, err = credentials.tlsConfig(); err != nil {
		return nil, err
	}
	// Without this, a file that is served as gzip would get another digest.
	s.transport.ResponseHeaderTimeout, s.transport.DisableCompression = answerTimeout, true
	s.ctx, s.cancel = context.WithTimeoutCause(ctx, o.Timeout, fmt.Errorf("the download did not finish in %s", o.Timeout))
	return s, nil
}

// Close ends the session, and returns its error in words that hold no credential.
func (s *Session) Close(err error) error {
	if cause := context.Cause(s.ctx); err != nil && cause != nil {
		err = cause
	}
	s.cancel()
	s.transport.CloseIdleConnections()
	if err == nil {
		return nil
	}
	return errors.New(prose.Clip(s.credentials.redact(err.Error()), maxMessage))
}

// RoundTrip keeps every request within the limits, whichever library makes it.
func (s *Session) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(s.ctx)
	isRedirect, isOrigin := request.Response != nil, s.isOrigin(request.URL)
	if err := s.permit(request, isRedirect, isOrigin); err != nil {
		return nil, err
	}
	if isRedirect {
		request.Header.Del("Referer") // it would pass on a signed URL
	}
	switch hasCredentials := request.Header.Get("Authorization") != "" || request.Method == http.MethodPost; {
	case isOrigin || !hasCredentials:
	case isRedirect && request.Method != http.MethodPost:
		request.Header.Del("Authorization") // Go keeps it for another port, and for a subdomain
	case isRedirect || request.URL.Scheme != "https" && !s.PlainHTTP || !s.credentials.mayGoTo(request.URL.Host, s.Address):
		return nil, fmt.Errorf("the registry asks for the credentials at another host, which does not get them; to agree, give the Secret the key tokenHost: %s", request.URL.Host)
	}
	response, err := s.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if response.ContentLength > manifest.MaxBytes {
		_ = response.Body.Close()
		return nil, errTooLarge
	}
	response.Body = &limitedBody{ReadCloser: response.Body, session: s}
	return response, nil
}

func (s *Session) isOrigin(asked *url.URL) bool {
	scheme, host := s.Address.Scheme, s.Address.Host
	if scheme == "oci" {
		if scheme = "https"; s.PlainHTTP {
			scheme = "http"
		}
		if host == dockerHub {
			host = "registry-1." + dockerHub
		}
	}
	return (asked.Scheme == scheme || asked.Scheme == "https") && strings.EqualFold(asked.Host, host)
}

func (s *Session) permit(request *http.Request, isRedirect, isOrigin bool) error {
	if s.Allowed == nil || s.Allowed.Allows(request.URL) {
		return nil
	}
	if s.Address.Scheme == "oci" && isOrigin {
		// The registry's own paths, and its token service, belong to the address.
		asOCI := &url.URL{Scheme: "oci", Host: s.Address.Host, Path: strings.TrimPrefix(request.URL.Path, "/v2")}
		if !isRedirect || s.Allowed.Allows(asOCI) {
			return nil
		}
	}
	if isRedirect {
		return notAllowed("the redirect", request.URL)
	}
	return notAllowed("the address", request.URL)
}

type limitedBody struct {
	io.ReadCloser
	session *Session
	read    int
}

func (b *limitedBody) Read(buffer []byte) (int, error) {
	n, err := b.ReadCloser.Read(buffer)
	if b.read += n; b.read > manifest.MaxBytes || b.session.read.Add(int64(n)) > maxSessionBytes {
		return 0, errTooLarge
	}
	return n, err
}

// Get returns a file from a web server.
func (s *Session) Get(address string) ([]byte, error) {
	request, err := http.NewRequestWithContext(s.ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	switch login := s.credentials; {
	case !s.isOrigin(request.URL):
	case login.AccessToken != "":
		request.Header.Set("Authorization", "Bearer "+login.AccessToken)
	case login.Username+login.Password != "":
		request.SetBasicAuth(login.Username, login.Password)
	}
	response, err := (&http.Client{Transport: s}).Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answers %d %s", response.Request.URL, response.StatusCode, http.StatusText(response.StatusCode))
	}
	return io.ReadAll(response.Body)
}
