package source

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/internal/source/fetch"
)

// access is how a source's server is spoken to.
type access struct {
	// secret is a policy's, and alias a name that "helm repo add" gave.
	secret, alias string
	plainHTTP     bool
}

// download runs work in a session for an address, with the credentials of a Secret or else the person's own.
func (e *Environment) download(ctx context.Context, address string, how access, work func(*fetch.Session) error) error {
	options := e.Fetch
	options.PlainHTTP = options.PlainHTTP || how.plainHTTP
	parsed, err := options.Parse(address)
	if err == nil && how.plainHTTP && how.secret != "" {
		// A policy's author must not get to send a login in the clear.
		_, err = options.Parse("http://" + parsed.Host + "/v2/")
	}
	if err != nil {
		return err
	}
	credentials, err := e.credentials(ctx, parsed, how)
	if err != nil {
		return downloadError{err}
	}
	session, err := options.Open(ctx, parsed, credentials)
	if err == nil {
		err = session.Close(work(session))
	}
	if err == nil || errors.Is(err, fetch.ErrRefused) || errors.Is(err, fetch.ErrDigest) {
		return err
	}
	return downloadError{err}
}

func (e *Environment) credentials(ctx context.Context, address *url.URL, how access) (found fetch.Credentials, err error) {
	if e.Logins != nil {
		return e.Logins.For(ctx, address, how.alias)
	}
	name := how.secret
	if name == "" {
		return found, nil
	}
	ctx, cancel := context.WithTimeout(ctx, getTimeout)
	defer cancel()
	secret, err := e.Secrets.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsForbidden(err) {
		return found, fmt.Errorf("the manager may not read the Secret %s; add it to the chart's sourceSecrets", name)
	}
	if err == nil {
		found, err = fetch.FromSecret(ctx, secret, address)
	}
	if err != nil {
		return found, fmt.Errorf("the Secret %s: %w", name, err)
	}
	return found, nil
}
