package node

import (
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

// serveToPods opens the depot on the node's network too, and creates a Secret with which to pull from there.
func (w *nodeWorld) serveToPods(d *world.Depot, secret string) (host string) {
	w.T.Helper()
	credentials, err := w.node.Certificate()
	require.NoError(w.T, err)
	certificate, err := tls.X509KeyPair(credentials.CertData, credentials.KeyData)
	require.NoError(w.T, err)
	server := httptest.NewUnstartedServer(d.Config.Handler)
	require.NoError(w.T, server.Listener.Close())
	server.Listener, err = w.node.Listen()
	require.NoError(w.T, err)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	server.StartTLS()
	w.T.Cleanup(server.Close)

	host = server.Listener.Addr().String()
	logins := fmt.Sprintf(`{"auths": {%q: {"username": %q, "password": %q}}}`, host, world.DepotUser, world.DepotPassword)
	w.RunKubectl("", "create", "secret", "generic", secret, "--namespace", w.Name,
		"--from-file=.dockerconfigjson="+w.File("logins.json", logins),
		"--from-file=ca.crt="+w.File("node-ca.crt", string(credentials.CAData))).Succeeds(w.T)
	return host
}

const remoteSources = `
policy:
  sources:
    - chart: {ref: operator, repo: "https://%[1]s", version: 1.0.0, secret: pull, values: {installCRDs: true}}
    - remote: {url: "https://%[1]s/v1/crds.yaml", digest: "sha256:%[2]x", secret: pull}
    - remote: {url: "oci://%[1]s/crds:v1", secret: pull}`

func TestChartValuesBringRemoteSources(t *testing.T) {
	w := shared(t, "helm4")
	d, policy := w.NewDepot(), w.policyOf("crd-manager")
	gadgets := fixture.YAML(fixture.Simple(w.CRDName("gadgets"), world.Size))
	d.Publish("1.0.0", w.Widget(world.Size))
	w.File("www/v1/crds.yaml", gadgets)
	d.PushArtifact("crds:v1", "gizmos.yaml", fixture.YAML(fixture.Simple(w.CRDName("gizmos"), world.Size)))
	values := fmt.Sprintf(remoteSources, w.serveToPods(d, "pull"), sha256.Sum256([]byte(gadgets)))

	w.helm("install", "crd-manager", w.managerChart(), "-f", w.File("values.yaml", values)).Succeeds(t)
	for _, plural := range []string{"widgets", "gadgets", "gizmos"} {
		w.AwaitEntry(policy, w.CRDName(plural), v1alpha1.StateCurrent)
	}
	w.assertManagerMayNot("get secret/other")
}
