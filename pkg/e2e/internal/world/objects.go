package world

import (
	"context"
	"fmt"
	"reflect"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
)

func ResourceOf(crd, version string) schema.GroupVersionResource {
	return schema.ParseGroupResource(crd).WithVersion(version)
}

func (w *World) Objects(crd, version string) dynamic.ResourceInterface {
	return w.Dynamic.Resource(ResourceOf(crd, version)).Namespace(metav1.NamespaceDefault)
}

// Store creates an object, once the API server would keep all of it.
func (w *World) Store(crd string, object *unstructured.Unstructured) {
	w.T.Helper()
	w.Eventually(func(c *assert.CollectT) {
		client := w.Dynamic.Resource(ResourceOf(crd, object.GroupVersionKind().Version)).Namespace(object.GetNamespace())
		_, err := client.Create(w.Ctx, object, metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
		assert.NoError(c, err)
	})
}

// StoreWidget creates an object of this world's CRD at v1.
func (w *World) StoreWidget(name, spec string) {
	w.T.Helper()
	w.Store(w.Widgets, fixture.Object(w.Widgets, "v1", name, spec))
}

// InParallel calls work for each number below count.
func (w *World) InParallel(count int, work func(i int) error) {
	w.T.Helper()
	var group errgroup.Group
	group.SetLimit(8)
	for i := range count {
		group.Go(func() error { return work(i) })
	}
	require.NoError(w.T, group.Wait())
}

func (w *World) PatchObject(crd, version, name, patch string) {
	w.T.Helper()
	_, err := w.Objects(crd, version).Patch(w.Ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	require.NoError(w.T, err)
}

// AwaitSpec waits until an object reads back with exactly this spec.
func (w *World) AwaitSpec(crd, version, name, spec string) {
	w.T.Helper()
	w.Eventually(func(c *assert.CollectT) {
		object, err := w.Objects(crd, version).Get(w.Ctx, name, metav1.GetOptions{})
		require.NoError(c, err)
		assert.Equal(c, fixture.Content("{"+spec+"}"), object.Object["spec"])
	})
}

func (w *World) RequireSpec(version, name, spec string) {
	w.T.Helper()
	object, err := w.Objects(w.Widgets, version).Get(w.Ctx, name, metav1.GetOptions{})
	require.NoError(w.T, err)
	require.Equal(w.T, fixture.Content("{"+spec+"}"), object.Object["spec"], name)
}

func (w *World) ServerSideApply(ctx context.Context, manager, version, name, spec string) error {
	_, err := w.Objects(w.Widgets, version).Apply(
		ctx,
		name,
		fixture.Object(w.Widgets, version, name, spec),
		metav1.ApplyOptions{FieldManager: manager, Force: true},
	)
	return err
}

// ApplyMany stores objects o-0, o-1 and so on by server-side apply, each with a colour.
func (w *World) ApplyMany(count int) {
	w.InParallel(count, func(i int) error { return w.ServerSideApply(w.Ctx, "gitops", "v1", fmt.Sprint("o-", i), "colour: red") })
}

func (w *World) List(version string) []unstructured.Unstructured {
	w.T.Helper()
	list, err := w.Objects(w.Widgets, version).List(w.Ctx, metav1.ListOptions{})
	require.NoError(w.T, err)
	return list.Items
}

// LostValues returns what before holds and after does not. Given the old schema, it lets a field
// go that only held its default. It shares no code with the product's own comparison.
func LostValues(before, after any, schema *compat.Schema) (lost []string) {
	child := func(step fieldpath.Step) *compat.Schema { return fieldpath.Child(schema, step) }
	switch before := before.(type) {
	case map[string]any:
		kept, isObject := after.(map[string]any)
		if !isObject {
			return []string{"."}
		}
		for key, value := range before {
			node := child(fieldpath.Step{Name: key})
			if node == nil {
				node = child(fieldpath.Step{Kind: fieldpath.Values})
			}
			if _, isKept := kept[key]; isKept {
				for _, path := range LostValues(value, kept[key], node) {
					lost = append(lost, "."+key+path)
				}
			} else if node == nil || node.Default == nil || !reflect.DeepEqual(value, filledDefault(node)) {
				lost = append(lost, "."+key)
			}
		}
	case []any:
		kept, isList := after.([]any)
		if !isList || len(kept) != len(before) {
			return []string{"[]"}
		}
		for i := range before {
			lost = append(lost, LostValues(before[i], kept[i], child(fieldpath.Step{Kind: fieldpath.Items}))...)
		}
	default:
		if !reflect.DeepEqual(before, after) {
			return []string{fmt.Sprint("=", before)}
		}
	}
	return lost
}

func filledDefault(schema *compat.Schema) any {
	value := fixture.Content("value: " + string(schema.Default.Raw))["value"]
	if object, isObject := value.(map[string]any); isObject {
		for name, property := range schema.Properties {
			if _, isSet := object[name]; !isSet && property.Default != nil {
				object[name] = filledDefault(&property)
			}
		}
	}
	return value
}

// RequireObject does not wait.
func (w *World) RequireObject(crd, name, spec string) {
	w.T.Helper()
	object, err := w.Objects(crd, "v1").Get(w.Ctx, name, metav1.GetOptions{})
	require.NoError(w.T, err)
	require.Equal(w.T, fixture.Content("{"+spec+"}"), object.Object["spec"])
}
