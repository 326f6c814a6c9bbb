package audit_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	apirequest "k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/rest"

	"github.com/crd-manager/crd-manager/pkg/internal/audit"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
)

// cluster answers reads from memory, and fails the test at any other request.
type cluster struct {
	t *testing.T
	// crd is widgets.example.com. It starts healthy, with one version and no object.
	crd *fixture.CRD
	// objects are all else that is stored, other CRDs included.
	objects []runtime.Object
	// failures are by request, as in "list widgets" or "get widgets/v1".
	failures map[string]*apierrors.StatusError
	options  audit.Options
}

// run runs a subtest on a fake clock.
func run(t *testing.T, name string, test func(*testing.T, *cluster)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			c := &cluster{t: t, failures: map[string]*apierrors.StatusError{}}
			c.options.Progress = func(int, int) {}
			c.setVersions(fixture.Version("v1", size))
			c.add("{apiVersion: v1, kind: Namespace, metadata: {name: default}}")
			test(t, c)
		})
	})
}

func (c *cluster) add(text string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{Object: fixture.Content(text)}
	c.objects = append(c.objects, object)
	return object
}

func (c *cluster) tryAudit() (*audit.Report, error) {
	clients, err := kube.New(&rest.Config{Host: "http://cluster.invalid", Transport: c})
	require.NoError(c.t, err)
	return audit.Run(c.t.Context(), clients, c.options)
}

func (c *cluster) audit() *audit.Report {
	report, err := c.tryAudit()
	require.NoError(c.t, err)
	return report
}

func (c *cluster) RoundTrip(request *http.Request) (*http.Response, error) {
	assert.Equal(c.t, http.MethodGet, request.Method, "an audit only reads")
	response := httptest.NewRecorder()
	response.Header().Set("Content-Type", "application/json")
	body, err := c.answer(request)
	failure, isFailure := errors.AsType[*apierrors.StatusError](err)
	if isFailure {
		status := failure.Status()
		status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		response.WriteHeader(int(status.Code))
		body = status
	} else if err != nil {
		return nil, err
	}
	err = json.NewEncoder(response).Encode(body)
	return response.Result(), err
}

func (c *cluster) answer(request *http.Request) (any, error) {
	parser := apirequest.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis")}
	parser.GrouplessAPIPrefixes = sets.NewString("api")
	info, err := parser.NewRequestInfo(request)
	if err != nil {
		return nil, err
	}
	if !info.IsResourceRequest {
		return discovery[request.URL.Path], nil
	}
	for _, key := range []string{info.Resource, info.Resource + "/" + info.APIVersion} {
		failure := c.failures[info.Verb+" "+key]
		if failure != nil {
			return nil, failure
		}
	}
	version := schema.GroupVersion{Group: info.APIGroup, Version: info.APIVersion}
	items, err := c.read(version.WithResource(info.Resource))
	if err != nil {
		return nil, err
	}
	if info.Verb == "list" {
		list := map[string]any{"items": items}
		// The metadata and dynamic clients need a kind. A typed client knows its own.
		if strings.Contains(request.Header.Get("Accept"), "PartialObjectMetadata") {
			list["apiVersion"], list["kind"] = "meta.k8s.io/v1", "PartialObjectMetadataList"
		} else if info.APIGroup == c.crd.Spec.Group {
			list["apiVersion"], list["kind"] = version.String(), "ObjectList"
		}
		return list, nil
	}
	for _, item := range items {
		if item.GetName() == info.Name && item.GetNamespace() == info.Namespace {
			return item, nil
		}
	}
	return nil, apierrors.NewNotFound(version.WithResource(info.Resource).GroupResource(), info.Name)
}

func (c *cluster) read(resource schema.GroupVersionResource) ([]*unstructured.Unstructured, error) {
	items := []*unstructured.Unstructured{}
	for _, object := range append(slices.Clone(c.objects), c.crd) {
		guessed, _ := meta.UnsafeGuessKindToResource(object.GetObjectKind().GroupVersionKind())
		if !strings.EqualFold(guessed.Resource, resource.Resource) {
			continue
		}
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object.DeepCopyObject())
		if err != nil {
			return nil, err
		}
		item := &unstructured.Unstructured{Object: content}
		item.SetAPIVersion(resource.GroupVersion().String())
		items = append(items, item)
	}
	return items, nil
}

// discovery lists ConfigMaps, which stand for all built-in resources.
var discovery = map[string]any{
	"/api":  metav1.APIVersions{Versions: []string{"v1"}},
	"/apis": metav1.APIGroupList{},
	"/api/v1": metav1.APIResourceList{
		GroupVersion: "v1",
		APIResources: []metav1.APIResource{{Name: "configmaps", Verbs: []string{"list"}}},
	},
}
