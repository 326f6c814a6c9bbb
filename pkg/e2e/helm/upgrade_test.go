package helm

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

func requireRevision(w *world.World, want int) {
	w.T.Helper()
	number, _ := w.Revision("op")
	require.Equal(w.T, want, number)
}

func TestUpgradeTakesTheCRDsFolderThroughItsStages(t *testing.T) {
	world.ForEachHelm(t, func(w *world.World, helm string) {
		first := w.OwnChart("op", "1.0.0", files{
			"crds/a.yaml": fixture.YAML(w.Widget(world.Size, world.Colour)), "templates/a.yaml": own(w, "v1", "size: 1, colour: red"),
		})
		w.HelmUpgrade(helm, "", "op", first, "-i", "--dry-run")
		w.RequireAbsent(w.Widgets)
		installed := w.HelmUpgrade(helm, "", "-i", "op", "--description", "a b; $(c)", first, "-o", "json").Succeeds(w.T)
		var printed struct{ Info struct{ Description string } }
		require.NoError(w.T, json.Unmarshal([]byte(installed.Stdout), &printed), installed.Stdout)
		assert.Equal(w.T, "a b; $(c)", printed.Info.Description)

		w.T.Log("the chart drops a field, with the value that it set there")
		next := files{"crds/a.yaml": fixture.YAML(w.Widget(world.Size, world.Shape)), "templates/a.yaml": own(w, "v1", "size: 1, shape: round")}
		second := w.OwnChart("op", "2.0.0", next)
		w.StoreWidget("other", "colour: blue")
		stopped := w.HelmUpgrade(helm, "", "op", second, "--wait")
		assert.Equal(w.T, 1, stopped.Code)
		assert.Contains(w.T, stopped.Stderr, "default/other")
		assert.Contains(w.T, stopped.Stderr, "--accept")
		requireRevision(w, 1)
		assert.False(w.T, w.Has(w.Widgets, "spec.shape"))
		w.PatchObject(w.Widgets, "v1", "other", `{"spec": {"colour": null}}`)

		tried := w.HelmUpgrade(helm, "", "op", second, "--dry-run").Succeeds(w.T)
		next["templates/b.yaml"] = world.FailingHook
		failed := w.HelmUpgrade(helm, "", "op", w.OwnChart("op", "2.0.0", next), "--wait")
		assert.Equal(w.T, 1, failed.Code)
		assert.Contains(w.T, failed.Stderr, "UPGRADE FAILED")
		for _, told := range []string{tried.Stderr, failed.Stderr} {
			assert.Contains(w.T, told, "Helm itself changes those objects in this upgrade")
			assert.NotContains(w.T, told, "--accept")
		}
		assert.True(w.T, w.Has(w.Widgets, "spec.colour"))

		assert.Contains(w.T, w.HelmUpgrade(helm, "", "op", second).Succeeds(w.T).Stderr, "apply --helm-release "+w.Name+"/op")
		assert.True(w.T, w.Has(w.Widgets, "spec.colour"), "the old operator may still run")
		w.HelmUpgrade(helm, "", "op", second, "--wait").Succeeds(w.T)
		assert.False(w.T, w.Has(w.Widgets, "spec.colour"))
		w.RequireSpec("v1", "own", "size: 1, shape: round")
	})
}

func TestUpgradeDoesNotAskForTheUpgradeThatItIsMaking(t *testing.T) {
	w := world.Shared(t)
	chart := func(release, version string) string {
		return w.OwnChart("op", release, files{
			"crds/a.yaml": fixture.YAML(w.At(version, world.Size)), "templates/a.yaml": own(w, version, "size: 1"),
		})
	}
	w.HelmUpgrade("helm4", "", "-i", "op", chart("1.0.0", "v1")).Succeeds(t)
	told := w.HelmUpgrade("helm4", "", "op", chart("2.0.0", "v2"), "--wait", "--accept", "VersionRemoved:v1").Succeeds(t).Stderr
	assert.NotContains(t, told, "Helm cannot upgrade")
	assert.Equal(t, []string{"v2"}, served(w))
	told = w.HelmUpgrade("helm4", "", "op", chart("3.0.0", "v3"), "--wait").Succeeds(t).Stderr
	assert.NotContains(t, told, "Helm cannot upgrade")
	assert.Equal(t, []string{"v3"}, served(w))
	w.RequireSpec("v3", "own", "size: 1")
}

func TestUpgradeStopsBeforeHelmNarrowsATemplatedCRD(t *testing.T) {
	world.ForEachHelm(t, func(w *world.World, helm string) {
		w.Helm(helm, "install", "op", inTemplates(w, "2.0.0", w.Widget(world.Size, world.Colour))).Succeeds(w.T)
		w.StoreWidget("a", "size: 1, colour: red")
		older := inTemplates(w, "1.0.0", w.Widget(world.Size))
		stopped := w.HelmUpgrade(helm, "", "op", older)
		assert.Equal(w.T, 1, stopped.Code)
		requireRevision(w, 1)
		accept := regexp.MustCompile(`--accept '(.*)'`).FindStringSubmatch(stopped.Stderr)
		require.NotNil(w.T, accept, stopped.Stderr)

		w.HelmUpgrade(helm, "", "op", older, "--accept", accept[1], "--dry-run").Succeeds(w.T)
		requireRevision(w, 1)
		w.HelmUpgrade(helm, "", "op", older, "--accept", accept[1]).Succeeds(w.T)
		assert.Empty(w.T, w.CRD(w.Widgets).Labels[v1alpha1.LabelPolicy], "it stays Helm's")
		w.AwaitSpec(w.Widgets, "v1", "a", "size: 1")
		w.PatchObject(w.Widgets, "v1", "a", `{"spec": {"size": 2}}`)
		w.CLI(0, "restore", w.BackupFile())
		w.RequireSpec("v1", "a", "size: 2, colour: red")

		w.PatchObject(w.Widgets, "v1", "a", `{"spec": {"colour": null}}`)
		again := w.HelmUpgrade(helm, "", "op", inTemplates(w, "3.0.0", w.Widget(world.Size, world.Shape))).Succeeds(w.T)
		assert.True(w.T, w.Has(w.Widgets, "spec.shape"), "the restore's write is no conflict for Helm")
		assert.NotContains(w.T, stopped.Stderr+again.Stderr, "switch it off")
	})
}

func TestUpgradeSeesTheValuesThatHelmSees(t *testing.T) {
	world.ForEachHelm(t, func(w *world.World, helm string) {
		crd := fixture.YAML(w.Widget(world.Size))
		w.Helm(helm, "install", "op", w.OwnChart("op", "1.0.0", files{"templates/a.yaml": crd})).Succeeds(w.T)
		w.StoreWidget("a", "size: 1")
		// Under --reuse-values the new chart's default is not there, so the CRD leaves the manifest.
		switched := w.OwnChart("op", "2.0.0",
			files{"values.yaml": "crds: true", "templates/a.yaml": "{{- if .Values.crds }}\n" + crd + "{{- end }}"})
		output := w.HelmUpgrade(helm, "piped: hunter2", "op", switched, "--reuse-values", "-f", "-").Succeeds(w.T)
		assert.Contains(w.T, output.Stderr, w.Widgets+" is protected")
		assert.NotContains(w.T, output.Stderr, "hunter2")
		assert.Contains(w.T, w.Helm(helm, "get", "values", "op").Stdout, "piped: hunter2")
		assert.Nil(w.T, w.CRD(w.Widgets).DeletionTimestamp)
		w.RequireSpec("v1", "a", "size: 1")

		assert.Contains(w.T, w.HelmUpgrade(helm, "", "op", switched, "--no-such-flag").Stderr, "unknown flag: --no-such-flag")
	})
}

func TestUpgradeHandsACRDToHelmOnlyWhenAsked(t *testing.T) {
	world.ForEachHelm(t, func(w *world.World, helm string) {
		w.HelmUpgrade(helm, "", "--install", "op", inFolder(w, "1.0.0", w.Widget(world.Size))).Succeeds(w.T)
		w.StoreWidget("a", "size: 1")
		next := inTemplates(w, "2.0.0", w.Widget(world.Size, world.Shape))
		effects, code := w.HelmEffects("--chart", next)
		assert.Equal(w.T, []string{w.Widgets + " RefusedByHelm"}, effects)
		assert.Equal(w.T, 1, code)
		refused := w.HelmUpgrade(helm, "", "op", next)
		assert.Equal(w.T, 1, refused.Code)
		assert.Contains(w.T, refused.Stderr, "--take-ownership")

		flags := map[string][]string{"helm3": {"--take-ownership"}, "helm4": {"--take-ownership", "--force-conflicts"}}[helm]
		w.HelmUpgrade(helm, "", append(flags, "op", next)...).Succeeds(w.T)
		assert.True(w.T, w.Has(w.Widgets, "spec.shape"))
		w.Helm(helm, "rollback", "op", "1").Succeeds(w.T)
		assert.Nil(w.T, w.CRD(w.Widgets).DeletionTimestamp)
		w.RequireSpec("v1", "a", "size: 1")
	})
}

func TestThePluginUpgradesFromARepository(t *testing.T) {
	world.ForEachHelm(t, func(w *world.World, helm string) {
		d, www := w.NewDepot(), filepath.Join(w.Bundles, "www")
		w.Helm(helm, "install", "op", withSubchart(w, "1.0.0", w.Widget(world.Size)), "--set", "sub.enabled=true").Succeeds(w.T)
		w.Helm(helm, "package", withSubchart(w, "2.0.0", w.Widget(world.Size, world.Shape)), "--destination", www).Succeeds(w.T)
		w.Helm(helm, "repo", "index", www).Succeeds(w.T)
		w.Helm(helm, "repo", "add", "depot", d.URL, "--ca-file", d.CAFile, "--username", world.DepotUser, "--password",
			world.DepotPassword).Succeeds(w.T)

		description, err := os.ReadFile(filepath.Join(testcluster.Root(), "scripts", "helm-plugin.yaml"))
		require.NoError(w.T, err)
		plugin := filepath.Dir(w.File(".helm/plugins/crds/plugin.yaml", string(description)))
		require.NoError(w.T, os.Symlink(w.Program, filepath.Join(plugin, "crd-manager-"+runtime.GOOS+"-"+runtime.GOARCH)))
		// Helm takes its own global flags away, and hands them on in variables.
		environment := append(w.HelmArgs(helm, "crds", "upgrade", "op", "depot/"+w.Name+"-op", "--kubeconfig", w.Kubeconfig),
			"--namespace", w.Name)
		environment = slices.DeleteFunc(environment, func(word string) bool { return strings.HasPrefix(word, "HELM_NAMESPACE=") })
		w.Exec(w.File("empty", ""), "", "env", environment...).Succeeds(w.T)
		requireRevision(w, 2)
		assert.True(w.T, w.Has(w.Widgets, "spec.shape"))
	})
}
