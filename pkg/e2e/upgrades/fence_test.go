package upgrades

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

func TestFenceRefusesOnlyEndangeredValues(t *testing.T) {
	t.Parallel()
	v1 := func(properties string) compat.Version { return fixture.Version("v1", properties) }
	const ports = "ports: {type: array, items: {type: object, properties: {" + world.Size + ", %s}}}"
	for name, test := range map[string]struct {
		before, after compat.Version
		// valid is a spec, with a place for a number, that both releases take. endangered is one that a schema can refuse.
		valid, endangered string
	}{
		"a free-form spec is typed": {versionWithSpec("v1", freeForm), v1(world.Size), "size: %d", ""},
		"a free-form root is typed": {fixture.VersionOf("v1", fixture.Schema(freeForm)), v1(world.Size), "size: %d", ""},
		"a field in an atomic list is retyped": {
			v1(fmt.Sprintf(ports, "port: {x-kubernetes-int-or-string: true}")), v1(fmt.Sprintf(ports, "port: {type: integer}")),
			"ports: [{port: 80}, {size: %d, port: 443}]", ""},
		"a field in an atomic list goes": {
			v1(fmt.Sprintf(ports, world.Colour)), v1(fmt.Sprintf(ports, world.Shape)), "ports: [{size: %d}]", "ports: [{colour: red}]"},
		"a map becomes fields": {
			v1("tags: {type: object, additionalProperties: {type: integer}}"), v1("tags: {type: object, properties: {" + world.Size + "}}"),
			"tags: {size: %d}", ""},
		"a field with a default goes": {v1(world.Size + ", tier: {type: string, default: low}"), v1(world.Size), "size: %d", "tier: high"},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.Shared(t)
			w.Inherit(fixture.New(w.Widgets, test.before))
			w.StoreWidget("a", fmt.Sprintf(test.valid, 0))
			var last atomic.Int32
			var lastAnswer atomic.Pointer[error]
			w.BeforeCRDWrite(func(number int) {
				last.Store(int32(number))
				var refusals []error
				spec := fmt.Sprintf(test.valid, number)
				for _, patch := range []string{
					fmt.Sprintf("metadata: {labels: {step: s%d}, finalizers: [example.com/hold]}", number), "spec: {" + spec + "}",
					"metadata: {finalizers: null}",
				} {
					body, unparsed := yaml.YAMLToJSON([]byte(patch))
					_, err := w.Objects(w.Widgets, "v1").Patch(w.Ctx, "a", types.MergePatchType, body, metav1.PatchOptions{})
					refusals = append(refusals, unparsed, err)
				}
				refusals = append(refusals, tryCreate(w, "v1", fmt.Sprint("new-", number), spec))
				_, err := w.Objects(w.Widgets, "v1").Create(
					w.Ctx,
					fixture.Object(w.Widgets, "v1", "endangered", test.endangered),
					metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}},
				)
				lastAnswer.Store(&err)
				assert.NoError(t, errors.Join(refusals...), "before write %d", number)
			})

			w.CLI(0, "apply", "-f", w.Path(fixture.New(w.Widgets, test.after)))
			w.AwaitSpec(w.Widgets, "v1", "a", fmt.Sprintf(test.valid, last.Load()))
			if test.endangered != "" {
				assert.True(t, apierrors.IsInvalid(*lastAnswer.Load()), "just before the last write, %q got: %v", test.endangered, *lastAnswer.Load())
			}
		})
	}
}

// stallWhileFenced returns a kubeconfig under which the inspection behind a fence never ends.
func stallWhileFenced(w *world.World) string {
	proxy := w.NewProxy()
	proxy.Set(func(_ http.ResponseWriter, request *http.Request, forward func()) {
		if strings.HasSuffix(request.URL.Path, "/widgets") && !request.URL.Query().Has("watch") && isFenced(w) {
			<-request.Context().Done()
			return
		}
		forward()
	})
	return proxy.Kubeconfig()
}

// awaitColourRefused waits until the API server does, or does not, refuse a new colour.
func awaitColourRefused(w *world.World, refused bool) {
	w.T.Helper()
	w.Eventually(func(c *assert.CollectT) {
		_, err := w.Objects(w.Widgets, "v1").Create(w.Ctx, fixture.Object(w.Widgets, "v1", "probe", "colour: red"),
			metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldValidation: metav1.FieldValidationStrict})
		if refused {
			assert.True(c, apierrors.IsInvalid(err), "%v", err)
		} else {
			assert.NoError(c, err)
		}
	})
}

func TestFenceShowsAndASuspendedManagerLiftsIt(t *testing.T) {
	w := world.Shared(t)
	w.Install("someone", w.Widget(world.Size, world.Colour))
	w.StoreWidget("a", "size: 1")
	direct := w.UserKubeconfig
	w.UserKubeconfig = stallWhileFenced(w)
	first := w.Manager("--leader-elect=false")
	w.UserKubeconfig = direct
	w.Release("{name: "+w.Widgets+", adopt: IfUnclaimed}", w.Widget(world.Size, world.Colour))
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	next := w.Folder(w.Widget(world.Size))
	w.SetPolicy(w.Name, "sources: [{directory: "+next+"}]")
	awaitColourRefused(w, true)

	w.CLI(1, "wait", "--field", w.Widgets+":spec.colour", "--timeout=0s")
	w.CLI(1, "wait", "-f", w.Path(w.Widget(world.Size, world.Colour)), "--timeout=0s")
	w.CLI(0, "wait", "--field", w.Widgets+":spec.size", "--timeout=0s")
	w.AwaitPolicy(w.Name, func(c *assert.CollectT, status v1alpha1.CRDPolicyStatus) {
		assert.Equal(c, []any{"spec.colour"}, fixture.Content(fixture.YAML(status.ByName()[w.Widgets]))["fenced"])
	})

	first.Kill()
	w.SetPolicy(w.Name, "suspend: true, sources: [{directory: "+next+"}]")
	w.Manager("--leader-elect=false")
	awaitColourRefused(w, false)
	w.CLI(0, "wait", "--field", w.Widgets+":spec.colour", "--timeout=0s")
	w.AwaitPolicy(w.Name, func(c *assert.CollectT, status v1alpha1.CRDPolicyStatus) {
		assert.NotContains(c, fixture.Content(fixture.YAML(status.ByName()[w.Widgets])), "fenced")
	})
}

func TestFenceOfAnApplyThatEndedIsLifted(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		signal syscall.Signal
		then   func(w *world.World)
	}{
		"by itself, when its terminal closes": {syscall.SIGHUP, func(*world.World) {}},
		"by a suspended apply": {syscall.SIGKILL, func(w *world.World) {
			policy := w.File("policy.yaml", world.PolicyYAML("manual", "suspend: true, sources: [{directory: "+w.Folder(w.Widget(world.Size))+"}]"))
			w.Exec(w.UserKubeconfig, "", world.Binary, "apply", "--policy-file", policy, "--bundle-dir", w.Bundles)
		}},
		"by a suspended manager that does not own the CRD": {syscall.SIGKILL, func(w *world.World) {
			w.Manager()
			w.SetPolicy(w.Name, "suspend: true, sources: [{directory: "+w.Folder(w.Widget(world.Size, world.Colour))+"}]")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.Shared(t)
			w.Inherit(w.Widget(world.Size, world.Colour))
			applying := w.Start(stallWhileFenced(w), world.Binary, "apply", "-f", w.Path(w.Widget(world.Size)))
			awaitColourRefused(w, true)
			applying.Signal(test.signal)
			assert.NotZero(t, w.AwaitExit(applying))
			test.then(w)
			awaitColourRefused(w, false)
		})
	}
}

func TestFenceDoesNotQueueBehindMigrations(t *testing.T) {
	w := world.Shared(t)
	plurals := []string{"ants", "bees", "cats", "dogs"}
	release := func(version string, widget *fixture.CRD) {
		crds := []*fixture.CRD{widget}
		for _, plural := range plurals {
			crds = append(crds, fixture.New(w.CRDName(plural), fixture.Version(version, world.Size)))
		}
		w.Release("", crds...)
	}
	var stalled sync.Map
	proxy := w.NewProxy()
	w.UserKubeconfig = proxy.Kubeconfig()
	proxy.Set(func(_ http.ResponseWriter, request *http.Request, forward func()) {
		if request.Method == http.MethodPut && strings.HasSuffix(request.URL.Path, "/endless") {
			stalled.Store(path.Base(path.Dir(request.URL.Path)), true)
			_, _ = io.Copy(io.Discard, request.Body)
			<-request.Context().Done()
			return
		}
		forward()
	})
	w.Manager()
	release("v1", w.Widget(world.Size, world.Colour))
	for _, plural := range plurals {
		w.Store(w.CRDName(plural), fixture.Object(w.CRDName(plural), "v1", "endless", "size: 1"))
	}
	w.StoreWidget("a", "size: 1")
	release("v2", w.Widget(world.Size, world.Colour))
	w.Eventually(func(c *assert.CollectT) {
		for _, plural := range plurals {
			_, found := stalled.Load(plural)
			require.True(c, found, plural)
		}
	})

	retyped := w.Widget(world.Size, "colour: {type: integer}")
	release("v2", retyped)
	w.Eventually(func(c *assert.CollectT) {
		assert.Equal(c, fixture.Stored(retyped).Versions, w.CRD(w.Widgets).Spec.Versions)
	})
	w.RequireSpec("v1", "a", "size: 1")
}
