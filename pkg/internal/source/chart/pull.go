package chart

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/Masterminds/semver/v3"
	"helm.sh/helm/v4/pkg/registry"

	"github.com/crd-manager/crd-manager/pkg/internal/source/fetch"
)

// Archive is a chart as a server has it.
type Archive struct {
	Data []byte
	// Digests are those that a pin may name. The first is the one that Helm shows.
	Digests []string
}

// NewArchive is an archive that is known by its own digest alone.
func NewArchive(data []byte) Archive {
	return Archive{Data: data, Digests: []string{fmt.Sprintf("sha256:%x", sha256.Sum256(data))}}
}

// CheckVersion refuses a range, under which a source would change with no change to its spec.
func CheckVersion(version string) error {
	if _, err := semver.NewVersion(version); err != nil {
		return fmt.Errorf("the chart needs an exact version, such as 1.2.3, and has %q", version)
	}
	return nil
}

// SameVersion is true of 1.2.3 and v1.2.3.
func SameVersion(a, b string) bool { return strings.TrimPrefix(a, "v") == strings.TrimPrefix(b, "v") }

// FromRegistry pulls the chart at the session's address, which may end in its tag or digest.
func FromRegistry(session *fetch.Session, version string) (Archive, error) {
	reference := session.Reference()
	name, pinned, hasDigest := strings.Cut(reference[strings.LastIndex(reference, "/")+1:], "@")
	switch _, tag, hasTag := strings.Cut(name, ":"); {
	case hasTag && version != "" && tag != version:
		return Archive{}, fmt.Errorf("the reference has the tag %s, and the version is %s", tag, version)
	case !hasTag && !hasDigest:
		if err := CheckVersion(version); err != nil {
			return Archive{}, err
		}
		reference += ":" + version
	}
	options := []registry.ClientOption{
		registry.ClientOptHTTPClient(&http.Client{Transport: session}), registry.ClientOptAuthorizer(*session.Registry()),
		registry.ClientOptCredentialsFile(os.DevNull), // the session has the login
	}
	if session.PlainHTTP {
		options = append(options, registry.ClientOptPlainHTTP())
	}
	client, err := registry.NewClient(options...)
	if err != nil {
		return Archive{}, err
	}
	pulled, err := client.Pull(reference)
	if err != nil {
		return Archive{}, err
	}
	// Helm goes by the tag alone, if there is one.
	if hasDigest && pulled.Manifest.Digest != pinned {
		return Archive{}, fetch.DigestError(pulled.Manifest.Digest, pinned)
	}
	return Archive{Data: pulled.Chart.Data, Digests: []string{pulled.Manifest.Digest, pulled.Chart.Digest}}, nil
}
