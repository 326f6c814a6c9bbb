package oneshot_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	metadatafake "k8s.io/client-go/metadata/fake"
	"k8s.io/client-go/rest"
	clienttesting "k8s.io/client-go/testing"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture/fakeserver"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
)

// cluster is a fake server for the CRD of widgets, and fixed answers about everything else.
type cluster struct {
	*fakeserver.Server
	t *testing.T
	// answers are by path: an HTTP status code, or else a body.
	answers map[string]any
	// policiesServedAt is when the list of policies is first found.
	policiesServedAt time.Time
	// sent are the writes to anything but widgets and their CRD.
	sent []*http.Request
}

// run runs a subtest on a fake clock.
func run(t *testing.T, name string, test func(*testing.T, *cluster)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			c := &cluster{Server: fakeserver.New(), t: t, answers: map[string]any{}}
			metadata := c.Clients.Metadata.(*metadatafake.FakeMetadataClient)
			metadata.PrependReactor("list", kube.CRDResource.Resource, c.listCRDs)
			test(t, c)
		})
	})
}

// plainClients get only the fixed answers.
func (c *cluster) plainClients() *kube.Clients {
	clients, err := kube.New(&rest.Config{Host: "http://cluster.invalid", Transport: c})
	require.NoError(c.t, err)
	return clients
}

func (c *cluster) clients() *kube.Clients {
	clients, fake := c.plainClients(), c.Clients
	clients.CRDs, clients.Admission, clients.Discovery = fake.CRDs, fake.Admission, fake.Discovery
	clients.Dynamic, clients.Watcher, clients.Metadata = fake.Dynamic, fake.Watcher, fake.Metadata
	return clients
}

func (c *cluster) RoundTrip(request *http.Request) (*http.Response, error) {
	response := httptest.NewRecorder()
	response.Header().Set("Content-Type", "application/json")
	answer := c.answers[request.URL.Path]
	code, isCode := answer.(int)
	var err error
	switch {
	case isCode:
		response.WriteHeader(code)
	case request.Method != http.MethodGet:
		c.sent = append(c.sent, request)
		_, err = io.Copy(response, request.Body)
	case answer == nil, request.URL.Path == policiesPath && time.Now().Before(c.policiesServedAt):
		response.WriteHeader(http.StatusNotFound)
	default:
		err = json.NewEncoder(response).Encode(answer)
	}
	return response.Result(), err
}

// listCRDs names the CRDPolicy CRD too, once the test has given an answer about policies.
func (c *cluster) listCRDs(clienttesting.Action) (bool, runtime.Object, error) {
	crd, resourceVersion, _ := c.Watch()
	list := &metav1.List{ListMeta: metav1.ListMeta{ResourceVersion: resourceVersion}}
	add := func(meta metav1.ObjectMeta) {
		list.Items = append(list.Items, runtime.RawExtension{Object: &metav1.PartialObjectMetadata{ObjectMeta: meta}})
	}
	if crd != nil {
		add(crd.ObjectMeta)
	}
	if c.answers[policiesPath] != nil {
		add(metav1.ObjectMeta{Name: "crdpolicies.crdmanager.cattle.io"})
	}
	return true, list, nil
}
