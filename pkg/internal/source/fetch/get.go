package fetch

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
)

// proof is in the context of a request whose digest is known.
type proof struct {
	// isNeeded means that the answer comes from a host that only the digest vouches for.
	isNeeded bool
}

type proofKey struct{}

// Get returns a file from a web server.
func (s *Session) Get(address string) ([]byte, error) { return s.get(s.ctx, address) }

// GetProven is Get for a file that may come from any https host, if it then has the digest. That may be empty.
func (s *Session) GetProven(address, digest string) ([]byte, error) {
	if digest == "" {
		return s.Get(address)
	}
	var proof proof
	data, err := s.get(context.WithValue(s.ctx, proofKey{}, &proof), address)
	if actual := fmt.Sprintf("sha256:%x", sha256.Sum256(data)); err == nil && proof.isNeeded && actual != digest {
		return nil, DigestError(actual, digest)
	}
	return data, err
}

func (s *Session) get(ctx context.Context, address string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	switch login := s.credentials; {
	case !s.isOrigin(request.URL) && !login.PassToArchives:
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
