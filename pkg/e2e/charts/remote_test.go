package charts

import (
	"crypto/sha256"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

func TestChartValuesBringRemoteSources(t *testing.T) {
	w := world.Shared(t)
	d := w.NewDepot()
	d.Secret("pull")
	gadgets, gizmos := fixture.YAML(fixture.Simple(w.CRDName("gadgets"), world.Size)), fixture.YAML(fixture.Simple(w.CRDName("gizmos"), world.Size))
	d.Publish("1.0.0", w.Widget(world.Size))
	w.File("www/v1/crds.yaml", gadgets)
	d.PushArtifact("crds:v1", "gizmos.yaml", gizmos)
	values := w.File("values.yaml", fmt.Sprintf(`{name: %s, guard: {enabled: false}, policy: {embedded: [], sources: [
		{chart: {ref: operator, repo: %[2]q, version: 1.0.0, secret: pull, values: {installCRDs: true}}},
		{remote: {url: "%[2]s/v1/crds.yaml", digest: "sha256:%[3]x", secret: pull}},
		{remote: {url: "oci://%[4]s/crds:v1", secret: pull}}]}}`, w.Name, d.URL, sha256.Sum256([]byte(gadgets)), d.Host))
	w.Helm("helm4", "install", "crd-manager", world.ChartPath("crd-manager"), "-f", values).Succeeds(t)
	roll(w, nil, w.Name, "crd-manager")
	for _, plural := range []string{"widgets", "gadgets", "gizmos"} {
		w.Await(w.CRDName(plural), v1alpha1.StateCurrent)
	}
	account := "system:serviceaccount:" + w.Name + ":crd-manager"
	assert.Equal(t, "no\n", w.RunKubectl("", "auth", "can-i", "--as", account, "-n", w.Name, "get", "secret/other").Stdout)
	assert.Contains(t, w.CLI(0, "plan", "--policy", w.Name).Stdout, "manager's own result", "a person without a login")
}
