// Package kube finds the API server, and holds the clients for it.
package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	apiextclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/gentype"
	admission "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/utils/ptr"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/kube/served"
)

const contactTimeout = 10 * time.Second

// DefaultServerLag is the time that Kubernetes itself allows for a CRD to reach every API server.
const DefaultServerLag = 5 * time.Second

// CRDResource is the resource of CustomResourceDefinitions.
var CRDResource = served.CRDResource

// Config loads a kubeconfig as kubectl does, or else the pod's own. Unlike kubectl it never falls
// back to localhost.
func Config(kubeconfig, context string) (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = kubeconfig, nil
	return LoadConfig(clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: context}))
}

// LoadConfig is Config for a loader of any settings.
func LoadConfig(loader clientcmd.ClientConfig) (*rest.Config, error) {
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) && os.Getenv("KUBERNETES_SERVICE_HOST") != "" {
		return nil, errors.New("this pod has no service account token: set automountServiceAccountToken: true in its spec")
	}
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured: pass --kubeconfig, set KUBECONFIG, or run in a pod")
	}
	if err != nil {
		return nil, fmt.Errorf("loading the kubeconfig: %w", err)
	}
	return config, nil
}

// PolicyClient reads and writes CRDPolicies. Unlike wrangler's clients it takes a context.
type PolicyClient = gentype.ClientWithList[*v1alpha1.CRDPolicy, *v1alpha1.CRDPolicyList]

// Clients are for one API server.
type Clients struct {
	*served.Reader
	CRDs     apiextclient.CustomResourceDefinitionInterface
	Policies *PolicyClient
	Dynamic  dynamic.Interface
	// Watcher is Dynamic with no timeout.
	Watcher   dynamic.Interface
	Admission admission.AdmissionregistrationV1Interface
	Leases    coordination.LeasesGetter
	// ServerLag is how long another API server of the cluster may go on using a CRD's old spec.
	ServerLag time.Duration

	server  *discovery.DiscoveryClient
	version atomic.Pointer[version.Info]
}

// New makes the clients. It sends no request.
func New(config *rest.Config) (*Clients, error) {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return budgetTransport{next} })
	reader, err := served.NewReader(config)
	if err != nil {
		return nil, err
	}
	c := &Clients{Reader: reader, ServerLag: DefaultServerLag}
	timed := rest.CopyConfig(c.Config)
	timed.Timeout = served.RequestTimeout
	protobuf := rest.CopyConfig(timed)
	protobuf.ContentType = runtime.ContentTypeProtobuf
	crds, err := apiextclient.NewForConfig(protobuf)
	if err != nil {
		return nil, err
	}
	c.CRDs = crds.CustomResourceDefinitions()
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	c.Policies = gentype.NewClientWithList(v1alpha1.CRDPolicyResourceName, c.PolicyREST, runtime.NewParameterCodec(scheme),
		metav1.NamespaceNone, func() *v1alpha1.CRDPolicy { return &v1alpha1.CRDPolicy{} },
		func() *v1alpha1.CRDPolicyList { return &v1alpha1.CRDPolicyList{} })
	if c.Dynamic, err = dynamic.NewForConfig(timed); err != nil {
		return nil, err
	}
	if c.Watcher, err = dynamic.NewForConfig(c.Config); err != nil {
		return nil, err
	}
	if c.Leases, err = coordination.NewForConfig(c.Config); err != nil {
		return nil, err
	}
	if c.Admission, err = admission.NewForConfig(protobuf); err != nil {
		return nil, err
	}
	c.server, err = discovery.NewDiscoveryClientForConfig(timed)
	return c, err
}

// Contact makes the first request, and fails soon and clearly. It returns the server's git
// version, which is empty if that may not be read.
func (c *Clients) Contact(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, contactTimeout)
	defer cancel()
	info, err := c.server.ServerVersionWithContext(ctx)
	switch {
	case err == nil:
		c.version.Store(info)
		return info.GitVersion, nil
	case apierrors.IsForbidden(err):
		return "", nil
	case apierrors.IsUnauthorized(err):
		return "", fmt.Errorf("the API server at %s refuses the credentials: %w", c.Config.Host, err)
	}
	return "", fmt.Errorf("cannot reach the API server at %s: %w", c.Config.Host, err)
}

// Version is what Contact has read. It is empty until then, and if it may not be read.
func (c *Clients) Version() version.Info { return ptr.Deref(c.version.Load(), version.Info{}) }

// ListableResources returns each resource of the cluster at its preferred version, Events aside. A
// group that does not answer is left out.
func (c *Clients) ListableResources(ctx context.Context) (resources []schema.GroupVersionResource) {
	lists, _ := c.server.ServerPreferredResourcesWithContext(ctx)
	for _, list := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list"}}, lists) {
		for _, resource := range list.APIResources {
			if version, err := schema.ParseGroupVersion(list.GroupVersion); err == nil && resource.Name != "events" {
				resources = append(resources, version.WithResource(resource.Name))
			}
		}
	}
	return resources
}

// APIVersions returns each GROUP/VERSION and GROUP/VERSION/KIND, as Helm gives them to templates. A
// group that does not answer is left out.
func (c *Clients) APIVersions(ctx context.Context) ([]string, error) {
	_, lists, err := c.server.ServerGroupsAndResourcesWithContext(ctx)
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) {
		return nil, err
	}
	versions := sets.New[string]()
	for _, list := range lists {
		versions.Insert(list.GroupVersion)
		for _, resource := range list.APIResources {
			versions.Insert(list.GroupVersion + "/" + resource.Kind)
		}
	}
	return sets.List(versions), nil
}

// Mapping finds the resource of a kind.
func (c *Clients) Mapping(ctx context.Context, kind schema.GroupVersionKind) (*meta.RESTMapping, error) {
	list, err := c.server.ServerResourcesForGroupVersionWithContext(ctx, kind.GroupVersion().String())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", kind.GroupVersion(), err)
	}
	return restmapper.NewDiscoveryRESTMapper([]*restmapper.APIGroupResources{{
		Group:              metav1.APIGroup{Name: kind.Group, Versions: []metav1.GroupVersionForDiscovery{{Version: kind.Version}}},
		VersionedResources: map[string][]metav1.APIResource{kind.Version: list.APIResources},
	}}).RESTMapping(kind.GroupKind(), kind.Version)
}
