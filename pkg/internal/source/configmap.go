package source

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// getTimeout is for reading a ConfigMap or a Secret.
const getTimeout = time.Minute

// configMap is a ConfigMap whose every key is a file.
type configMap struct {
	client corev1.ConfigMapInterface
	name   string
}

func (c configMap) String() string { return "configMap " + c.name }

func (c configMap) Read(ctx context.Context, files *manifest.Files) (Info, error) {
	ctx, cancel := context.WithTimeout(ctx, getTimeout)
	defer cancel()
	object, err := c.client.Get(ctx, c.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return Info{}, fmt.Errorf("%s: %w", c, err)
	}
	if err != nil {
		return Info{}, fmt.Errorf("%s: %w: %w", c, ErrUnavailable, err)
	}
	first := len(files.List)
	keys := maps.Collect(maps.All(object.BinaryData))
	for key, text := range object.Data {
		keys[key] = []byte(text)
	}
	if err := files.AddKeys(c.String(), keys); err != nil {
		return Info{}, err
	}
	if parent, isSet := object.Annotations[v1alpha1.AnnotationParentChart]; isSet {
		name, version, _ := strings.Cut(parent, "/")
		if name == "" || version == "" {
			return Info{}, fmt.Errorf("%s: the annotation %s is %q; write NAME/VERSION", c, v1alpha1.AnnotationParentChart, parent)
		}
		for i := first; i < len(files.List); i++ {
			files.List[i].Chart, files.List[i].FromParent = marks.ChartVersion(name, version), true
		}
	}
	return Info{Revision: object.Annotations[v1alpha1.AnnotationRevision]}, nil
}
