package world

import (
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/google/go-containerregistry/pkg/registry"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

const DepotUser, DepotPassword = "puller", "hunter2-hunter2"

// Depot is an OCI registry, a chart repository and a web server, behind TLS and a password.
type Depot struct {
	*World
	*httptest.Server
	Host, CAFile, logins string
	Requests             atomic.Int32
	// fault, if set, answers in its place.
	Fault atomic.Pointer[http.HandlerFunc]
}

func (w *World) NewDepot() *Depot {
	d, quiet, mux := &Depot{World: w}, log.New(io.Discard, "", 0), http.NewServeMux()
	mux.Handle("/v2/", registry.New(registry.Logger(quiet)))
	mux.Handle("/", http.FileServer(http.Dir(filepath.Dir(w.File("www/robots.txt", "")))))
	d.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		d.Requests.Add(1)
		if fault := d.Fault.Load(); fault != nil {
			(*fault)(response, request)
		} else if user, password, _ := request.BasicAuth(); user != DepotUser || password != DepotPassword {
			response.Header().Set("WWW-Authenticate", `Basic realm="depot"`)
			response.WriteHeader(http.StatusUnauthorized)
		} else {
			mux.ServeHTTP(response, request)
		}
	}))
	d.Config.ErrorLog = quiet
	d.StartTLS()
	w.T.Cleanup(func() { d.CloseClientConnections(); d.Close() })
	d.Host, d.CAFile = strings.TrimPrefix(d.URL, "https://"), w.File("ca.crt", string(CertificateOf(d.Server)))
	d.logins = fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, d.Host, base64.StdEncoding.EncodeToString([]byte(DepotUser+":"+DepotPassword)))
	w.File(".helm/registry/config.json", d.logins)
	return d
}

func (d *Depot) Fail(answer http.HandlerFunc) { d.Fault.Store(&answer) }

// Secret lets the manager in.
func (d *Depot) Secret(name string) {
	_, err := d.Kube.CoreV1().Secrets(d.Name).Create(d.Ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Name: name,
		},
		StringData: map[string]string{".dockerconfigjson": d.logins, "ca.crt": string(CertificateOf(d.Server))},
	}, metav1.CreateOptions{})
	require.NoError(d.T, err)
}

// Publish has Helm put a chart, whose CRDs are templates behind a switch, in the registry and the repository.
func (d *Depot) Publish(version string, crds ...*fixture.CRD) {
	d.T.Helper()
	www := filepath.Join(d.Bundles, "www")
	folder := d.Chart("chart-"+version, map[string]string{
		"values.yaml": "installCRDs: false", "templates/crds.yaml": "{{- if .Values.installCRDs }}\n" + fixture.YAML(crds...) + "{{- end }}",
	})
	d.Helm("helm4", "package", folder, "--version", version, "--destination", www).Succeeds(d.T)
	d.Helm("helm4", "repo", "index", www).Succeeds(d.T)
	d.Helm("helm4", "push", www+"/operator-"+version+".tgz", "oci://"+d.Host+"/charts", "--ca-file", d.CAFile).Succeeds(d.T)
}

// CLI runs a command as a person who has logged in with Helm.
func (d *Depot) CLI(code int, args ...string) Outcome {
	d.T.Helper()
	home := filepath.Join(d.Bundles, ".helm")
	result := d.Exec(d.UserKubeconfig, "", "env", append([]string{"HELM_CONFIG_HOME=" + home, "DOCKER_CONFIG=" + home, d.Program}, args...)...)
	require.Equal(d.T, code, result.Code, "crd-manager %v:\n%s%s", args, result.Stdout, result.Stderr)
	require.NotContains(d.T, result.Stdout+result.Stderr, DepotPassword)
	return result
}

func (d *Depot) PushArtifact(reference, title, content string) {
	repository, err := remote.NewRepository(d.Host + "/" + reference)
	require.NoError(d.T, err)
	repository.Client = &auth.Client{
		Client:     d.Client(),
		Credential: auth.StaticCredential(d.Host, auth.Credential{Username: DepotUser, Password: DepotPassword}),
	}
	layer, err := oras.PushBytes(d.Ctx, repository, "application/yaml", []byte(content))
	require.NoError(d.T, err)
	layer.Annotations = map[string]string{ocispec.AnnotationTitle: title}
	manifest, err := oras.PackManifest(d.Ctx, repository, oras.PackManifestVersion1_1, "application/vnd.example.crds",
		oras.PackManifestOptions{Layers: []ocispec.Descriptor{layer}})
	require.NoError(d.T, err)
	require.NoError(d.T, repository.Tag(d.Ctx, manifest, repository.Reference.Reference))
}
