package charts

import (
	"encoding/base64"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
)

// webhookRelease is a release of the chart with the webhook on, and no pod.
type webhookRelease struct {
	*world.World
	helm string
}

func forEachHelmsWebhook(t *testing.T, test func(*testing.T, webhookRelease)) {
	t.Parallel()
	for _, helm := range world.Helms {
		t.Run(helm, func(t *testing.T) { test(t, webhookRelease{withAdmission(t), helm}) })
	}
}

func (r webhookRelease) run(command string, flags ...string) world.Outcome {
	r.T.Helper()
	args := []string{command, "crd-manager", world.ChartPath("crd-manager"), "--set=webhook.enabled=true,guard.enabled=false", "--no-hooks"}
	return r.Helm(r.helm, append(args, flags...)...)
}

func (r webhookRelease) kubectl(args ...string) string {
	r.T.Helper()
	return r.RunKubectl("", append(args, "--namespace", r.Name)...).Succeeds(r.T).Stdout
}

func (r webhookRelease) decoded(object, path string) string {
	r.T.Helper()
	text, err := base64.StdEncoding.DecodeString(r.kubectl("get", object, "--output=jsonpath={"+path+"}"))
	require.NoError(r.T, err)
	return string(text)
}

func (r webhookRelease) configuration() string {
	return "mutatingwebhookconfiguration/crd-manager." + r.Name
}

func (r webhookRelease) trusted() string {
	return r.decoded(r.configuration(), ".webhooks[0].clientConfig.caBundle")
}

func TestEarlierCAsStayTrustedForAWhile(t *testing.T) {
	forEachHelmsWebhook(t, func(t *testing.T, r webhookRelease) {
		const secret = "secret/crd-manager-webhook"
		ca := func() string { return r.decoded(secret, `.data.ca\.crt`) }
		r.run("install").Succeeds(t)
		first := ca()
		assert.Equal(t, first, r.trusted())

		r.kubectl("delete", secret)
		r.run("upgrade").Succeeds(t)
		second := ca()
		require.NotEqual(t, first, second)
		assert.Equal(t, second+"\n"+first, r.trusted())

		t.Log("the pods may not have the new certificate at the next upgrade either")
		r.run("upgrade").Succeeds(t)
		assert.Equal(t, second+"\n"+first, r.trusted())

		t.Log("a later one ends the trust")
		r.kubectl("annotate", "--overwrite", r.configuration(), "crdmanager.cattle.io/earlier-cas-until=1")
		r.run("upgrade").Succeeds(t)
		assert.Equal(t, second, r.trusted())
	})
}

func TestOwnSecretRendersWithoutLookups(t *testing.T) {
	forEachHelmsWebhook(t, func(t *testing.T, r webhookRelease) {
		const own = "--set=webhook.secret=own"
		r.run("install", own, "--dry-run=client").Succeeds(t)
		refusal := r.run("install", own, "--namespace", r.Name+"-new", "--create-namespace").Stderr
		assert.Contains(t, refusal, "give the Secret own a ca.crt")

		t.Log("applying such a render leaves the CA")
		r.kubectl("create", "secret", "generic", "own", "--from-literal=ca.crt=CA")
		r.run("install", own).Succeeds(t)
		rendered := r.run("template", own, "--show-only=templates/webhook.yaml").Succeeds(t).Stdout
		r.RunKubectl(rendered, "apply", "--server-side", "--force-conflicts", "-f", "-").Succeeds(t)
		r.RunKubectl(rendered, "apply", "-f", "-").Succeeds(t)
		assert.Equal(t, "CA", r.trusted())
	})
}
