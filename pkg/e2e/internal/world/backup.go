package world

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/internal/backup"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

const (
	ColourRemoved       = "FieldRemoved:spec.colour"
	StatusColourRemoved = "FieldRemoved:status.colour"
)

// Mirrored is this world's CRD with the same properties in its spec and in a status subresource.
func (w *World) Mirrored(properties ...string) *fixture.CRD {
	crd := w.Widget(properties...)
	version := &crd.Spec.Versions[0]
	version.Schema.OpenAPIV3Schema.Properties["status"] = version.Schema.OpenAPIV3Schema.Properties["spec"]
	version.Subresources = &apiextv1.CustomResourceSubresources{Status: &apiextv1.CustomResourceSubresourceStatus{}}
	return crd
}

// StoreColoured creates objects that each have a colour of their own, some in their status too,
// and one more that has none.
func (w *World) StoreColoured(count int) {
	w.T.Helper()
	w.StoreWidget("colourless", "size: 1")
	client := w.Objects(w.Widgets, "v1")
	w.InParallel(count, func(i int) error {
		object := fixture.Object(w.Widgets, "v1", fmt.Sprint("o-", i), fmt.Sprintf(`size: %d, colour: "no: größe\n---\n# %d\n"`, 1<<60+i, i))
		object, err := client.Create(w.Ctx, object, metav1.CreateOptions{})
		if err == nil && i%50 == 0 {
			object.Object["status"] = map[string]any{"size": int64(i), "colour": fmt.Sprint(i)}
			_, err = client.UpdateStatus(w.Ctx, object, metav1.UpdateOptions{})
		}
		return err
	})
}

// StoredValues returns each object's UID, spec and status, by name.
func (w *World) StoredValues() map[string][3]any {
	w.T.Helper()
	list, err := w.Objects(w.Widgets, "v1").List(w.Ctx, metav1.ListOptions{})
	require.NoError(w.T, err)
	values := map[string][3]any{}
	for _, object := range list.Items {
		values[object.GetName()] = [3]any{object.GetUID(), object.Object["spec"], object.Object["status"]}
	}
	return values
}

// LoseColours writes each object. Until then its colour is only hidden, and would come back with the field.
func (w *World) LoseColours(count int) {
	w.T.Helper()
	w.AwaitSpec(w.Widgets, "v1", "o-0", fmt.Sprint("size: ", 1<<60))
	w.InParallel(count, func(i int) error {
		_, err := w.Objects(w.Widgets, "v1").Patch(w.Ctx, fmt.Sprint("o-", i), types.MergePatchType, []byte(`{"metadata": {"labels": {"written": "since"}}}`), metav1.PatchOptions{})
		return err
	})
}

var restoreCommand = regexp.MustCompile(`(?m)^   (mkdir|awk|for file) .*$`)

// Restore takes the steps of docs/backups.md that follow the return of the older source.
func (w *World) Restore(file string) (printed string) {
	w.T.Helper()
	page, err := os.ReadFile(filepath.Join(testcluster.Root(), "docs/backups.md"))
	require.NoError(w.T, err)
	steps := strings.Join(restoreCommand.FindAllString(string(page), -1), "\n")
	path := "PATH=" + filepath.Dir(w.Kubectl()) + ":" + os.Getenv("PATH")
	return w.Exec(w.Kubeconfig, "", "env", path, "HOME="+w.T.TempDir(), "sh", "-ec", "cd \"$0\"\n"+steps, filepath.Dir(file)).Succeeds(w.T).Stdout
}

// RestoreColours checks that a restore brings back each colour, and keeps what was applied since.
func (w *World) RestoreColours(file string, before map[string][3]any) {
	w.T.Helper()
	w.CLI(0, "wait", "--field", w.Widgets+":spec.colour", "--timeout", Patience.String())
	require.Zero(w.T, strings.Count(fmt.Sprint(w.StoredValues()), "colour:"), "the values are really gone")
	ways := map[string]string{"o-0": "--server-side=false", "o-1": "--server-side"}
	for name, way := range ways {
		later := fmt.Sprintf("{apiVersion: %s.example.com/v1, kind: Widget, metadata: {name: %s, labels: {applied: later}}}", w.Name, name)
		w.RunKubectl("---\n"+later, "apply", way, "-f", "-").Succeeds(w.T)
	}

	patched := w.Restore(file)
	for name, values := range before {
		patches := 1
		if name == "colourless" {
			patches = 0
		} else if values[2] != nil {
			patches = 2
		}
		assert.Equal(w.T, patches, strings.Count(patched, "/"+name+" "), "%s: each harmed object once, and its status once", name)
	}

	for name := range ways {
		object, err := w.Objects(w.Widgets, "v1").Get(w.Ctx, name, metav1.GetOptions{})
		require.NoError(w.T, err)
		assert.Equal(w.T, "later", object.GetLabels()["applied"], "what was applied to %s after the backup", name)
	}
	after := w.StoredValues()
	require.Len(w.T, after, len(before))
	for name := range before {
		require.Equal(w.T, before[name], after[name], name)
	}
}

func (w *World) Backups() []backup.Saved {
	w.T.Helper()
	var list struct{ Backups []backup.Saved }
	require.NoError(w.T, json.Unmarshal([]byte(w.CLI(0, "backups", "-n", w.Name, "-o", "json").Stdout), &list))
	return list.Backups
}

// Each object takes a run of kubectl to restore.
func RestoredObjects(t *testing.T) int { return Setting(t, "RESTORED_OBJECTS", 60) }
