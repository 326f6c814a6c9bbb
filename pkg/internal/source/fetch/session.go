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
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"oras.land/oras-go/v2/registry/remote/retry"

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

var (
	// ErrRefused is part of the error for a download that our own limits stop, so that another try would end the same.
	ErrRefused = errors.New("refused")
	// ErrDigest is part of the error for content that is not what was pinned.
	ErrDigest = errors.New("its digest is")

	errTooLarge = refusal{fmt.Errorf("the download is past the limit of %d MiB", manifest.MaxBytes>>20)}

	// A server that does not answer has had its time, so only its answers are retried.
	retryPolicy = &retry.GenericPolicy{
		Retryable: func(response *http.Response, err error) (bool, error) {
			if err != nil {
				return false, err
			}
			return retry.DefaultPredicate(response, nil)
		},
		Backoff: retry.DefaultBackoff, MinWait: 200 * time.Millisecond, MaxWait: 10 * time.Second, MaxRetry: 3,
	}
)

type refusal struct{ error }

func (refusal) Is(target error) bool { return target == ErrRefused }

// DigestError is the error for content with another digest than the pinned one.
func DigestError(actual, pinned string) error {
	return fmt.Errorf("%w %s, and not %s", ErrDigest, actual, pinned)
}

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
	// anonymous has no client certificate.
	transport, anonymous *http.Transport
	read                 atomic.Int64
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
	s.anonymous = s.transport.Clone()
	s.anonymous.TLSClientConfig.Certificates = nil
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
	s.anonymous.CloseIdleConnections()
	if err == nil || errors.Is(err, ErrDigest) {
		return err
	}
	redacted := errors.New(prose.Clip(s.credentials.redact(err.Error()), maxMessage))
	if errors.Is(err, ErrRefused) {
		return refusal{redacted}
	}
	return redacted
}

// RoundTrip keeps every request within the limits, whichever library makes it.
func (s *Session) RoundTrip(request *http.Request) (*http.Response, error) {
	proof, _ := request.Context().Value(proofKey{}).(*proof)
	request = request.Clone(s.ctx)
	if request.Response != nil {
		request.Header.Del("Referer") // it would pass on a signed URL
	}
	transport, err := s.transport, s.permit(request)
	switch {
	case err == nil:
		err = s.guardCredentials(request)
	case request.URL.Scheme == "https" && request.Method != http.MethodPost && (proof != nil || s.isForContentByDigest(request)):
		// Its digest will be checked, so it does not matter where it comes from.
		request.Header.Del("Authorization")
		if transport, err = s.anonymous, nil; proof != nil {
			proof.isNeeded = true
		}
	}
	if err != nil {
		return nil, refusal{err}
	}
	response, err := (&retry.Transport{Base: transport, Policy: func() retry.Policy { return retryPolicy }}).RoundTrip(request)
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

// guardCredentials takes them off a request that leaves their host, or refuses it.
func (s *Session) guardCredentials(request *http.Request) error {
	isRedirect, isPost := request.Response != nil, request.Method == http.MethodPost
	switch {
	case s.isOrigin(request.URL) || request.Header.Get("Authorization") == "" && !isPost:
	case isRedirect && !isPost:
		request.Header.Del("Authorization") // Go keeps it for another port, and for a subdomain
	case !isRedirect && s.credentials.PassToArchives && s.Address.Scheme != "oci":
	case isRedirect || request.URL.Scheme != "https" && !s.PlainHTTP || !s.credentials.mayGoTo(request.URL.Host, s.Address):
		return fmt.Errorf("the registry asks for the credentials at another host, which does not get them; "+
			"to agree, give the Secret the key tokenHost: %s", request.URL.Host)
	}
	return nil
}

var contentByDigest = regexp.MustCompile(`^/v2/.+/(blobs|manifests)/sha(256|512):[0-9a-f]+$`)

// isForContentByDigest is true where the registry has redirected a request whose answer oras checks.
func (s *Session) isForContentByDigest(request *http.Request) bool {
	first := request
	for first.Response != nil {
		first = first.Response.Request
	}
	return first != request && s.Address.Scheme == "oci" && s.isOrigin(first.URL) && contentByDigest.MatchString(first.URL.Path)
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

func (s *Session) permit(request *http.Request) error {
	isRedirect, isOrigin := request.Response != nil, s.isOrigin(request.URL)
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
