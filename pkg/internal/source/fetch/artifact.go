package fetch

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
)

// Registry returns a client that logs in to the session's registry.
func (s *Session) Registry() *auth.Client {
	return &auth.Client{
		Client: &http.Client{Transport: s}, Cache: auth.NewCache(),
		Credential: auth.StaticCredential(s.Address.Host, s.credentials.Credential),
	}
}

// Reference is the session's address as a registry's clients take it.
func (s *Session) Reference() string { return strings.TrimPrefix(s.Address.String(), "oci://") }

// Artifact is an OCI manifest, whose layers can be fetched.
type Artifact struct {
	ocispec.Manifest
	Digest string

	session    *Session
	repository *remote.Repository
}

// Artifact fetches the manifest at the session's address.
func (s *Session) Artifact() (*Artifact, error) {
	repository, err := remote.NewRepository(s.Reference())
	if err != nil {
		return nil, err
	}
	if repository.Reference.Reference == "" {
		return nil, fmt.Errorf("name a tag or a digest, as in %s:1.2.3", s.Address)
	}
	repository.Client, repository.PlainHTTP = s.Registry(), s.PlainHTTP
	descriptor, text, err := oras.FetchBytes(s.ctx, repository, repository.Reference.Reference, oras.DefaultFetchBytesOptions)
	if err != nil {
		return nil, err
	}
	artifact := &Artifact{Digest: descriptor.Digest.String(), session: s, repository: repository}
	if json.Unmarshal(text, &artifact.Manifest) != nil || len(artifact.Layers) == 0 {
		return nil, fmt.Errorf("this is no artifact with layers, but a %s", descriptor.MediaType)
	}
	return artifact, nil
}

// Layer fetches one of the artifact's layers, and checks its digest.
func (a *Artifact) Layer(layer ocispec.Descriptor) ([]byte, error) {
	return content.FetchAll(a.session.ctx, a.repository, layer)
}
