package upgrades

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
)

func TestValueWrittenJustBeforeTheFenceIsBackedUp(t *testing.T) {
	w := world.Shared(t)
	w.CLI(0, "apply", "-f", w.Path(w.Widget(world.Size, world.Colour)))
	w.StoreWidget("early", "colour: early")
	w.BeforeCRDWrite(func(number int) {
		if number == 1 {
			w.StoreWidget("late", "colour: late")
		} else {
			assert.Error(t, tryCreate(w, "v1", "too-late", "colour: never"))
		}
	})
	file := filepath.Join(t.TempDir(), "backup.yaml")
	result := w.CLI(0, "apply", "-f", w.Path(w.Widget(world.Size)), "--accept", world.ColourRemoved, "--backup", file)

	saved, err := os.ReadFile(file)
	require.NoError(t, err)
	for _, name := range []string{"early", "late"} {
		assert.Equal(t, 1, strings.Count(string(saved), "colour: "+name+"\n"))
		assert.Contains(t, result.Stderr, "object=default/"+name)
	}
}

func TestLossWaitsForTheBackupFile(t *testing.T) {
	w := world.Shared(t)
	w.CLI(0, "apply", "-f", w.Path(w.Widget(world.Size, world.Colour)))
	w.StoreWidget("red", "size: 1, colour: red")
	file := filepath.Join(t.TempDir(), "missing", "backup.yaml")
	apply := []string{"apply", "-f", w.Path(w.Widget(world.Size)), "--accept", w.Widgets + "=" + world.ColourRemoved, "--backup", file}
	assert.Contains(t, w.CLI(1, apply...).Stdout, file)
	w.PatchObject(w.Widgets, "v1", "red", `{"spec": {"size": 2}}`)
	w.AwaitSpec(w.Widgets, "v1", "red", "size: 2, colour: red")

	require.NoError(t, os.Mkdir(filepath.Dir(file), 0o700))
	w.CLI(0, apply...)
	assert.False(t, w.Has(w.Widgets, "spec.colour"))
	w.CLI(0, apply...)
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	assert.Equal(t, 1, strings.Count(string(text), "colour: red"))
}

// managerRules let a manager do all but create Secrets and touch objects.
const managerRules = `
- {apiGroups: [apiextensions.k8s.io, crdmanager.cattle.io, coordination.k8s.io, admissionregistration.k8s.io],
     resources: ["*"], verbs: ["*"]}
- {apiGroups: [""], resources: [configmaps, events], verbs: ["*"]}`

// confine makes this world's manager and commands run under managerRules, and returns their user.
func confine(w *world.World) string {
	w.T.Helper()
	user := w.Name + "-confined"
	_, w.UserKubeconfig = w.NewUser(user)
	w.Grant(user, managerRules)
	return user
}

func TestLossWaitsForTheBackupSecrets(t *testing.T) {
	w := world.Shared(t)
	user := confine(w)
	w.Grant(user, `[{apiGroups: [`+w.Name+`.example.com], resources: ["*"], verbs: ["*"]}]`)
	w.Manager()
	w.Release("", w.Widget(world.Size, world.Colour))
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	w.StoreWidget("red", "size: 1, colour: red")

	generation := w.CRD(w.Widgets).Generation
	w.Release("{name: "+w.Widgets+", accept: ['"+world.ColourRemoved+"']}", w.Widget(world.Size))
	assert.Contains(t, w.Await(w.Widgets, v1alpha1.StateBlocked, v1alpha1.ReasonBackupFailed).Message, `cannot create resource "secrets"`)
	w.Eventually(func(c *assert.CollectT) {
		assert.Greater(c, len(w.RequestsOf(user, func(r testcluster.Request) bool { return r.Resource == "secrets" })), 1, "it is tried again")
	})
	assert.Equal(t, generation, w.CRD(w.Widgets).Generation, "waiting writes no spec")

	w.Grant(user, `[{apiGroups: [""], resources: [secrets], verbs: [create]}]`)
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	w.UserKubeconfig = w.Kubeconfig
	saved := w.Backups()
	require.Len(t, saved, 1)
	assert.Contains(t, w.CLI(0, "backups", "-n", w.Name, saved[0].Name).Stdout, "colour: red")
}

func TestRetryAndRestartMakeNoSecondBackup(t *testing.T) {
	w := world.Shared(t)
	var saved atomic.Bool
	var refused atomic.Int32
	p := w.NewProxy()
	p.Set(func(response http.ResponseWriter, request *http.Request, forward func()) {
		isWrite := request.Method != http.MethodGet && !request.URL.Query().Has("dryRun")
		if isWrite && saved.Load() && strings.HasSuffix(request.URL.Path, "/"+w.Widgets) {
			refused.Add(1)
			http.Error(response, "the store is down", http.StatusInternalServerError)
			return
		}
		if isWrite && strings.HasSuffix(request.URL.Path, "/secrets") {
			saved.Store(true)
		}
		forward()
	})
	direct := w.UserKubeconfig
	w.UserKubeconfig = p.Kubeconfig()
	manager := w.Manager("--leader-elect=false")
	w.Release("", w.Widget(world.Size, world.Colour))
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	w.StoreWidget("red", "size: 1, colour: red")
	w.Release("{name: "+w.Widgets+", accept: ['"+world.ColourRemoved+"']}", w.Widget(world.Size))
	w.Eventually(func(c *assert.CollectT) { assert.GreaterOrEqual(c, refused.Load(), int32(2)) })
	manager.Stop()

	w.PatchObject(w.Widgets, "v1", "red", `{"metadata": {"labels": {"written": "since"}}}`)
	w.UserKubeconfig = direct
	w.Manager("--leader-elect=false")
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	assert.False(t, w.Has(w.Widgets, "spec.colour"))
	assert.Len(t, w.Backups(), 1)
	assert.Len(t, w.RequestsOf(w.Name, func(r testcluster.Request) bool { return r.Resource == "secrets" && r.IsWrite() }), 1)
}

func TestLossThatCannotBeSeenWaitsUnlessBackupsAreOff(t *testing.T) {
	w := world.Shared(t)
	w.Grant(confine(w), `[{apiGroups: [""], resources: [secrets], verbs: [create, list]}]`)
	w.CLI(0, "apply", "-f", w.Path(w.Widget(world.Size, world.Colour)))
	w.StoreWidget("red", "size: 1, colour: red")
	w.CLI(1, "apply", "-f", w.Path(w.Widget(world.Size)), "--accept", world.ColourRemoved)
	assert.True(t, w.Has(w.Widgets, "spec.colour"), "apply waits")

	manager := w.Manager()
	w.Release("{name: "+w.Widgets+", adopt: Always, accept: ['"+world.ColourRemoved+"']}", w.Widget(world.Size))
	w.AwaitRest(w.Widgets)
	w.Await(w.Widgets, v1alpha1.StateBlocked)
	w.RequireSpec("v1", "red", "size: 1, colour: red")
	manager.Stop()

	w.Manager("--no-backup")
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	assert.False(t, w.Has(w.Widgets, "spec.colour"))
	assert.Empty(t, w.Backups())
}
