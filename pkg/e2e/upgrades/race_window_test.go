package upgrades

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/utils/ptr"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// slowAdmission holds the test's own write for nine seconds. The function that it returns starts
// that write, and returns once it is held; the write's result comes later.
func slowAdmission(w *world.World, kind, operation string) func(write func() error) <-chan error {
	held := make(chan struct{})
	var once sync.Once
	w.WidgetWebhook(kind, operation, 12, func(request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		if request.Name == "slow" && request.UserInfo.Username != w.Name {
			once.Do(func() {
				close(held)
				time.Sleep(9 * time.Second)
			})
		}
		return world.Admitted()
	})
	return func(write func() error) <-chan error {
		result := make(chan error, 1)
		go func() { result <- write() }()
		select {
		case <-held:
		case <-time.After(world.Patience):
			assert.Fail(w.T, "the write never reached the webhook")
		}
		return result
	}
}

func tryCreate(w *world.World, version, name, spec string) error {
	_, err := w.Objects(w.Widgets, version).Create(w.Ctx, fixture.Object(w.Widgets, version, name, spec), metav1.CreateOptions{})
	return err
}

func TestWriteThatWaitsInAdmissionIsKept(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		kind, operation string
		after           compat.Version
		code            int
	}{
		"a create, during a migration":            {"Validating", "CREATE", fixture.Version("v2", world.Size+","+world.Colour), 0},
		"an update, during a migration":           {"Mutating", "UPDATE", fixture.Version("v2", world.Size+","+world.Colour), 0},
		"a create, while a field is replaced":     {"Validating", "CREATE", fixture.Version("v1", world.Size+","+world.Shape), 1},
		"an update, while a field is replaced":    {"Mutating", "UPDATE", fixture.Version("v1", world.Size+","+world.Shape), 1},
		"a create, during a migration without it": {"Mutating", "CREATE", fixture.Version("v2", world.Size), 1},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.Shared(t).WithRealWaits()
			w.Inherit(w.At("v1", world.Size, world.Colour))
			w.StoreWidget("a", "size: 1")
			write := func() error { return tryCreate(w, "v1", "slow", "size: 2, colour: red") }
			if test.operation == "UPDATE" {
				w.StoreWidget("slow", "size: 2")
				write = func() error {
					_, err := w.Objects(w.Widgets, "v1").Patch(
						w.Ctx,
						"slow",
						types.MergePatchType,
						[]byte(`{"spec": {"colour": "red"}}`),
						metav1.PatchOptions{},
					)
					return err
				}
			}
			start, written := slowAdmission(w, test.kind, test.operation), make(chan (<-chan error), 1)
			w.BeforeCRDWrite(func(number int) {
				if number == 1 {
					written <- start(write)
				}
			})

			result := w.Exec(w.UserKubeconfig, "", world.Binary, "apply", "-f", w.Path(fixture.New(w.Widgets, test.after)))
			require.Len(t, written, 1, "%s%s", result.Stdout, result.Stderr)
			require.NoError(t, <-<-written)
			labelAtEveryVersion(w, "slow")
			w.RequireSpec(compat.StorageVersion(awaitLiveSchema(w)), "slow", "size: 2, colour: red")
			requireListable(w, 2)
			assert.Equal(t, test.code, result.Code, "%s%s", result.Stdout, result.Stderr)
		})
	}
}

func TestWriteThroughALaggingAPIServerIsKept(t *testing.T) {
	const lag = 4 * time.Second
	cluster := world.Fresh(t, testcluster.Options{}).Cluster
	config, err := cluster.AddLaggingAPIServer(lag)
	require.NoError(t, err)
	lagging, err := dynamic.NewForConfig(config)
	require.NoError(t, err)

	v1, v2 := fixture.Version("v1", world.Size+","+world.Colour), fixture.Version("v2", world.Size+","+world.Colour)
	for name, test := range map[string]struct {
		before []compat.Version
		after  compat.Version
		// The creates begin this long after the first write to the CRD.
		delay time.Duration
	}{
		"during a migration":        {versionList(v2, v1), v2, 0},
		"while a field is replaced": {versionList(v1), fixture.Version("v1", world.Size+","+world.Shape), lag - time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := world.New(t, cluster).WithRealWaits()
			w.Inherit(fixture.New(w.Widgets, test.before...))
			client := lagging.Resource(world.ResourceOf(w.Widgets, test.after.Name)).Namespace(metav1.NamespaceDefault)
			create := func(name, spec string) error {
				_, err := client.Create(w.Ctx, fixture.Object(w.Widgets, test.after.Name, name, spec),
					metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
				return err
			}
			w.Eventually(func(c *assert.CollectT) { assert.NoError(c, create("a", "size: 1")) })

			var from atomic.Pointer[time.Time]
			w.BeforeCRDWrite(func(int) { from.CompareAndSwap(nil, ptr.To(time.Now().Add(test.delay))) })
			var acknowledged []string
			stop := w.KeepDoing(func(context.Context) {
				if at := from.Load(); at != nil && time.Now().After(*at) {
					from.Store(ptr.To(time.Now().Add(lag / 16)))
					if name := fmt.Sprint("o-", len(acknowledged)); create(name, "colour: red") == nil {
						acknowledged = append(acknowledged, name)
					}
				}
			})
			result := w.Exec(w.UserKubeconfig, "", world.Binary, "apply", "-f", w.Path(fixture.New(w.Widgets, test.after)))
			stop()

			t.Log(result.Stdout)
			require.NotEmpty(t, acknowledged)
			storage := compat.StorageVersion(awaitLiveSchema(w))
			assert.Equal(t, test.after.Name, storage)
			for _, name := range acknowledged {
				w.RequireSpec(storage, name, "colour: red")
			}
			requireListable(w, 1+len(acknowledged))
		})
	}
}

// Whatever the step, a write that the server has just taken is there at the end.
func TestWriteBeforeEachStepIsKept(t *testing.T) {
	t.Parallel()
	for step := 1; step <= 5; step++ {
		t.Run(fmt.Sprint("step ", step), func(t *testing.T) {
			w := world.Shared(t).WithRealWaits()
			w.Inherit(w.At("v1", world.Size, world.Colour))
			w.StoreWidget("a", "size: 1")
			var acknowledged sync.Map
			w.BeforeCRDWrite(func(number int) {
				if number != step {
					return
				}
				for _, version := range []string{"v1", "v2"} {
					object := fixture.Object(w.Widgets, version, "at-"+version, "colour: red")
					stored, err := w.Objects(w.Widgets, version).Create(w.Ctx, object, metav1.CreateOptions{})
					if err == nil && assert.ObjectsAreEqual(object.Object["spec"], stored.Object["spec"]) {
						acknowledged.Store(object.GetName(), true)
					}
				}
			})

			result := w.Exec(w.UserKubeconfig, "", world.Binary, "apply", "-f", w.Path(w.At("v2", world.Size)))
			code := 0
			for name := range acknowledged.Range {
				code = 1
				labelAtEveryVersion(w, name.(string))
				w.RequireSpec("v2", name.(string), "colour: red")
			}
			assert.Equal(t, code, result.Code, "%s%s", result.Stdout, result.Stderr)
			w.RequireSpec("v2", "a", "size: 1")
		})
	}
}

// hideUntilDropped keeps an object out of this world's lists until v1 has left the spec, as if it had
// been stored later than anyone could know.
func hideUntilDropped(w *world.World, name string) (dropped *atomic.Bool) {
	dropped = &atomic.Bool{}
	proxy := w.NewProxy()
	w.UserKubeconfig = proxy.Kubeconfig()
	proxy.Set(func(_ http.ResponseWriter, request *http.Request, forward func()) {
		if strings.HasSuffix(request.URL.Path, "/widgets") {
			if crd, err := w.CRDs.Get(w.Ctx, w.Widgets, metav1.GetOptions{}); err == nil && crd.Spec.Versions[0].Name == "v2" &&
				len(crd.Spec.Versions) == 1 {
				dropped.Store(true)
			}
			if query := request.URL.Query(); !dropped.Load() {
				query.Set("fieldSelector", "metadata.name!="+name)
				request.URL.RawQuery = query.Encode()
			}
		}
		forward()
	})
	return dropped
}

func TestDroppedVersionComesBackIfObjectsProveUnreadable(t *testing.T) {
	t.Parallel()
	for name, update := range map[string]func(*world.World){
		"apply": func(w *world.World) {
			w.AdoptAsIs(w.At("v1", world.Size))
			w.Exec(w.UserKubeconfig, "", world.Binary, "apply", "-f", w.Path(w.At("v2", world.Size)))
		},
		"manager": func(w *world.World) {
			w.Manager()
			w.Release("{name: "+w.Widgets+", adopt: IfUnclaimed}", w.At("v1", world.Size))
			w.Await(w.Widgets, v1alpha1.StateCurrent)
			w.Release("", w.At("v2", world.Size))
			w.Await(w.Widgets, v1alpha1.StateCurrent)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.Shared(t)
			w.Install("someone", w.At("v1", world.Size))
			w.StoreWidget("a", "size: 1")
			w.StoreWidget("late", "size: 2")
			dropped := hideUntilDropped(w, "late")
			update(w)
			awaitLiveSchema(w)
			w.RequireSpec("v2", "late", "size: 2")
			requireListable(w, 2)
			assert.True(t, dropped.Load(), "the kind was never listed after the version went")
		})
	}
}

func TestKindThatCannotBeListedIsNotInOrder(t *testing.T) {
	t.Parallel()
	for name, properties := range map[string][]string{"a field is added": {world.Size, world.Colour, world.Shape},
		"a field is removed": {world.Size}} {
		t.Run(name, func(t *testing.T) {
			w := world.Shared(t)
			w.Inherit(w.At("v1", world.Size, world.Colour))
			w.StoreWidget("a", "size: 1")
			both := fixture.New(w.Widgets, fixture.Version("v1", world.Size), fixture.Version("v2", world.Size+","+world.Colour))
			w.Overwrite("someone", both)
			trimByHand(w, "v2")
			w.Overwrite("someone", w.At("v2", world.Size, world.Colour))
			defer w.Overwrite("someone", both) // or the server tries to fill its cache for as long as it runs
			w.Eventually(func(c *assert.CollectT) {
				_, err := w.Objects(w.Widgets, "v2").Get(w.Ctx, "a", metav1.GetOptions{})
				assert.ErrorContains(c, err, "/v1")
			})

			result := w.CLI(1, "apply", "-f", w.Path(w.At("v2", properties...)))
			assert.NotContains(t, result.Stdout, "All in order")
			assert.Contains(t, result.Stdout, w.Name+".example.com/v1", "the server's reason")
		})
	}
}
