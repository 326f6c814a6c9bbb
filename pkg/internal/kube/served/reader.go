// Package served reads what an API server serves: discovery, CRDs and policies. Operators link it
// through the gate, so it imports none of client-go's typed clients, which bring in every API group.
package served

import (
	"cmp"
	"context"
	"time"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
)

// RequestTimeout is a little over the API server's own limit, so that its answer comes first.
const RequestTimeout = 70 * time.Second

// CRDResource is the resource of CustomResourceDefinitions.
var CRDResource = apiextv1.SchemeGroupVersion.WithResource("customresourcedefinitions")

// Reader reads from one API server.
type Reader struct {
	// Config has no rate limit and no timeout, for the clients that watch.
	Config *rest.Config
	// Metadata has no timeout, and so can watch.
	Metadata  metadata.Interface
	Discovery Discovery
	// PolicyREST is for the API group of CRDPolicies.
	PolicyREST rest.Interface
	// PolicyWatchREST is the same with no timeout.
	PolicyWatchREST rest.Interface

	crds rest.Interface
}

// NewReader makes the clients. It sends no request.
func NewReader(config *rest.Config) (*Reader, error) {
	r := &Reader{Config: rest.CopyConfig(config)}
	// Callers bound their concurrency, and client-go obeys the server's 429s.
	r.Config.QPS, r.Config.RateLimiter, r.Config.Timeout = -1, nil, 0
	r.Config.UserAgent = cmp.Or(r.Config.UserAgent, rest.DefaultKubernetesUserAgent())
	r.Config.WarningHandlerWithContext = rest.NoWarnings{}

	scheme, builder := runtime.NewScheme(), runtime.NewSchemeBuilder(v1alpha1.AddToScheme, apiextv1.AddToScheme)
	if err := builder.AddToScheme(scheme); err != nil {
		return nil, err
	}
	timed := rest.CopyConfig(r.Config)
	timed.Timeout, timed.APIPath, timed.NegotiatedSerializer = RequestTimeout, "/apis", serializer.NewCodecFactory(scheme).WithoutConversion()
	httpClient, err := rest.HTTPClientFor(timed)
	if err != nil {
		return nil, err
	}
	clientFor := func(version schema.GroupVersion, contentType string) (*rest.RESTClient, error) {
		config := *timed
		config.GroupVersion, config.ContentType, config.AcceptContentTypes = &version, contentType, contentType
		return rest.RESTClientForConfigAndClient(&config, httpClient)
	}
	if r.PolicyREST, err = clientFor(v1alpha1.SchemeGroupVersion, runtime.ContentTypeJSON); err != nil {
		return nil, err
	}
	untimed := *timed
	untimed.Timeout, untimed.GroupVersion, untimed.ContentType, untimed.AcceptContentTypes = 0, &v1alpha1.SchemeGroupVersion,
		runtime.ContentTypeJSON, runtime.ContentTypeJSON
	if r.PolicyWatchREST, err = rest.RESTClientFor(&untimed); err != nil {
		return nil, err
	}
	if r.crds, err = clientFor(apiextv1.SchemeGroupVersion, runtime.ContentTypeProtobuf); err != nil {
		return nil, err
	}
	r.Discovery = newDiscovery(r.PolicyREST, httpClient)
	r.Metadata, err = metadata.NewForConfig(r.Config)
	return r, err
}

// GetCRD reads a whole CRD.
func (r *Reader) GetCRD(ctx context.Context, name string) (*apiextv1.CustomResourceDefinition, error) {
	crd := &apiextv1.CustomResourceDefinition{}
	return crd, r.crds.Get().Resource(CRDResource.Resource).Name(name).Do(ctx).Into(crd)
}

// GetPolicy reads a CRDPolicy.
func (r *Reader) GetPolicy(ctx context.Context, name string) (*v1alpha1.CRDPolicy, error) {
	policy := &v1alpha1.CRDPolicy{}
	return policy, r.PolicyREST.Get().Resource(v1alpha1.CRDPolicyResourceName).Name(name).Do(ctx).Into(policy)
}

// EachCRD visits the metadata of the cluster's CRDs and returns the list's resourceVersion. Pages
// are small, since an annotation may hold a whole schema.
func (r *Reader) EachCRD(ctx context.Context, visit func(*metav1.PartialObjectMetadata)) (string, error) {
	options := metav1.ListOptions{Limit: 16}
	for {
		page, err := r.Metadata.Resource(CRDResource).List(ctx, options)
		if err != nil {
			return "", err
		}
		for i := range page.Items {
			visit(&page.Items[i])
		}
		if options.Continue = page.Continue; page.Continue == "" {
			return page.ResourceVersion, nil
		}
	}
}
