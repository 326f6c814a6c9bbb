package released_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/crd-manager/crd-manager/pkg/internal/backup"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

// storedSecrets stands in for the API server, since client-go's fake ignores field selectors.
type storedSecrets struct {
	coreclient.SecretInterface
	items []corev1.Secret
}

func (s storedSecrets) Get(_ context.Context, name string, _ metav1.GetOptions) (*corev1.Secret, error) {
	for _, secret := range s.items {
		if secret.Name == name {
			return secret.DeepCopy(), nil
		}
	}
	return nil, apierrors.NewNotFound(corev1.Resource("secrets"), name)
}

func (s storedSecrets) List(_ context.Context, options metav1.ListOptions) (*corev1.SecretList, error) {
	byLabel, err := labels.Parse(options.LabelSelector)
	if err != nil {
		return nil, err
	}
	byField, err := fields.ParseSelector(options.FieldSelector)
	if err != nil {
		return nil, err
	}
	return &corev1.SecretList{Items: slices.DeleteFunc(slices.Clone(s.items), func(secret corev1.Secret) bool {
		return !byLabel.Matches(labels.Set(secret.Labels)) || !byField.Matches(fields.Set{"type": string(secret.Type)})
	})}, nil
}

// harmed are the objects of a kind that had a spec.colour when it was removed.
func harmed(crd string) []map[string]any {
	labelled := fixture.Object(crd, "v1", "first", "size: 3, colour: red")
	labelled.SetLabels(map[string]string{"app": "shop"})
	return []map[string]any{labelled.Object, fixture.Object(crd, "v1", "second", `colour: "two\nlines"`).Object}
}

func objectsIn(t *testing.T, text []byte) []map[string]any {
	t.Helper()
	list, err := backup.AsList(text)
	require.NoError(t, err)
	var objects []map[string]any
	for _, item := range list.Items {
		objects = append(objects, fixture.Content(string(item.Raw)))
	}
	return objects
}

// large are objects whose values do not compress, so that their backup took more than one Secret.
func large(crd string) []map[string]any {
	var objects []map[string]any
	for _, name := range []string{"first", "second"} {
		var noise []byte
		for i := range 14500 {
			sum := sha256.Sum256(fmt.Appendf(nil, "%s %d", name, i))
			noise = append(noise, sum[:]...)
		}
		object := fixture.Object(crd, "v1", name, "").Object
		object["spec"] = map[string]any{"colour": base64.StdEncoding.EncodeToString(noise)}
		objects = append(objects, object)
	}
	return objects
}

func TestStoredBackupSecretsOpenWhole(t *testing.T) {
	for _, test := range []struct {
		file, crd string
		secrets   int
		objects   func(crd string) []map[string]any
	}{
		{"secrets.yaml", "saveds.example.com", 1, harmed},
		{"secrets-in-parts.yaml", "saveds.example.org", 2, large},
	} {
		t.Run(test.file, func(t *testing.T) {
			secrets := storedSecrets{items: decode[corev1.SecretList](t, second.path("backups/"+test.file)).Items}
			saved, err := backup.List(t.Context(), secrets)
			require.NoError(t, err)
			require.Len(t, saved, 1)
			assert.Equal(t, "backup-"+test.crd+"-"+saved[0].ID, saved[0].Name)
			assert.Equal(t, test.crd, saved[0].CRD)
			assert.Equal(t, 2, saved[0].Objects)
			assert.Equal(t, test.secrets, saved[0].Secrets)

			text, err := backup.Read(t.Context(), secrets, saved[0].Name)
			require.NoError(t, err)
			// assert.Equal would print a megabyte.
			assert.True(t, reflect.DeepEqual(test.objects(test.crd), objectsIn(t, text)), "the objects differ")
		})
	}
}

func TestStoredBackupFilesOpenWhole(t *testing.T) {
	printed := read(t, second.path("backups/printed.yaml"))
	assert.Equal(t, harmed("saveds.example.com"), objectsIn(t, printed), "the output of the backups command")

	gadget := fixture.Object("gadgets.example.com", "v1", "only", `colour: "no"`).Object
	gadget["status"] = map[string]any{"phase": "Ready"}
	want := append(harmed("widgets.example.com"), gadget)
	stored := read(t, second.path("backups/file.yaml"))
	assert.ElementsMatch(t, want, objectsIn(t, stored))

	t.Run("and after today's release has added to one", func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "backup.yaml")
		require.NoError(t, os.WriteFile(path, stored, 0o600))
		added := fixture.Object("gadgets.example.com", "v1", "later", "size: 1").Object
		today := backup.New("gadgets.example.com", "uid", "source")
		today.Add(nil, added)
		_, err := backup.NewFile(path).Save(t.Context(), today)
		require.NoError(t, err)
		assert.ElementsMatch(t, append(want, added), objectsIn(t, read(t, path)))
	})
}

func TestStoredBackupFileIsReadForARestore(t *testing.T) {
	opened, err := backup.ReadFile("file.yaml", bytes.NewReader(read(t, second.path("backups/file.yaml"))))
	require.NoError(t, err)
	require.Len(t, opened, 2)
	assert.Equal(t, [2]string{"widgets.example.com", "gadgets.example.com"}, [2]string{opened[0].CRD, opened[1].CRD})
	var objects []map[string]any
	require.NoError(t, opened[0].Objects(func(object *unstructured.Unstructured) error {
		objects = append(objects, object.Object)
		return nil
	}))
	assert.Equal(t, harmed("widgets.example.com"), objects)
}
