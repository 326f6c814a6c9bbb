package helm

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
)

var helmCharts = schema.GroupVersionResource{Group: "helm.cattle.io", Version: "v1", Resource: "helmcharts"}

// ErrNoHelmChart means that k3s and rke2 have not installed a release, as far as can be seen.
var ErrNoHelmChart = errors.New("no HelmChart has installed it")

// ChartResource is where k3s or rke2 got a release's chart: from Content, or else from Chart and Repo.
type ChartResource struct {
	cache.ObjectName
	Chart, Repo string
	Content     []byte
}

// HelmChartOf finds the HelmChart that installed a release. It has the release's name, in any namespace.
func (r *Reader) HelmChartOf(ctx context.Context, release cache.ObjectName) (ChartResource, error) {
	named := metav1.ListOptions{FieldSelector: "metadata.name=" + release.Name}
	for _, namespace := range []string{metav1.NamespaceAll, release.Namespace, metav1.NamespaceSystem} {
		list, err := r.clients.Dynamic.Resource(helmCharts).Namespace(namespace).List(ctx, named)
		if apierrors.IsForbidden(err) {
			continue
		}
		if apierrors.IsNotFound(err) {
			break
		}
		if err != nil {
			return ChartResource{}, err
		}
		for _, object := range list.Items {
			if cmp.Or(specText(object, "targetNamespace"), object.GetNamespace()) == release.Namespace {
				return helmChartIn(object)
			}
		}
		if namespace == metav1.NamespaceAll {
			break
		}
	}
	return ChartResource{}, ErrNoHelmChart
}

func helmChartIn(object unstructured.Unstructured) (found ChartResource, err error) {
	found = ChartResource{ObjectName: cache.MetaObjectToName(&object), Chart: specText(object, "chart"), Repo: specText(object, "repo")}
	if found.Content, err = base64.StdEncoding.DecodeString(specText(object, "chartContent")); err != nil {
		return found, fmt.Errorf("the chartContent of the HelmChart %s is not base64", found.ObjectName)
	}
	return found, nil
}

func specText(object unstructured.Unstructured, field string) string {
	text, _, _ := unstructured.NestedString(object.Object, "spec", field)
	return text
}
