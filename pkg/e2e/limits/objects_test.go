package limits

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/backup"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

func TestLargeObjectsAreReadInSmallPages(t *testing.T) {
	const text, count = "text: {type: string}", 12
	w := world.Shared(t)
	w.CLI(0, "apply", "-f", w.Path(w.At("v1", world.Colour, text)))
	w.StoreWidget("a-small", "text: short")
	long := strings.Repeat("x", 400_000)
	for i := range count {
		w.StoreWidget(fmt.Sprintf("large-%02d", i), "text: "+long)
	}
	w.StoreWidget("z-last", "colour: red")

	assert.Contains(t, w.CLI(1, "plan", "-f", w.Path(w.At("v1", text))).Stdout, "default/z-last")
	w.CLI(0, "apply", "-f", w.Path(w.At("v2", world.Colour, text)))
	assert.Equal(t, []string{"v2"}, w.CRD(w.Widgets).Status.StoredVersions)
	stored := w.List("v2")
	require.Len(t, stored, count+2)
	for _, object := range stored[1 : count+1] {
		assert.Equal(t, map[string]any{"text": long}, object.Object["spec"], object.GetName())
	}

	later := w.RequestsOf(w.Name, func(r testcluster.Request) bool {
		return r.Resource == "widgets" && strings.Contains(r.URI, "continue=")
	})
	var limits []int
	for _, request := range later {
		uri, err := url.Parse(request.URI)
		require.NoError(t, err)
		limit, err := strconv.Atoi(uri.Query().Get("limit"))
		require.NoError(t, err)
		limits = append(limits, limit)
	}
	assert.Contains(t, limits, 3, "as many large objects as fit a page")
}

func TestBackupInSeveralSecrets(t *testing.T) {
	w := world.Shared(t)
	w.Install("helm", w.Widget(world.Size, world.Colour))
	large, random := backup.New(w.Widgets, "uid", "source"), rand.NewChaCha8([32]byte{})
	colours := map[string]any{}
	for i := range 12 {
		noise := make([]byte, 170<<10)
		_, _ = random.Read(noise)
		object := fixture.Object(w.Widgets, "v1", fmt.Sprint("o-", i), "colour: "+base64.StdEncoding.EncodeToString(noise))
		large.Add(nil, object.Object)
		colours[object.GetName()] = object.Object["spec"]
	}
	assert.Contains(t, w.CLI(0, "backups", "-n", w.Name).Stdout, "There is no backup")
	secrets := w.Kube.CoreV1().Secrets(w.Name)
	name, err := backup.NewSecrets(secrets).Save(w.Ctx, large)
	require.NoError(t, err)
	assert.Regexp(t, name+" +"+large.ID()+" +12 +3 ", w.CLI(0, "backups", "-n", w.Name).Stdout)
	require.Len(t, w.Backups(), 1)

	asJSON := w.CLI(0, "backups", "-n", w.Name, name, "-o", "json").Stdout
	var list unstructured.UnstructuredList
	require.NoError(t, list.UnmarshalJSON([]byte(asJSON)))
	assert.Len(t, list.Items, 12)
	w.RunKubectl(w.CLI(0, "backups", "-n", w.Name, name).Stdout, "apply", "-f", "-").Succeeds(t)
	restored := map[string]any{}
	for name, values := range w.StoredValues() {
		restored[name] = values[1]
	}
	assert.True(t, assert.ObjectsAreEqual(colours, restored)) // too long to print

	parts, err := secrets.List(w.Ctx, metav1.ListOptions{FieldSelector: "metadata.name!=" + name})
	require.NoError(t, err)
	require.NoError(t, secrets.Delete(w.Ctx, parts.Items[0].Name, metav1.DeleteOptions{}))
	damaged := w.CLI(2, "backups", "-n", w.Name, name)
	assert.Empty(t, damaged.Stdout)
	assert.Contains(t, damaged.Stderr, parts.Items[0].Name+" is missing")

	deleted := w.RunKubectl("", "delete", "secrets", "-n", w.Name, "-l", "crdmanager.cattle.io/backup="+large.ID()).Succeeds(t)
	assert.Equal(t, 2, strings.Count(deleted.Stdout, " deleted"))
	assert.Contains(t, w.CLI(2, "backups", "-n", w.Name, name).Stderr, "there is no backup")
}
