package upgrades

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// lossComment is all that a backup has beyond one of an earlier release.
var lossComment = regexp.MustCompile(`(?m)^# (\||What was lost).*\n`)

// loseColour applies two releases around the given objects, and returns the backup that apply has named.
func loseColour(w *world.World, specs map[string]string) (file string) {
	w.T.Helper()
	w.CLI(0, "apply", "-f", w.Path(w.Widget(world.Size, world.Colour)))
	for name, spec := range specs {
		w.StoreWidget(name, spec)
	}
	output := w.CLI(0, "apply", "-f", w.Path(w.Widget(world.Size)), "--accept", world.ColourRemoved).Stdout
	assert.Contains(w.T, output, w.BackupFile())
	return w.BackupFile()
}

func TestRestoreAfterApply(t *testing.T) {
	const count = 60
	w := world.Shared(t)
	w.CLI(0, "apply", "-f", w.Path(w.Mirrored(world.Size, world.Colour)))
	w.StoreColoured(count)
	before := w.StoredValues()
	w.CLI(0, "apply", "-f", w.Path(w.Mirrored(world.Size)), "--accept", world.ColourRemoved, "--accept", world.StatusColourRemoved)
	w.LoseColours(count)

	writes := len(w.Writes())
	assert.Contains(t, w.CLI(0, "restore", w.BackupFile(), "--dry-run").Stdout, "60 of 60 objects would be restored")
	assert.Len(t, w.Writes(), writes, "a dry run writes nothing")

	w.RestoreColours(before, w.BackupFile())
	writes = len(w.Writes())
	w.CLI(0, "restore", w.BackupFile())
	assert.Len(t, w.Writes(), writes, "nor does a second run")
}

func TestRestoredValueCanBeAppliedOverWithoutAConflict(t *testing.T) {
	w := world.Shared(t)
	w.CLI(0, "apply", "-f", w.Path(w.Widget(world.Size, world.Colour)))
	require.NoError(t, applyUnforced(w, "v1", "gitops", "size: 1, colour: red"))
	w.CLI(0, "apply", "-f", w.Path(w.Widget(world.Size)), "--accept", world.ColourRemoved)
	w.CLI(0, "restore", w.BackupFile())
	w.RequireSpec("v1", "a", "size: 1, colour: red")
	require.NoError(t, applyUnforced(w, "v1", "gitops", "size: 1, colour: blue"))
	w.RequireSpec("v1", "a", "size: 1, colour: blue")
}

func TestRestoredValueIsDisownedAlthoughItsOperatorWritesAtOnce(t *testing.T) {
	w := world.Shared(t)
	w.CLI(0, "apply", "-f", w.Path(w.Widget(world.Size, world.Colour)))
	require.NoError(t, applyUnforced(w, "v1", "gitops", "size: 1, colour: red"))
	w.CLI(0, "apply", "-f", w.Path(w.Widget(world.Size)), "--accept", world.ColourRemoved)
	var hasReacted atomic.Bool
	w.WidgetWebhook("Mutating", "UPDATE", 2, func(request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		// The operator gets in between the write of the value and the next.
		if strings.Contains(string(request.OldObject.Raw), `"colour":"red"`) && !hasReacted.Swap(true) {
			_, err := w.Objects(w.Widgets, "v1").Patch(w.Ctx, "a", types.MergePatchType,
				[]byte(`{"metadata": {"labels": {"seen": "yes"}}}`), metav1.PatchOptions{FieldManager: "operator"})
			if err != nil {
				return world.Denied(http.StatusInternalServerError, err.Error())
			}
		}
		return world.Patched(`[{"op": "add", "path": "/metadata/annotations", "value": {"admitted": "yes"}}]`)
	})
	w.CLI(0, "restore", w.BackupFile())
	w.RequireSpec("v1", "a", "size: 1, colour: red")
	assert.Equal(t, "yes", w.List("v1")[0].GetLabels()["seen"])
	require.NoError(t, applyUnforced(w, "v1", "gitops", "size: 1, colour: blue"))
	w.RequireSpec("v1", "a", "size: 1, colour: blue")
}

// A file of an earlier release has the objects alone, and does not tell what was lost.
func TestRestoreFromTheFileOfAnEarlierRelease(t *testing.T) {
	w, count := world.Shared(t), world.Setting(t, "RESTORED_OBJECTS", 60)
	current := w.Program
	w.Program = cmp.Or(os.Getenv("CRD_MANAGER_TEST_EARLIER_BINARY"), current)
	w.CLI(0, "apply", "-f", w.Path(w.Mirrored(world.Size, world.Colour)))
	w.StoreColoured(count)
	before, file := w.StoredValues(), filepath.Join(t.TempDir(), "backup.yaml")
	w.CLI(0, "apply", "-f", w.Path(w.Mirrored(world.Size)), "--backup", file, "--accept", world.ColourRemoved, "--accept",
		world.StatusColourRemoved)
	w.LoseColours(count)

	w.Program = current
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	w.RestoreColours(before, w.File("earlier.yaml", lossComment.ReplaceAllString(string(text), "")))
}

func TestRestoreOfEachKindOfLoss(t *testing.T) {
	t.Parallel()
	v := fixture.Version
	const (
		both  = world.Size + "," + world.Colour
		ports = "ports: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name], " +
			"items: {type: object, required: [name], properties: {name: {type: string}, %s}}}"
	)
	for name, test := range map[string]struct {
		before, after []compat.Version
		accept        string
		// The object is stored and at last read at v1, and edited at the last version of after.
		stored, edit, want string
	}{
		"a changed type": {versionList(v("v1", both)), versionList(v("v1", world.Size+", colour: {type: integer}")),
			"TypeChanged:spec.colour", "size: 1, colour: red", `{"size": 2}`, "size: 2, colour: red"},
		"a changed type with a default": {versionList(v("v1", both)), versionList(v("v1", world.Size+", colour: {type: integer, default: 3}")),
			"TypeChanged:spec.colour", "size: 1, colour: red", `{"size": 2}`, "size: 2, colour: red"},
		"a dropped version": {versionList(v("v1", both)), versionList(v("v2", world.Size+","+world.Shape)),
			"VersionRemoved:v1", "size: 1, colour: red", `{"size": 2, "shape": "round"}`, "size: 2, colour: red, shape: round"},
		"a field of list items": {versionList(v("v1", fmt.Sprintf(ports, both))), versionList(v("v1", fmt.Sprintf(ports, world.Size))),
			"FieldRemoved:spec.ports[].colour", "ports: [{name: a, colour: red}, {name: b, colour: blue}]",
			`{"ports": [{"name": "b", "size": 2}, {"name": "c"}, {"name": "a"}]}`,
			"ports: [{name: b, size: 2, colour: blue}, {name: c}, {name: a, colour: red}]"},
		"undeclared keys": {versionList(versionWithSpec("v1", freeForm)), versionList(v("v1", world.Size)),
			"UnknownFieldsPruned:spec", "size: 1, extra: {deep: [1]}", `{"size": 2}`, "size: 2, extra: {deep: [1]}"},
	} {
		t.Run(name, func(t *testing.T) {
			w, newest := world.Shared(t), test.after[len(test.after)-1].Name
			w.CLI(0, "apply", "-f", w.Path(fixture.New(w.Widgets, test.before...)))
			w.StoreWidget("a", test.stored)
			apply := []string{"apply", "-f", w.Path(fixture.New(w.Widgets, test.after...)), "--accept", test.accept}
			w.CLI(0, apply...)
			w.PatchObject(w.Widgets, newest, "a", `{"spec": `+test.edit+`}`)

			w.CLI(0, "restore", w.BackupFile())
			w.RequireSpec("v1", "a", test.want)
			assert.Contains(t, w.Exec(w.UserKubeconfig, "", w.Program, apply...).Stdout, "is spent")
			labelAtEveryVersion(w, "a")
			w.RequireSpec("v1", "a", test.want)
		})
	}
}

func TestRestoreOfValuesThatDifferentVersionsShow(t *testing.T) {
	w := world.Shared(t)
	webhook := w.NewConverter()
	webhook.Alive.Store(true)
	at := func(v1, v2 string) *fixture.CRD {
		crd := webhook.Converted(w, world.CertificateOf(webhook.Server))
		crd.Spec.Versions = versionList(fixture.Version("v2", v2), fixture.Version("v1", v1))
		crd.Spec.Versions[0].Storage = true
		return crd
	}
	const values = "amount: 1, colour: red, shape: round"
	first, file := w.Path(
		at(world.Size+","+world.Colour, world.Amount+","+world.Colour+","+world.Shape),
	), filepath.Join(t.TempDir(), "backup.yaml")
	w.CLI(0, "apply", "-f", first)
	w.Store(w.Widgets, fixture.Object(w.Widgets, "v2", "a", values))

	w.CLI(0, "apply", "-f", w.Path(at(world.Colour, world.Colour)), "--backup", file,
		"--accept", "FieldRemoved:spec.size", "--accept", "FieldRemoved:spec.amount", "--accept", "FieldRemoved:spec.shape")
	w.AwaitSpec(w.Widgets, "v2", "a", "colour: red")
	w.PatchObject(w.Widgets, "v2", "a", `{"metadata": {"labels": {"written": "since"}}}`)

	w.CLI(0, "restore", file)
	w.RequireSpec("v2", "a", values)
}

func TestRestoreOfAVersionThatAWebhookConverts(t *testing.T) {
	w := world.Shared(t)
	webhook := w.NewConverter()
	webhook.Alive.Store(true)
	webhook.DropsColour.Store(true)
	w.Inherit(w.At("v1", world.Size, world.Colour))
	w.StoreWidget("a", "size: 7, colour: red")
	next := w.At("v2", world.Amount)
	next.Spec.Conversion = webhook.Converted(w, world.CertificateOf(webhook.Server)).Spec.Conversion
	w.CLI(0, "apply", "-f", w.Path(next), "--accept", "VersionRemoved:v1")
	w.PatchObject(w.Widgets, "v2", "a", `{"spec": {"amount": 8}}`)

	w.CLI(0, "restore", w.BackupFile())
	w.RequireSpec("v1", "a", "size: 8, colour: red")
	w.RequireSpec("v2", "a", "amount: 8")
}

// The migration loses the value at Switch. The version and its webhook go later, and lose nothing.
func TestRestoreOfAValueThatWentBeforeItsVersionAndWebhook(t *testing.T) {
	w := world.Shared(t)
	webhook := w.NewConverter()
	webhook.Alive.Store(true)
	webhook.DropsColour.Store(true)
	first := fixture.New(w.Widgets, fixture.Version("v2", world.Amount), fixture.Version("v1", world.Size+", "+world.Colour))
	first.Spec.Conversion = webhook.Converted(w, world.CertificateOf(webhook.Server)).Spec.Conversion
	w.Inherit(first)
	w.StoreWidget("a", "size: 7, colour: red")
	w.CLI(0, "apply", "-f", w.Path(w.At("v2", world.Amount)), "--accept", "VersionRemoved:v1", "--accept", "ConversionChanged:None")
	require.Len(t, w.CRD(w.Widgets).Spec.Versions, 1)
	w.PatchObject(w.Widgets, "v2", "a", `{"spec": {"amount": 8}}`)

	w.CLI(0, "restore", w.BackupFile())
	w.RequireSpec("v1", "a", "size: 8, colour: red")
}

func TestRestoreGoesPastWhatItCannotRestore(t *testing.T) {
	w := world.Shared(t)
	file := loseColour(w,
		map[string]string{"gone": "colour: red", "refused": "colour: red", "plain": "colour: red", "repainted": "colour: red"})
	require.NoError(t, w.Objects(w.Widgets, "v1").Delete(w.Ctx, "gone", metav1.DeleteOptions{}))
	w.Overwrite("someone", w.Widget(world.Size, world.Colour))
	awaitLiveSchema(w)
	w.PatchObject(w.Widgets, "v1", "repainted", `{"spec": {"colour": "blue"}}`)
	w.WidgetWebhook("Validating", "UPDATE", 5, func(request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		if request.Name == "refused" {
			return world.Denied(http.StatusForbidden, "it is frozen")
		}
		return world.Admitted()
	})

	output := w.CLI(1, "restore", file).Stdout
	assert.Regexp(t, "Not restored: default/gone: .*no longer exists", output)
	assert.Regexp(t, "Not restored: default/refused: .*it is frozen", output)
	assert.Contains(t, output, "Left as it is: default/repainted spec.colour")
	w.RequireSpec("v1", "plain", "colour: red")
	w.RequireSpec("v1", "repainted", "colour: blue")
	assert.Len(t, w.List("v1"), 3)
}

func TestForgedBackupChangesNothing(t *testing.T) {
	w := world.Shared(t)
	text, err := os.ReadFile(loseColour(w, map[string]string{"a": "colour: red"}))
	require.NoError(t, err)
	writes := len(w.Writes())
	for name, document := range map[string]string{
		"another kind":  "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: default}, data: {a: b}}",
		"another group": "{apiVersion: other.example.com/v1, kind: Widget, metadata: {name: a, namespace: default}, spec: {colour: red}}",
		"no namespace":  "{apiVersion: " + w.Name + ".example.com/v1, kind: Widget, metadata: {name: a}, spec: {colour: red}}",
	} {
		forged := strings.Replace(string(text), "# What was lost", "---\n"+document+"\n# What was lost", 1)
		assert.Contains(t, w.CLI(2, "restore", w.File("forged.yaml", forged)).Stderr, "the backup is damaged", name)
	}
	assert.Len(t, w.Writes(), writes)
}

func TestRestoreKeepsValuesOfTheNewType(t *testing.T) {
	w := world.Shared(t)
	w.CLI(0, "apply", "-f", w.Path(w.Widget(world.Colour)))
	w.StoreWidget("old", "colour: red")
	retyped := w.Widget("colour: {type: object, properties: {name: {type: string}, coats: {type: integer, default: 2}}}")
	w.CLI(0, "apply", "-f", w.Path(retyped), "--accept", "TypeChanged:spec.colour")
	w.StoreWidget("new", "colour: {name: blue}")

	w.CLI(0, "restore", w.BackupFile())
	labelAtEveryVersion(w, "new")
	w.RequireSpec("v1", "old", "colour: red")
	w.RequireSpec("v1", "new", "colour: {name: blue, coats: 2}")
	w.StoreWidget("newer", "colour: {name: green}")
}

func TestRestoreKeepsTheDefaultsInsideTheNewType(t *testing.T) {
	const item = "{type: object, properties: {shape: {type: string, default: round}}}"
	for name, test := range map[string]struct{ schema, written, shown string }{
		"a map":  {"{type: object, additionalProperties: " + item + "}", "{a: {}}", "{a: {shape: round}}"},
		"a list": {"{type: array, items: " + item + "}", "[{}]", "[{shape: round}]"},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.Shared(t)
			w.CLI(0, "apply", "-f", w.Path(w.At("v1", "o: {x-kubernetes-preserve-unknown-fields: true}")))
			w.StoreWidget("old", "o: text")
			w.StoreWidget("fits", "o: "+test.written)
			w.CLI(0, "apply", "-f", w.Path(w.At("v1", "o: "+test.schema)), "--accept", "TypeChanged:spec.o")
			w.RequireSpec("v1", "fits", "o: "+test.shown)

			w.CLI(0, "restore", w.BackupFile())
			w.RequireSpec("v1", "old", "o: text")
			w.RequireSpec("v1", "fits", "o: "+test.shown)
		})
	}
}

func TestRestoreNeverClaimsWhatItHasNotDone(t *testing.T) {
	w := world.Shared(t)
	file := loseColour(w, map[string]string{"a": "size: 1, colour: red", "b": "size: 1, colour: blue"})
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	assert.Contains(t, w.CLI(2, "restore", file, "--field", "spec.color").Stderr, "spec.color")

	withoutA := regexp.MustCompile(`(?s)---\n.*?colour: red\n  size: 1\n`).ReplaceAllString(string(text), "")
	assert.Contains(t, w.CLI(1, "restore", w.File("cut.yaml", withoutA)).Stdout, "Not restored: default/a")

	t.Log("the field is back in the CRD and in one object, and an earlier release's backup does not tell what was lost")
	w.PatchObject(w.Widgets, "v1", "a", `{"spec": {"colour": null}}`)
	earlier := w.File("earlier.yaml", lossComment.ReplaceAllString(string(text), ""))
	assert.Contains(t, w.CLI(1, "restore", earlier).Stdout, "--field")
	w.CLI(0, "restore", earlier, "--field", "spec.colour")
	w.RequireSpec("v1", "a", "size: 1, colour: red")
}
