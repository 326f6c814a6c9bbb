package world

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/require"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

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

// LoseColours writes each object. A colour that was only hidden would come back with the field.
func (w *World) LoseColours(count int) {
	w.T.Helper()
	w.AwaitSpec(w.Widgets, "v1", "o-0", fmt.Sprint("size: ", 1<<60))
	w.InParallel(count, func(i int) error {
		_, err := w.Objects(w.Widgets, "v1").Patch(
			w.Ctx,
			fmt.Sprint("o-", i),
			types.MergePatchType,
			[]byte(`{"metadata": {"labels": {"written": "since"}}}`),
			metav1.PatchOptions{},
		)
		return err
	})
}

// RestoreColours checks that a restore brings back each colour, and keeps what was edited since.
func (w *World) RestoreColours(before map[string][3]any, backup ...string) {
	w.T.Helper()
	require.Zero(w.T, strings.Count(fmt.Sprint(w.StoredValues()), "colour:"), "the values are really gone")
	w.PatchObject(w.Widgets, "v1", "o-0", `{"spec": {"size": 7}}`)
	w.PatchObject(w.Widgets, "v1", "o-1", `{"spec": {"size": null}}`)
	before["o-0"][1].(map[string]any)["size"] = int64(7)
	delete(before["o-1"][1].(map[string]any), "size")

	w.CLI(0, append([]string{"restore"}, backup...)...)
	after := w.StoredValues()
	require.Len(w.T, after, len(before))
	for name := range before {
		require.Equal(w.T, before[name], after[name], name)
	}
}

// BackupFile is the one file that the commands have written under a name of their own.
func (w *World) BackupFile() string {
	w.T.Helper()
	files, err := filepath.Glob(filepath.Join(w.WorkDir, "crd-manager-backup-*.yaml"))
	require.NoError(w.T, err)
	require.Len(w.T, files, 1)
	return files[0]
}

func (w *World) Backups() []backup.Saved {
	w.T.Helper()
	var list struct{ Backups []backup.Saved }
	require.NoError(w.T, json.Unmarshal([]byte(w.CLI(0, "backups", "-n", w.Name, "-o", "json").Stdout), &list))
	return list.Backups
}
