package audit_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/crd-manager/crd-manager/pkg/internal/audit"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

var (
	atURL     = apiextv1.WebhookClientConfig{URL: new("https://webhook.invalid")}
	atService = apiextv1.WebhookClientConfig{Service: &apiextv1.ServiceReference{Namespace: "shop", Name: "convert"}}
)

func (c *cluster) setWebhook(config apiextv1.WebhookClientConfig) {
	c.crd.Spec.Conversion = &apiextv1.CustomResourceConversion{
		Strategy: apiextv1.WebhookConverter, Webhook: &apiextv1.WebhookConversion{ClientConfig: &config},
	}
}

func (c *cluster) addService() {
	c.add("{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: convert}}")
}

func (c *cluster) setCA(validFor time.Duration) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	require.NoError(c.t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(validFor)}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(c.t, err)
	compat.ClientConfig(&c.crd.Spec).CABundle = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})
}

const bringItBack = "Bring its operator back, or correct its address or CA. " +
	"If it is gone for good, the command turns it off"

func TestWebhookThatCannotBeTried(t *testing.T) {
	willFail := func(flaw string) string {
		return "The conversion webhook will fail when it is needed: " + flaw + ". " +
			bringItBack + ": all versions have the same fields."
	}
	runCases(t, audit.ConversionUnavailable, []checkCase{{
		name:  "a URL may have a public certificate",
		setUp: func(c *cluster) { c.setWebhook(atURL) },
	}, {
		name: "its Service and CA are in order",
		setUp: func(c *cluster) {
			c.setWebhook(atService)
			c.addService()
			c.setCA(time.Hour)
		},
	}, {
		name: "its Service may not be read",
		setUp: func(c *cluster) {
			c.setWebhook(atService)
			c.setCA(time.Hour)
			c.failures["get services"] = errForbidden
		},
	}, {
		name:     "its Service is gone",
		setUp:    func(c *cluster) { c.setWebhook(atService) },
		severity: audit.Warning,
		message:  willFail("its Service shop/convert does not exist"),
		command:  patchCRD(turnWebhookOff),
	}, {
		name: "it has no CA",
		setUp: func(c *cluster) {
			c.setWebhook(atService)
			c.addService()
		},
		severity: audit.Warning,
		message:  willFail("it has no valid caBundle"),
		command:  patchCRD(turnWebhookOff),
	}, {
		name: "its CA has expired",
		setUp: func(c *cluster) {
			c.setWebhook(atURL)
			c.setCA(-time.Hour)
		},
		severity: audit.Warning,
		message:  willFail("its CA has expired"),
		command:  patchCRD(turnWebhookOff),
	}})
}

func TestWebhookIsTurnedOffOnlyIfNoObjectNeedsIt(t *testing.T) {
	const failed = "Objects cannot be converted: " + notConverted + ". "
	const keepIt = failed + "Objects may be stored in a form that only it can convert, so do not turn it off. " +
		"Bring it back at this address, and then run migrate."
	// The CRD stores at v2, and has an object.
	converting := func(v1 compat.Version, config apiextv1.WebhookClientConfig, failing string) func(*cluster) {
		return func(c *cluster) {
			c.setVersions(v1, fixture.Version("v2", size))
			c.setWebhook(config)
			c.addWidget("a", "size: 1")
			c.failures[failing] = errNotConverted
		}
	}
	same, other := fixture.Version("v1", size), fixture.Version("v1", colour)
	runCases(t, audit.ConversionUnavailable, []checkCase{{
		name:  "it converts, however its settings look",
		setUp: converting(other, atService, "nothing"),
	}, {
		name:     "the versions have the same fields",
		setUp:    converting(same, atURL, "list widgets"),
		severity: audit.Error,
		message:  failed + bringItBack + ": all versions have the same fields.",
		command:  patchCRD(turnWebhookOff),
	}, {
		name:     "they differ, and every object is at the storage version",
		setUp:    converting(other, atURL, "get widgets/v1"),
		severity: audit.Error,
		message:  failed + bringItBack + ", and stops serving v1, which would then lose values.",
		command: patchCRD(turnWebhookOff, `{"op":"test","path":"/spec/versions/0/name","value":"v1"}`,
			`{"op":"replace","path":"/spec/versions/0/served","value":false}`) +
			" && crd-manager migrate --recover widgets.example.com",
	}, {
		name:     "they differ, and an object is at the other",
		setUp:    converting(other, atService, "get widgets/v2"),
		severity: audit.Error,
		message:  keepIt,
		command:  "kubectl describe service -n shop convert",
	}, {
		name:     "they differ, and the objects cannot be listed",
		setUp:    converting(other, atURL, "list widgets"),
		severity: audit.Error,
		message:  keepIt,
		command:  "kubectl get crd widgets.example.com -o jsonpath='{.spec.conversion.webhook.clientConfig.url}'",
	}, {
		name: "the one that differs is not served, and there is no object",
		setUp: func(c *cluster) {
			c.setVersions(unserved(other), fixture.Version("v2", size))
			c.setWebhook(atService)
		},
		severity: audit.Warning,
		message: "The conversion webhook will fail when it is needed: its Service shop/convert does not exist. " +
			bringItBack + ": no object is stored at another version.",
		command: patchCRD(turnWebhookOff),
	}})

	run(t, "migrate has put a version back", func(t *testing.T, c *cluster) {
		converting(fixture.VersionOf("v1", marks.RecoverySchema()), atURL, "list widgets")(c)
		c.crd.Annotations = map[string]string{marks.RecoveryKey: `{"added": ["v1"]}`}
		result := c.audit().Results[0]
		require.Equal(t, failed+bringItBack+". Stop the kind's clients first: "+
			"their writes would drop whatever only v1 has, which migrate will name.", result.Message)
		require.Equal(t, patchCRD(turnWebhookOff)+" && crd-manager migrate --recover "+widgets, result.Command)
	})
}
