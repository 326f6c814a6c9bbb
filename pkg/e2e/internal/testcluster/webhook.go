package testcluster

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/yaml"
)

// WriteCertificate writes a self-signed tls.crt for loopback, with its tls.key, and returns it in PEM.
func WriteCertificate(dir string, notAfter time.Time) ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-48 * time.Hour), NotAfter: notAfter, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})
	return certPEM, errors.Join(err, os.WriteFile(filepath.Join(dir, "tls.key"), keyPEM, 0o600),
		os.WriteFile(filepath.Join(dir, "tls.crt"), certPEM, 0o600))
}

var webhookAddress = regexp.MustCompile(`Serving the webhook" address="([^"]+)"`)

// WebhookAddress is where a manager serves its webhook, or empty until it does.
func (p *Process) WebhookAddress() string {
	if match := webhookAddress.FindStringSubmatch(p.Output()); match != nil {
		return match[1]
	}
	return ""
}

// SetWebhook creates or replaces the chart's webhook configuration, with an address in the place of its Service.
func (c *Cluster) SetWebhook(ctx context.Context, address string, ca []byte, timeoutSeconds int32) error {
	helm, err := Tool("helm4")
	if err != nil {
		return err
	}
	rendered, err := Command(ctx, c.Kubeconfig, helm, "template", "crd-manager", filepath.Join(Root(), "charts", "crd-manager"),
		"--set", "webhook.enabled=true,webhook.secret=own,webhook.caBundle=own", "--show-only", "templates/webhook.yaml").Output()
	if err != nil {
		return fmt.Errorf("rendering the webhook: %w", err)
	}
	configuration := &admissionv1.MutatingWebhookConfiguration{}
	if err := yaml.UnmarshalStrict(rendered, configuration); err != nil {
		return err
	}
	for i := range configuration.Webhooks {
		webhook := &configuration.Webhooks[i]
		webhook.ClientConfig = admissionv1.WebhookClientConfig{URL: new("https://" + address + *webhook.ClientConfig.Service.Path), CABundle: ca}
		webhook.TimeoutSeconds = &timeoutSeconds
	}
	client := c.Admission.MutatingWebhookConfigurations()
	live, err := client.Get(ctx, configuration.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		_, err = client.Create(ctx, configuration, metav1.CreateOptions{})
	} else if err == nil {
		configuration.ResourceVersion = live.ResourceVersion
		_, err = client.Update(ctx, configuration, metav1.UpdateOptions{})
	}
	return err
}

// RemoveWebhooks deletes every mutating webhook configuration.
func (c *Cluster) RemoveWebhooks(ctx context.Context) error {
	return c.Admission.MutatingWebhookConfigurations().DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{})
}
