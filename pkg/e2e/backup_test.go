package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/internal/backup"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

const (
	colourRemoved       = "FieldRemoved:spec.colour"
	statusColourRemoved = "FieldRemoved:status.colour"
)

// mirrored is this world's CRD with the same properties in its spec and in a status subresource.
func (w *world) mirrored(properties ...string) *fixture.CRD {
	crd := w.widget(properties...)
	version := &crd.Spec.Versions[0]
	version.Schema.OpenAPIV3Schema.Properties["status"] = version.Schema.OpenAPIV3Schema.Properties["spec"]
	version.Subresources = &apiextv1.CustomResourceSubresources{Status: &apiextv1.CustomResourceSubresourceStatus{}}
	return crd
}

// storeColoured creates objects that each have a colour of their own, some in their status too,
// and one more that has none.
func (w *world) storeColoured(count int) {
	w.t.Helper()
	w.storeWidget("colourless", "size: 1")
	client := w.objects(w.widgets, "v1")
	w.inParallel(count, func(i int) error {
		object := fixture.Object(w.widgets, "v1", fmt.Sprint("o-", i), fmt.Sprintf(`size: %d, colour: "no: größe\n---\n# %d\n"`, 1<<60+i, i))
		object, err := client.Create(w.ctx, object, metav1.CreateOptions{})
		if err == nil && i%50 == 0 {
			object.Object["status"] = map[string]any{"size": int64(i), "colour": fmt.Sprint(i)}
			_, err = client.UpdateStatus(w.ctx, object, metav1.UpdateOptions{})
		}
		return err
	})
}

// storedValues returns each object's UID, spec and status, by name.
func (w *world) storedValues() map[string][3]any {
	w.t.Helper()
	list, err := w.objects(w.widgets, "v1").List(w.ctx, metav1.ListOptions{})
	require.NoError(w.t, err)
	values := map[string][3]any{}
	for _, object := range list.Items {
		values[object.GetName()] = [3]any{object.GetUID(), object.Object["spec"], object.Object["status"]}
	}
	return values
}

// loseColours writes each object. Until then its colour is only hidden, and would come back with the field.
func (w *world) loseColours(count int) {
	w.t.Helper()
	w.awaitSpec(w.widgets, "v1", "o-0", fmt.Sprint("size: ", 1<<60))
	w.inParallel(count, func(i int) error {
		_, err := w.objects(w.widgets, "v1").Patch(w.ctx, fmt.Sprint("o-", i), types.MergePatchType, []byte(`{"metadata": {"labels": {"written": "since"}}}`), metav1.PatchOptions{})
		return err
	})
}

var restoreCommand = regexp.MustCompile(`(?m)^   (mkdir|awk|for file) .*$`)

// restore takes the steps of docs/backups.md that follow the return of the older source.
func (w *world) restore(file string) (printed string) {
	w.t.Helper()
	page, err := os.ReadFile(filepath.Join(testcluster.Root(), "docs/backups.md"))
	require.NoError(w.t, err)
	steps := strings.Join(restoreCommand.FindAllString(string(page), -1), "\n")
	path := "PATH=" + filepath.Dir(w.Kubectl()) + ":" + os.Getenv("PATH")
	return w.exec(w.Kubeconfig, "", "env", path, "HOME="+w.t.TempDir(), "sh", "-ec", "cd \"$0\"\n"+steps, filepath.Dir(file)).succeeds(w.t).stdout
}

// restoreColours checks that a restore brings back each colour, and keeps what was applied since.
func (w *world) restoreColours(file string, before map[string][3]any) {
	w.t.Helper()
	w.cli(0, "wait", "--field", w.widgets+":spec.colour", "--timeout", patience.String())
	require.Zero(w.t, strings.Count(fmt.Sprint(w.storedValues()), "colour:"), "the values are really gone")
	ways := map[string]string{"o-0": "--server-side=false", "o-1": "--server-side"}
	for name, way := range ways {
		later := fmt.Sprintf("{apiVersion: %s.example.com/v1, kind: Widget, metadata: {name: %s, labels: {applied: later}}}", w.name, name)
		w.kubectl("---\n"+later, "apply", way, "-f", "-").succeeds(w.t)
	}

	patched := w.restore(file)
	for name, values := range before {
		patches := 1
		if name == "colourless" {
			patches = 0
		} else if values[2] != nil {
			patches = 2
		}
		assert.Equal(w.t, patches, strings.Count(patched, "/"+name+" "), "%s: each harmed object once, and its status once", name)
	}

	for name := range ways {
		object, err := w.objects(w.widgets, "v1").Get(w.ctx, name, metav1.GetOptions{})
		require.NoError(w.t, err)
		assert.Equal(w.t, "later", object.GetLabels()["applied"], "what was applied to %s after the backup", name)
	}
	after := w.storedValues()
	require.Len(w.t, after, len(before))
	for name := range before {
		require.Equal(w.t, before[name], after[name], name)
	}
}

func (w *world) backups() []backup.Saved {
	w.t.Helper()
	var list struct{ Backups []backup.Saved }
	require.NoError(w.t, json.Unmarshal([]byte(w.cli(0, "backups", "-n", w.name, "-o", "json").stdout), &list))
	return list.Backups
}

// Each object takes a run of kubectl to restore.
func restoredObjects(t *testing.T) int { return setting(t, "RESTORED_OBJECTS", 60) }

func TestRestoreAfterApply(t *testing.T) {
	w, objectsToRestore := shared(t), restoredObjects(t)
	first, file := w.path(w.mirrored(size, colour)), filepath.Join(t.TempDir(), "backup.yaml")
	w.cli(0, "apply", "-f", first, "--backup", file)
	assert.NoFileExists(t, file, "nothing was harmed")
	w.storeColoured(objectsToRestore)
	before := w.storedValues()

	w.cli(0, "apply", "-f", w.path(w.mirrored(size)), "--backup", file,
		"--accept", w.widgets+"="+colourRemoved, "--accept", w.widgets+"="+statusColourRemoved)
	w.loseColours(objectsToRestore)

	w.cli(0, "apply", "-f", first)
	w.restoreColours(file, before)
}

func TestRestoreOfValuesThatDifferentVersionsShow(t *testing.T) {
	w := shared(t)
	webhook := w.newConverter()
	webhook.alive.Store(true)
	at := func(v1, v2 string) *fixture.CRD {
		crd := webhook.converted(w, certificateOf(webhook.Server))
		crd.Spec.Versions = versionList(fixture.Version("v2", v2), fixture.Version("v1", v1))
		crd.Spec.Versions[0].Storage = true
		return crd
	}
	const values = "amount: 1, colour: red, shape: round"
	first, file := w.path(at(size+","+colour, amount+","+colour+","+shape)), filepath.Join(t.TempDir(), "backup.yaml")
	w.cli(0, "apply", "-f", first)
	w.store(w.widgets, fixture.Object(w.widgets, "v2", "a", values))

	w.cli(0, "apply", "-f", w.path(at(colour, colour)), "--backup", file,
		"--accept", "FieldRemoved:spec.size", "--accept", "FieldRemoved:spec.amount", "--accept", "FieldRemoved:spec.shape")
	w.awaitSpec(w.widgets, "v2", "a", "colour: red")
	w.patchObject(w.widgets, "v2", "a", `{"metadata": {"labels": {"written": "since"}}}`)

	w.cli(0, "apply", "-f", first)
	w.awaitLiveSchema()
	w.requireSpec("v2", "a", "colour: red")
	w.restore(file)
	w.requireSpec("v2", "a", values)
}

func TestRestoreUnderTheChart(t *testing.T) {
	w, objectsToRestore := shared(t), restoredObjects(t)
	policy, account := "crd-manager."+w.name, "system:serviceaccount:"+w.name+":crd-manager"
	var manager *testcluster.Process
	deploy := func(crd *fixture.CRD, args ...string) {
		// With no guard and no embedded CRDs, the release keeps to this world.
		w.helm("helm4", append([]string{
			"upgrade", "--install", "crd-manager", chartPath("crd-manager"), "--set-file", "bundles.widgets=" + w.path(crd) + "/crds.yaml",
			"--set", "guard.enabled=false,rbac.objectGroups={" + w.name + ".example.com}", "--set-json", "policy.embedded=[]",
		}, args...)...).succeeds(t)
		manager = w.roll(manager, w.name, "crd-manager")
		w.awaitEntry(policy, w.widgets, v1alpha1.StateCurrent)
	}
	may := func(verb, namespace string) bool {
		return w.kubectl("", "auth", "can-i", "--as", account, verb, "secrets", "-n", namespace).stdout == "yes\n"
	}
	deploy(w.mirrored(size, colour))
	for _, verb := range []string{"get", "list", "watch", "update", "patch", "delete"} {
		assert.False(t, may(verb, w.name), verb)
	}
	assert.False(t, may("create", "default"))
	w.storeColoured(objectsToRestore)
	before := w.storedValues()

	deploy(w.mirrored(size), "--set-json", fmt.Sprintf(`policy.rules=[{"name": %q, "accept": [%q, %q]}]`, w.widgets, colourRemoved, statusColourRemoved))
	w.loseColours(objectsToRestore)

	saved := w.backups()
	require.Len(t, saved, 1)
	assert.Equal(t, w.widgets, saved[0].CRD)
	assert.Equal(t, objectsToRestore, saved[0].Objects)
	file := w.file("backup.yaml", w.cli(0, "backups", "-n", w.name, saved[0].Name).stdout)
	w.helm("helm4", "rollback", "crd-manager", "1").succeeds(t)
	manager = w.roll(manager, w.name, "crd-manager")
	w.restoreColours(file, before)
	w.awaitEntry(policy, w.widgets, v1alpha1.StateCurrent)
	assert.Empty(t, w.requests(account, func(r testcluster.Request) bool { return r.Code == 403 }))
	assert.NotContains(t, manager.Output(), "größe", "the log holds no values")
}

// No fence can refuse the keys of a free-form field.
func TestValueWrittenAfterTheLastInspectionIsBackedUp(t *testing.T) {
	w := shared(t)
	w.cli(0, "apply", "-f", w.path(w.widget(freeOptions)))
	w.storeWidget("early", "options: {key: early}")
	var writes atomic.Int32
	w.beforeCRDWrite(func(number int) {
		writes.Add(1)
		w.storeWidget(fmt.Sprint("late-", number), fmt.Sprintf("options: {key: late-%d}", number))
		w.patchObject(w.widgets, "v1", "early", fmt.Sprintf(`{"metadata": {"labels": {"write": "%d"}}}`, number))
	})
	file := filepath.Join(t.TempDir(), "backup.yaml")
	result := w.cli(0, "apply", "-f", w.path(w.widget(closedOptions)), "--accept", "UnknownFieldsPruned:spec.options", "--backup", file)

	saved, err := os.ReadFile(file)
	require.NoError(t, err)
	require.Positive(t, writes.Load())
	for number := range writes.Load() {
		assert.Contains(t, string(saved), fmt.Sprintf("key: late-%d\n", number+1))
		assert.Contains(t, result.stderr, fmt.Sprint("object=default/late-", number+1))
	}
	assert.Equal(t, 1, strings.Count(string(saved), "key: early\n"), "a value is saved once")
}

func TestLossIsTakenBackIfALateValueCannotBeBackedUp(t *testing.T) {
	w := shared(t)
	w.cli(0, "apply", "-f", w.path(w.widget(freeOptions)))
	w.beforeCRDWrite(func(number int) {
		if number == 1 {
			w.storeWidget("late", "options: {key: late}")
		}
	})
	file := filepath.Join(t.TempDir(), "missing", "backup.yaml")
	result := w.cli(1, "apply", "-f", w.path(w.widget(closedOptions)), "--accept", "UnknownFieldsPruned:spec.options", "--backup", file)

	assert.Contains(t, result.stdout, "contract, restore")
	assert.Contains(t, result.stdout, file)
	w.requireLateValue()
}

func TestChartWithoutBackups(t *testing.T) {
	w := shared(t)
	for value, on := range map[string]bool{"backup.enabled=false": false, "backup=null": true} {
		rendered := w.helm("helm4", "template", "crd-manager", chartPath("crd-manager"), "--set", value).succeeds(t).stdout
		assert.Equal(t, on, strings.Contains(rendered, "- --backup\n"), value)
		assert.Equal(t, on, strings.Contains(rendered, "[secrets]"), value)
	}
}

func TestLossWaitsForTheBackupFile(t *testing.T) {
	w := shared(t)
	w.cli(0, "apply", "-f", w.path(w.widget(size, colour)))
	w.storeWidget("red", "size: 1, colour: red")
	file := filepath.Join(t.TempDir(), "missing", "backup.yaml")
	apply := []string{"apply", "-f", w.path(w.widget(size)), "--accept", w.widgets + "=" + colourRemoved, "--backup", file}
	assert.Contains(t, w.cli(1, apply...).stdout, file)
	w.patchObject(w.widgets, "v1", "red", `{"spec": {"size": 2}}`)
	w.awaitSpec(w.widgets, "v1", "red", "size: 2, colour: red")

	require.NoError(t, os.Mkdir(filepath.Dir(file), 0o700))
	w.cli(0, apply...)
	assert.False(t, w.has(w.widgets, "spec.colour"))
	w.cli(0, apply...)
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	assert.Equal(t, 1, strings.Count(string(text), "colour: red"))
}

// managerRules let a manager do all but create Secrets and touch objects.
const managerRules = `
- {apiGroups: [apiextensions.k8s.io, crdmanager.cattle.io, coordination.k8s.io, admissionregistration.k8s.io], resources: ["*"], verbs: ["*"]}
- {apiGroups: [""], resources: [configmaps, events], verbs: ["*"]}`

// confine makes this world's manager and commands run under managerRules, and returns their user.
func (w *world) confine() string {
	w.t.Helper()
	user := w.name + "-confined"
	_, w.kubeconfig = w.user(user)
	w.grant(user, managerRules)
	return user
}

func TestLossWaitsForTheBackupSecrets(t *testing.T) {
	w := shared(t)
	user := w.confine()
	w.grant(user, `[{apiGroups: [`+w.name+`.example.com], resources: ["*"], verbs: ["*"]}]`)
	w.manager("--backup")
	w.release("", w.widget(size, colour))
	w.await(w.widgets, v1alpha1.StateCurrent)
	w.storeWidget("red", "size: 1, colour: red")

	w.release("{name: "+w.widgets+", accept: ['"+colourRemoved+"']}", w.widget(size))
	assert.Contains(t, w.await(w.widgets, v1alpha1.StateBlocked, v1alpha1.ReasonBackupFailed).Message, `cannot create resource "secrets"`)
	w.awaitSpec(w.widgets, "v1", "red", "size: 1, colour: red")

	w.grant(user, `[{apiGroups: [""], resources: [secrets], verbs: [create]}]`)
	w.await(w.widgets, v1alpha1.StateCurrent)
	w.kubeconfig = w.Kubeconfig
	saved := w.backups()
	require.Len(t, saved, 1)
	assert.Contains(t, w.cli(0, "backups", "-n", w.name, saved[0].Name).stdout, "colour: red")
}

func TestRetryAndRestartMakeNoSecondBackup(t *testing.T) {
	w := shared(t)
	var saved atomic.Bool
	var refused atomic.Int32
	p := w.newProxy()
	p.set(func(response http.ResponseWriter, request *http.Request, forward func()) {
		isWrite := request.Method != http.MethodGet && !request.URL.Query().Has("dryRun")
		if isWrite && saved.Load() && strings.HasSuffix(request.URL.Path, "/"+w.widgets) {
			refused.Add(1)
			http.Error(response, "the store is down", http.StatusInternalServerError)
			return
		}
		if isWrite && strings.HasSuffix(request.URL.Path, "/secrets") {
			saved.Store(true)
		}
		forward()
	})
	direct := w.kubeconfig
	w.kubeconfig = p.kubeconfig()
	manager := w.manager("--backup", "--leader-elect=false")
	w.release("", w.widget(size, colour))
	w.await(w.widgets, v1alpha1.StateCurrent)
	w.storeWidget("red", "size: 1, colour: red")
	w.release("{name: "+w.widgets+", accept: ['"+colourRemoved+"']}", w.widget(size))
	w.eventually(func(c *assert.CollectT) { assert.GreaterOrEqual(c, refused.Load(), int32(2)) })
	manager.Stop()

	w.patchObject(w.widgets, "v1", "red", `{"metadata": {"labels": {"written": "since"}}}`)
	w.kubeconfig = direct
	w.manager("--backup", "--leader-elect=false")
	w.await(w.widgets, v1alpha1.StateCurrent)
	assert.False(t, w.has(w.widgets, "spec.colour"))
	assert.Len(t, w.backups(), 1)
	assert.Len(t, w.requests(w.name, func(r testcluster.Request) bool { return r.Resource == "secrets" && r.IsWrite() }), 1)
}

func TestObjectsThatMayNotBeReadHaveNoBackup(t *testing.T) {
	w := shared(t)
	w.grant(w.confine(), `[{apiGroups: [""], resources: [secrets], verbs: [create, list]}]`)
	w.cli(0, "apply", "-f", w.path(w.widget(size, colour)))
	w.storeWidget("red", "size: 1, colour: red")
	file := filepath.Join(t.TempDir(), "backup.yaml")
	w.cli(1, "apply", "-f", w.path(w.widget(size)), "--accept", w.widgets+"="+colourRemoved, "--backup", file)
	assert.True(t, w.has(w.widgets, "spec.colour"), "apply waits")
	assert.NoFileExists(t, file)

	w.manager("--backup")
	w.release("{name: "+w.widgets+", adopt: Always, accept: ['"+colourRemoved+"']}", w.widget(size))
	w.await(w.widgets, v1alpha1.StateCurrent)
	assert.False(t, w.has(w.widgets, "spec.colour"), "the manager goes on")
	assert.Contains(t, w.awaitEvent(w.name, "Lost").Message, "backup")
	assert.Empty(t, w.backups())
}

func TestBackupInSeveralSecrets(t *testing.T) {
	w := shared(t)
	w.install("helm", w.widget(size, colour))
	large, random := backup.New(w.widgets, "uid", "source"), rand.NewChaCha8([32]byte{})
	colours := map[string]any{}
	for i := range 12 {
		noise := make([]byte, 170<<10)
		_, _ = random.Read(noise)
		object := fixture.Object(w.widgets, "v1", fmt.Sprint("o-", i), "colour: "+base64.StdEncoding.EncodeToString(noise))
		large.Add("loses spec.colour", object.Object)
		colours[object.GetName()] = object.Object["spec"]
	}
	assert.Contains(t, w.cli(0, "backups", "-n", w.name).stdout, "There is no backup")
	secrets := w.Kube.CoreV1().Secrets(w.name)
	name, err := backup.NewSecrets(secrets).Save(w.ctx, large)
	require.NoError(t, err)
	assert.Regexp(t, name+" +"+large.ID()+" +12 +3 ", w.cli(0, "backups", "-n", w.name).stdout)
	require.Len(t, w.backups(), 1)

	asJSON := w.cli(0, "backups", "-n", w.name, name, "-o", "json").stdout
	var list unstructured.UnstructuredList
	require.NoError(t, list.UnmarshalJSON([]byte(asJSON)))
	assert.Len(t, list.Items, 12)
	w.kubectl(w.cli(0, "backups", "-n", w.name, name).stdout, "apply", "-f", "-").succeeds(t)
	restored := map[string]any{}
	for name, values := range w.storedValues() {
		restored[name] = values[1]
	}
	assert.True(t, assert.ObjectsAreEqual(colours, restored)) // too long to print

	parts, err := secrets.List(w.ctx, metav1.ListOptions{FieldSelector: "metadata.name!=" + name})
	require.NoError(t, err)
	require.NoError(t, secrets.Delete(w.ctx, parts.Items[0].Name, metav1.DeleteOptions{}))
	damaged := w.cli(2, "backups", "-n", w.name, name)
	assert.Empty(t, damaged.stdout)
	assert.Contains(t, damaged.stderr, parts.Items[0].Name+" is missing")

	deleted := w.kubectl("", "delete", "secrets", "-n", w.name, "-l", "crdmanager.cattle.io/backup="+large.ID()).succeeds(t)
	assert.Equal(t, 2, strings.Count(deleted.stdout, " deleted"))
	assert.Contains(t, w.cli(2, "backups", "-n", w.name, name).stderr, "there is no backup")
}
