package migrate_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	metadatafake "k8s.io/client-go/metadata/fake"
	"k8s.io/client-go/rest"
	clienttesting "k8s.io/client-go/testing"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture/fakeserver"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
)

// cluster adds what migrate needs to the fake server: discovery, and lists with whole metadata.
type cluster struct {
	*fakeserver.Server
	t        *testing.T
	clients  *kube.Clients
	metadata *metadatafake.FakeMetadataClient
}

// run runs a subtest on a fake clock.
func run(t *testing.T, name string, test func(*testing.T, *cluster)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { test(t, newCluster(t)) })
	})
}

func newCluster(t *testing.T) *cluster {
	clients, err := kube.New(&rest.Config{Host: "http://cluster.invalid", Transport: discovery})
	require.NoError(t, err)
	server := fakeserver.New()
	fake := server.Clients
	clients.Reader, clients.CRDs, clients.Admission = fake.Reader, fake.CRDs, fake.Admission
	clients.Dynamic, clients.Watcher = fake.Dynamic, fake.Watcher
	c := &cluster{Server: server, t: t, clients: clients, metadata: fake.Metadata.(*metadatafake.FakeMetadataClient)}
	c.metadata.PrependReactor("list", kube.CRDResource.Resource, c.listCRDs)
	c.metadata.PrependReactor("list", "widgets", c.listWidgets)
	return c
}

func (c *cluster) listCRDs(clienttesting.Action) (bool, runtime.Object, error) {
	crd := &metav1.PartialObjectMetadata{ObjectMeta: c.CRD().ObjectMeta}
	return true, &metav1.List{Items: []runtime.RawExtension{{Object: crd}}}, nil
}

func (c *cluster) listWidgets(action clienttesting.Action) (bool, runtime.Object, error) {
	whole, err := c.clients.Dynamic.Resource(action.GetResource()).List(c.t.Context(), metav1.ListOptions{})
	if err != nil {
		return true, nil, err
	}
	list := &metav1.List{}
	for _, widget := range whole.Items {
		item := &metav1.PartialObjectMetadata{}
		err := runtime.DefaultUnstructuredConverter.FromUnstructured(widget.Object, item)
		if err != nil {
			return true, nil, err
		}
		list.Items = append(list.Items, runtime.RawExtension{Object: item})
	}
	return true, list, nil
}

// answers are JSON bodies, by path.
type answers map[string]string

var discovery = answers{
	"/api":  `{}`,
	"/apis": `{"groups": [{"name": "example.com", "versions": [{"groupVersion": "example.com/v2", "version": "v2"}]}]}`,
	"/apis/example.com/v2": `{"resources": [
		{"name": "widgets", "verbs": ["list"]}, {"name": "gadgets", "verbs": ["list"]}]}`,
}

func (a answers) RoundTrip(request *http.Request) (*http.Response, error) {
	response := httptest.NewRecorder()
	response.Header().Set("Content-Type", "application/json")
	_, err := response.WriteString(a[request.URL.Path])
	return response.Result(), err
}

// install has the server serve the CRD, and remember that it has stored objects at these versions.
func (c *cluster) install(crd *fixture.CRD, storedVersions string) {
	c.SetCRD(crd)
	crd = c.CRD()
	crd.Status.StoredVersions = strings.Fields(storedVersions)
	crd.Status.Conditions = []apiextv1.CustomResourceDefinitionCondition{
		{Type: apiextv1.Established, Status: apiextv1.ConditionTrue},
	}
	_, err := c.Clients.CRDs.UpdateStatus(c.t.Context(), crd, metav1.UpdateOptions{})
	require.NoError(c.t, err)
	c.ClearRequests()
}
