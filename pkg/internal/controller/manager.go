// Package controller keeps CRDPolicies carried out. Wrangler and lasso bring the events, a worker
// for each CRD calls package reconcile, and the policy handler publishes what the workers found.
// Register is the place to start reading.
package controller

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/crd-manager/crd-manager/pkg/internal/helm"

	"github.com/sirupsen/logrus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	admissionclient "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/controller/metrics"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/source/fetch"
)

// Options are a manager's settings.
type Options struct {
	Namespace, Name string
	// Policies are applied whenever the manager becomes the leader. Without any, BuiltIn is created if absent.
	Policies []*v1alpha1.CRDPolicy
	BuiltIn  *v1alpha1.CRDPolicy
	// Distribution is empty to detect it.
	Distribution v1alpha1.Distribution
	BundleDir    string
	// Bundles are embedded sources beside the built-in ones.
	Bundles map[string]fs.FS
	// AllowSources has the addresses that may be fetched.
	AllowSources fetch.AllowList
	Revision     string
	Suspend      bool
	// RemoveAfter is the default of the rules' removeAfter.
	RemoveAfter time.Duration
	// Backup saves the objects that an accepted change harms, in Secrets.
	Backup bool
	// BackupNamespace is where those Secrets go. The default is Namespace.
	BackupNamespace string
	Listen          string
	// WebhookListen is empty to serve no webhook.
	WebhookListen, WebhookCertDir string
	LeaderElect                   bool
	Version                       string
}

// manager is one process.
type manager struct {
	Options
	clients *kube.Clients
	// The whole clientset would cost several MiB of memory, for groups that are never used.
	core          corev1client.CoreV1Interface
	admission     admissionclient.AdmissionregistrationV1Interface
	authorization authorizationclient.AuthorizationV1Interface
	metrics       *metrics.Metrics
	firstRead     *firstRead
	followed      followed
	helm          *helm.Reader
	// gitVersion is the API server's.
	gitVersion string
	// webhook is set once the distribution is known.
	webhook atomic.Pointer[webhook]
}

// Run carries policies out until ctx ends. An error means that it could not start.
func Run(ctx context.Context, clients *kube.Clients, options Options) error {
	m := &manager{Options: options, clients: clients, metrics: metrics.New(options.Version), firstRead: newFirstRead()}
	m.followed.watches = map[string]*releaseWatch{}
	m.helm = helm.NewFollower(clients, m.followed.namespaces)
	if err := m.run(ctx); ctx.Err() == nil {
		return err
	}
	return nil
}

func (m *manager) run(ctx context.Context) (err error) {
	// These fail only for a configuration of which no client could have been made.
	m.core, m.admission = corev1client.NewForConfigOrDie(m.clients.Config), admissionclient.NewForConfigOrDie(m.clients.Config)
	m.authorization = authorizationclient.NewForConfigOrDie(m.clients.Config)
	answers, err := newAnswers(ctx, m.clients.Config)
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", m.Listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	defer serveHTTP(listener, answers, m.metrics.Handler(), m.whyNotReady).Close()

	if m.gitVersion, err = m.clients.Contact(ctx); err != nil {
		return err
	}
	m.Distribution = cmp.Or(m.Distribution, plan.DetectDistribution(m.gitVersion))
	if _, err := m.clients.Metadata.Resource(kube.CRDResource).List(ctx, metav1.ListOptions{Limit: 1}); apierrors.IsForbidden(err) ||
		apierrors.IsUnauthorized(err) {
		return fmt.Errorf("crd-manager must be able to list and watch CRDs: %w", err)
	}
	logrus.WithFields(logrus.Fields{
		"version": m.Version, "manager": m.id(), "server": m.gitVersion, "distribution": m.Distribution, "listen": listener.Addr().String(),
	}).Info("Starting")
	if m.WebhookListen != "" {
		webhook, err := m.startWebhook(ctx)
		if err != nil {
			return err
		}
		// This runs after the lease is given up, so the next leader does not wait for it.
		defer webhook.stop(ctx)
		m.webhook.Store(webhook)
	}
	m.readOwnSources(ctx)
	if m.LeaderElect {
		return whileLeader(ctx, m.clients.Leases, m.Namespace, m.Name, m.lead)
	}
	return m.lead(ctx)
}

// whyNotReady is empty once the replica could do its work.
func (m *manager) whyNotReady() string {
	webhook := m.webhook.Load()
	switch {
	case !m.firstRead.isDone():
		return "the sources have not been read yet"
	case m.WebhookListen != "" && (webhook == nil || !webhook.isReady()):
		return "the webhook has not read the policies yet"
	}
	return ""
}

// ownPolicies are those of the policy files, or else the built-in one.
func (m *manager) ownPolicies() []*v1alpha1.CRDPolicy {
	if len(m.Policies) == 0 && m.BuiltIn != nil {
		return []*v1alpha1.CRDPolicy{m.BuiltIn}
	}
	return m.Policies
}

// id is what a policy's status.servedBy holds.
func (m *manager) id() string { return m.Namespace + "/" + m.Name }

func (m *manager) originOf(policy string) plan.Origin {
	if slices.ContainsFunc(m.Policies, func(p *v1alpha1.CRDPolicy) bool { return p.Name == policy }) {
		return plan.FromPolicyFile
	}
	return plan.FromPolicy
}
