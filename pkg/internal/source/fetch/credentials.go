package fetch

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
)

// Credentials are what one server is spoken to with.
type Credentials struct {
	auth.Credential
	// CA is trusted beside the system's certificates. All three are PEM.
	CA, Certificate, Key []byte
	// TokenHost may get the credentials too, if a registry sends us there. "*" is any host.
	TokenHost string
	// PassToArchives sends a repository's login to the host of its archives too, as Helm's --pass-credentials does.
	PassToArchives bool
}

// FromSecret reads the keys that Kubernetes' own types of Secret have, and token, tokenHost and passCredentials.
func FromSecret(ctx context.Context, secret *corev1.Secret, address *url.URL) (Credentials, error) {
	text := func(key string) string { return strings.TrimRight(string(secret.Data[key]), "\r\n") }
	found := Credentials{
		Credential: auth.Credential{
			Username: text(corev1.BasicAuthUsernameKey), Password: text(corev1.BasicAuthPasswordKey), AccessToken: text("token"),
		},
		CA:             secret.Data[corev1.ServiceAccountRootCAKey],
		Certificate:    secret.Data[corev1.TLSCertKey],
		Key:            secret.Data[corev1.TLSPrivateKeyKey],
		TokenHost:      text("tokenHost"),
		PassToArchives: text("passCredentials") == "true",
	}
	config := secret.Data[corev1.DockerConfigJsonKey]
	if config == nil {
		if found.Credential == auth.EmptyCredential && len(found.CA)+len(found.Certificate) == 0 {
			return found, errors.New("it has none of the keys username, password, token, .dockerconfigjson, ca.crt and tls.crt")
		}
		return found, nil
	}
	var err error
	found.Credential, err = loginIn(ctx, config, address)
	return found, err
}

// loginIn takes the entry of a Docker configuration that the kubelet would: the one with the longest matching path.
func loginIn(ctx context.Context, config []byte, address *url.URL) (auth.Credential, error) {
	errUnreadable := fmt.Errorf("its %s cannot be read", corev1.DockerConfigJsonKey) // the cause may quote it
	var file struct {
		Auths map[string]json.RawMessage `json:"auths"`
	}
	if json.Unmarshal(config, &file) != nil {
		return auth.EmptyCredential, errUnreadable
	}
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(file.Auths)), func(key string) bool { return matchOf(key, address) < 0 })
	if len(keys) == 0 {
		return auth.EmptyCredential, fmt.Errorf("its %s has no login for %s", corev1.DockerConfigJsonKey, address.Host+address.Path)
	}
	best := slices.MaxFunc(keys, func(a, b string) int { return matchOf(a, address) - matchOf(b, address) })
	file.Auths = map[string]json.RawMessage{address.Host: file.Auths[best]}
	config, _ = json.Marshal(file) // it was decoded from JSON
	store, err := credentials.NewMemoryStoreFromDockerConfig(config)
	if err != nil {
		return auth.EmptyCredential, errUnreadable
	}
	return store.Get(ctx, address.Host)
}

// matchOf is negative if a key is not for an address, and else the higher the closer it is.
func matchOf(key string, address *url.URL) int {
	host, prefix, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(key, "https://"), "http://"), "/")
	prefix = strings.TrimPrefix(strings.TrimPrefix(strings.Trim(prefix, "/")+"/", "v1/"), "v2/")
	prefix = strings.TrimPrefix(prefix, "/")
	repository, _, _ := strings.Cut(strings.TrimPrefix(address.Path, "/"), "@")
	repository, _, _ = strings.Cut(repository, ":")
	isHost := func(name string) bool {
		// A * stands for one part of the name.
		matches, _ := path.Match(strings.ReplaceAll(host, ".", "/"), strings.ReplaceAll(name, ".", "/"))
		return matches || host == name
	}
	if !slices.ContainsFunc(hostsOf(address), isHost) || !strings.HasPrefix(repository+"/", prefix) {
		return -1
	}
	return len(prefix)*len(address.Host) + len(address.Host) - strings.Count(host, "*")
}

// Docker Hub goes by several names, and has its token service at one more.
const dockerHub, dockerHubTokens = "docker.io", "auth.docker.io"

func hostsOf(address *url.URL) []string {
	if address.Host == dockerHub || strings.HasSuffix(address.Host, "."+dockerHub) {
		return []string{address.Host, dockerHub, "index." + dockerHub}
	}
	return []string{address.Host}
}

func (c Credentials) mayGoTo(host string, origin *url.URL) bool {
	return c.TokenHost == "*" || strings.EqualFold(host, c.TokenHost) || host == dockerHubTokens && len(hostsOf(origin)) > 1
}

func (c Credentials) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if len(c.CA) > 0 {
		system, _ := x509.SystemCertPool() // the CA alone will do
		if config.RootCAs = cmp.Or(system, x509.NewCertPool()); !config.RootCAs.AppendCertsFromPEM(c.CA) {
			return nil, errors.New("the CA holds no PEM certificate")
		}
	}
	if len(c.Certificate) > 0 {
		pair, err := tls.X509KeyPair(c.Certificate, c.Key)
		if err != nil {
			return nil, fmt.Errorf("the client certificate: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

var (
	userInURL = regexp.MustCompile(`://[^/\s"]*@`)
	// A password that was not percent-encoded ends at the last @. It is told from a port by its letters.
	rawLogin   = regexp.MustCompile(`://[^/\s":@\[]*:\d*[^\d\s/"@:][^"\n]*@`)
	queryInURL = regexp.MustCompile(`(://[^\s"?]*)\?[^\s"]*`)
)

// Redact takes the user and the query out of each URL in text. A signed URL's query is a credential.
func Redact(text string) string {
	return queryInURL.ReplaceAllString(rawLogin.ReplaceAllString(userInURL.ReplaceAllString(text, "://"), "://"), "$1")
}

// redact also takes out the credentials themselves, which a server may repeat in its answer.
func (c Credentials) redact(text string) string {
	secrets := []string{c.Password, c.AccessToken, c.RefreshToken}
	if c.Password != "" {
		secrets = append([]string{base64.StdEncoding.EncodeToString([]byte(c.Username + ":" + c.Password))}, secrets...)
	}
	for _, secret := range secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	return Redact(text)
}
