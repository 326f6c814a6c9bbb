package e2e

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
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/utils/ptr"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// widgetWebhook is a Mutating or Validating webhook whose rule names this world's group alone, so
// that no other test has to wait for its timeout.
func (w *world) widgetWebhook(kind, operation string, timeoutSeconds int, admit admitter) string {
	w.t.Helper()
	resource := strings.ToLower(kind) + "webhookconfigurations"
	rule := fmt.Sprintf(`{apiGroups: [%s.example.com], apiVersions: ["*"], resources: [widgets], operations: [%s]}`, w.name, operation)
	name := w.admissionWebhook(kind+"WebhookConfiguration", resource, rule, admit)
	patch := fmt.Sprintf(`[{"op": "replace", "path": "/webhooks/0/timeoutSeconds", "value": %d}]`, timeoutSeconds)
	_, err := w.Dynamic.Resource(schema.GroupVersionResource{Group: "admissionregistration.k8s.io", Version: "v1", Resource: resource}).
		Patch(w.ctx, name, types.JSONPatchType, []byte(patch), metav1.PatchOptions{})
	require.NoError(w.t, err)
	return name
}

// slowAdmission holds the test's own write for nine seconds. The function that it returns starts
// that write, and returns once it is held; the write's result comes later.
func (w *world) slowAdmission(kind, operation string) func(write func() error) <-chan error {
	held := make(chan struct{})
	var once sync.Once
	w.widgetWebhook(kind, operation, 12, func(request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		if request.Name == "slow" && request.UserInfo.Username != w.name {
			once.Do(func() {
				close(held)
				time.Sleep(9 * time.Second)
			})
		}
		return admitted()
	})
	return func(write func() error) <-chan error {
		result := make(chan error, 1)
		go func() { result <- write() }()
		select {
		case <-held:
		case <-time.After(patience):
			assert.Fail(w.t, "the write never reached the webhook")
		}
		return result
	}
}

func (w *world) tryCreate(version, name, spec string) error {
	_, err := w.objects(w.widgets, version).Create(w.ctx, fixture.Object(w.widgets, version, name, spec), metav1.CreateOptions{})
	return err
}

func TestWriteThatWaitsInAdmissionIsKept(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		kind, operation string
		after           compat.Version
		code            int
	}{
		"a create, during a migration":            {"Validating", "CREATE", fixture.Version("v2", size+","+colour), 0},
		"an update, during a migration":           {"Mutating", "UPDATE", fixture.Version("v2", size+","+colour), 0},
		"a create, while a field is replaced":     {"Validating", "CREATE", fixture.Version("v1", size+","+shape), 1},
		"an update, while a field is replaced":    {"Mutating", "UPDATE", fixture.Version("v1", size+","+shape), 1},
		"a create, during a migration without it": {"Mutating", "CREATE", fixture.Version("v2", size), 1},
	} {
		t.Run(name, func(t *testing.T) {
			w := shared(t)
			w.inherit(w.at("v1", size, colour))
			w.storeWidget("a", "size: 1")
			write := func() error { return w.tryCreate("v1", "slow", "size: 2, colour: red") }
			if test.operation == "UPDATE" {
				w.storeWidget("slow", "size: 2")
				write = func() error {
					_, err := w.objects(w.widgets, "v1").Patch(w.ctx, "slow", types.MergePatchType, []byte(`{"spec": {"colour": "red"}}`), metav1.PatchOptions{})
					return err
				}
			}
			start, written := w.slowAdmission(test.kind, test.operation), make(chan (<-chan error), 1)
			w.beforeCRDWrite(func(number int) {
				if number == 1 {
					written <- start(write)
				}
			})

			result := w.exec(w.kubeconfig, "", binary, "apply", "-f", w.path(fixture.New(w.widgets, test.after)))
			require.Len(t, written, 1, "%s%s", result.stdout, result.stderr)
			require.NoError(t, <-<-written)
			w.labelAtEveryVersion("slow")
			w.requireSpec(compat.StorageVersion(w.awaitLiveSchema()), "slow", "size: 2, colour: red")
			w.requireListable(2)
			assert.Equal(t, test.code, result.code, "%s%s", result.stdout, result.stderr)
		})
	}
}

func TestWriteThroughALaggingAPIServerIsKept(t *testing.T) {
	const lag = 4 * time.Second
	cluster := fresh(t, testcluster.Options{}).Cluster
	config, err := cluster.AddLaggingAPIServer(lag)
	require.NoError(t, err)
	lagging, err := dynamic.NewForConfig(config)
	require.NoError(t, err)

	v1, v2 := fixture.Version("v1", size+","+colour), fixture.Version("v2", size+","+colour)
	for name, test := range map[string]struct {
		before []compat.Version
		after  compat.Version
		// The creates begin this long after the first write to the CRD.
		delay time.Duration
	}{
		"during a migration":        {versionList(v2, v1), v2, 0},
		"while a field is replaced": {versionList(v1), fixture.Version("v1", size+","+shape), lag - time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, cluster)
			w.inherit(fixture.New(w.widgets, test.before...))
			client := lagging.Resource(resourceOf(w.widgets, test.after.Name)).Namespace(metav1.NamespaceDefault)
			create := func(name, spec string) error {
				_, err := client.Create(w.ctx, fixture.Object(w.widgets, test.after.Name, name, spec), metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
				return err
			}
			w.eventually(func(c *assert.CollectT) { assert.NoError(c, create("a", "size: 1")) })

			var from atomic.Pointer[time.Time]
			w.beforeCRDWrite(func(int) { from.CompareAndSwap(nil, ptr.To(time.Now().Add(test.delay))) })
			var acknowledged []string
			stop := w.keepDoing(func(context.Context) {
				if at := from.Load(); at != nil && time.Now().After(*at) {
					from.Store(ptr.To(time.Now().Add(lag / 16)))
					if name := fmt.Sprint("o-", len(acknowledged)); create(name, "colour: red") == nil {
						acknowledged = append(acknowledged, name)
					}
				}
			})
			result := w.exec(w.kubeconfig, "", binary, "apply", "-f", w.path(fixture.New(w.widgets, test.after)))
			stop()

			t.Log(result.stdout)
			require.NotEmpty(t, acknowledged)
			storage := compat.StorageVersion(w.awaitLiveSchema())
			assert.Equal(t, test.after.Name, storage)
			for _, name := range acknowledged {
				w.requireSpec(storage, name, "colour: red")
			}
			w.requireListable(1 + len(acknowledged))
		})
	}
}

// Whatever the step, a write that the server has just taken is there at the end.
func TestWriteBeforeEachStepIsKept(t *testing.T) {
	t.Parallel()
	for step := 1; step <= 5; step++ {
		t.Run(fmt.Sprint("step ", step), func(t *testing.T) {
			w := shared(t)
			w.inherit(w.at("v1", size, colour))
			w.storeWidget("a", "size: 1")
			var acknowledged sync.Map
			w.beforeCRDWrite(func(number int) {
				if number != step {
					return
				}
				for _, version := range []string{"v1", "v2"} {
					object := fixture.Object(w.widgets, version, "at-"+version, "colour: red")
					stored, err := w.objects(w.widgets, version).Create(w.ctx, object, metav1.CreateOptions{})
					if err == nil && assert.ObjectsAreEqual(object.Object["spec"], stored.Object["spec"]) {
						acknowledged.Store(object.GetName(), true)
					}
				}
			})

			result := w.exec(w.kubeconfig, "", binary, "apply", "-f", w.path(w.at("v2", size)))
			code := 0
			for name := range acknowledged.Range {
				code = 1
				w.labelAtEveryVersion(name.(string))
				w.requireSpec("v2", name.(string), "colour: red")
			}
			assert.Equal(t, code, result.code, "%s%s", result.stdout, result.stderr)
			w.requireSpec("v2", "a", "size: 1")
		})
	}
}

// hideUntilDropped keeps an object out of this world's lists until v1 has left the spec, as if it had
// been stored later than anyone could know.
func (w *world) hideUntilDropped(name string) (dropped *atomic.Bool) {
	dropped = &atomic.Bool{}
	proxy := w.newProxy()
	w.kubeconfig = proxy.kubeconfig()
	proxy.set(func(_ http.ResponseWriter, request *http.Request, forward func()) {
		if strings.HasSuffix(request.URL.Path, "/widgets") {
			if crd, err := w.CRDs.Get(w.ctx, w.widgets, metav1.GetOptions{}); err == nil && crd.Spec.Versions[0].Name == "v2" && len(crd.Spec.Versions) == 1 {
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
	for name, update := range map[string]func(*world){
		"apply": func(w *world) {
			w.adoptAsIs(w.at("v1", size))
			w.exec(w.kubeconfig, "", binary, "apply", "-f", w.path(w.at("v2", size)))
		},
		"manager": func(w *world) {
			w.manager()
			w.release("{name: "+w.widgets+", adopt: IfUnclaimed}", w.at("v1", size))
			w.await(w.widgets, v1alpha1.StateCurrent)
			w.release("", w.at("v2", size))
			w.await(w.widgets, v1alpha1.StateCurrent)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := shared(t)
			w.install("someone", w.at("v1", size))
			w.storeWidget("a", "size: 1")
			w.storeWidget("late", "size: 2")
			dropped := w.hideUntilDropped("late")
			update(w)
			w.awaitLiveSchema()
			w.requireSpec("v2", "late", "size: 2")
			w.requireListable(2)
			assert.True(t, dropped.Load(), "the kind was never listed after the version went")
		})
	}
}

func TestKindThatCannotBeListedIsNotInOrder(t *testing.T) {
	t.Parallel()
	for name, properties := range map[string][]string{"a field is added": {size, colour, shape}, "a field is removed": {size}} {
		t.Run(name, func(t *testing.T) {
			w := shared(t)
			w.inherit(w.at("v1", size, colour))
			w.storeWidget("a", "size: 1")
			both := fixture.New(w.widgets, fixture.Version("v1", size), fixture.Version("v2", size+","+colour))
			w.overwrite("someone", both)
			w.trimByHand("v2")
			w.overwrite("someone", w.at("v2", size, colour))
			defer w.overwrite("someone", both) // or the server tries to fill its cache for as long as it runs
			w.eventually(func(c *assert.CollectT) {
				_, err := w.objects(w.widgets, "v2").Get(w.ctx, "a", metav1.GetOptions{})
				assert.ErrorContains(c, err, "/v1")
			})

			result := w.cli(1, "apply", "-f", w.path(w.at("v2", properties...)))
			assert.NotContains(t, result.stdout, "All in order")
			assert.Contains(t, result.stdout, w.name+".example.com/v1", "the server's reason")
		})
	}
}
