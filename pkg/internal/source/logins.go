package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/helmpath"
	"helm.sh/helm/v4/pkg/registry"
	"oras.land/oras-go/v2/registry/remote/credentials"
	"sigs.k8s.io/yaml"

	"github.com/crd-manager/crd-manager/pkg/internal/source/fetch"
)

// Logins are what a person has told Helm and Docker on this machine.
type Logins struct {
	// CAFile is trusted for every server.
	CAFile string
	// PassCredentials is Helm's --pass-credentials.
	PassCredentials bool
}

// For returns the person's credentials for an address. Alias, if set, is the repository's name.
func (l Logins) For(ctx context.Context, address *url.URL, alias string) (found fetch.Credentials, err error) {
	caFiles := []string{l.CAFile}
	if address.Scheme == "oci" {
		found, err = registryLogin(ctx, address.Host)
		home, _ := os.UserHomeDir()
		for _, folder := range []string{"/etc/docker", cmp.Or(os.Getenv("DOCKER_CONFIG"), filepath.Join(home, ".docker"))} {
			files, _ := filepath.Glob(filepath.Join(folder, "certs.d", address.Host, "*.crt"))
			caFiles = append(caFiles, files...)
		}
	} else {
		var entry helmRepository
		entry, err = repository(func(entry *helmRepository) bool {
			return cmp.Or(alias, entry.Name) == entry.Name && strings.HasPrefix(address.String()+"/", strings.TrimSuffix(entry.URL, "/")+"/")
		})
		found.Username, found.Password, caFiles = entry.Username, entry.Password, append(caFiles, entry.CAFile)
		found.PassToArchives = l.PassCredentials || entry.PassCredentials
		err = errors.Join(err, appendFile(&found.Certificate, entry.CertFile), appendFile(&found.Key, entry.KeyFile))
	}
	for _, file := range caFiles {
		err = errors.Join(err, appendFile(&found.CA, file))
	}
	return found, err
}

func appendFile(to *[]byte, name string) error {
	if name == "" {
		return nil
	}
	data, err := os.ReadFile(name)
	*to = slices.Concat(*to, data, []byte("\n"))
	return err
}

func registryLogin(ctx context.Context, host string) (found fetch.Credentials, err error) {
	helm, err := credentials.NewStore(
		cmp.Or(os.Getenv("HELM_REGISTRY_CONFIG"), helmpath.ConfigPath(registry.CredentialsFileBasename)),
		credentials.StoreOptions{},
	)
	if err != nil {
		return found, fmt.Errorf("reading Helm's registry logins: %w", err)
	}
	var store credentials.Store = helm
	if docker, err := credentials.NewStoreFromDocker(credentials.StoreOptions{}); err == nil {
		store = credentials.NewStoreWithFallbacks(helm, docker)
	}
	// The registry's token service gets the login, as it does from Helm and Docker.
	found.TokenHost = "*"
	if found.Credential, err = store.Get(ctx, credentials.ServerAddressFromRegistry(host)); err != nil {
		return found, fmt.Errorf("the login for %s cannot be read from Helm's or Docker's configuration", host) // the error may quote it
	}
	return found, nil
}

// RepositoryURL returns the address that "helm repo add" gave a name, or nothing.
func RepositoryURL(name string) (string, error) {
	entry, err := repository(func(entry *helmRepository) bool { return entry.Name == name })
	return entry.URL, err
}

// helmRepository is an entry of Helm's repositories.yaml.
type helmRepository struct {
	Name, URL, Username, Password, CAFile, CertFile, KeyFile string
	PassCredentials                                          bool `json:"pass_credentials_all"`
}

// repository returns the matching entry that has the longest URL.
func repository(matches func(*helmRepository) bool) (found helmRepository, err error) {
	name := cmp.Or(os.Getenv("HELM_REPOSITORY_CONFIG"), helmpath.ConfigPath("repositories.yaml"))
	text, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return found, nil
	}
	var file struct{ Repositories []helmRepository }
	if err != nil || yaml.Unmarshal(text, &file) != nil {
		return found, fmt.Errorf("%s cannot be read", name) // the error may quote a password
	}
	for _, entry := range file.Repositories {
		if matches(&entry) && len(entry.URL) > len(found.URL) {
			found = entry
		}
	}
	return found, nil
}
