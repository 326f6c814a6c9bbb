package helm

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

func TestPlanNamesWhatHelmWouldDelete(t *testing.T) {
	w := world.Shared(t)
	switched := "{{- if .Values.crds }}\n" + fixture.YAML(w.Widget(world.Size)) + "{{- end }}"
	first := w.OwnChart("op", "1.0.0", files{"templates/a.yaml": switched, "templates/b.yaml": fixture.YAML(gadgets(w, world.Size))})
	w.Helm("helm4", "install", "op", first, "--set", "crds=hunter2").Succeeds(t)
	deleted := []string{w.Widgets + " DeletedByHelm"}
	moved := w.OwnChart("op", "2.0.0",
		files{"crds/a.yaml": fixture.YAML(w.Widget(world.Size)), "templates/b.yaml": fixture.YAML(gadgets(w, world.Size))})

	for name, test := range map[string]struct{ args, want []string }{
		"the release's own values keep it on": {[]string{"--chart", first}, nil},
		"other values switch it off":          {[]string{"--chart", first, "--set", "other=1"}, deleted},
		"it is dropped":                       {[]string{"--chart", inTemplates(w, "2.0.0", gadgets(w, world.Size))}, deleted},
		"it is moved":                         {[]string{"--chart", moved, "--release", "op", "-n", w.Name}, deleted},
		"the last is dropped": {[]string{"--chart", w.OwnChart("op", "2.0.0", nil)},
			[]string{w.CRDName("gadgets") + " DeletedByHelm", deleted[0]}},
	} {
		effects, code := w.HelmEffects(append(test.args, "--adopt", "Always", "--strict")...)
		assert.Equal(t, test.want, effects, name)
		assert.Equal(t, min(len(test.want), 1), code, name)
	}
	assert.Contains(t, w.CLI(1, "diff", first, moved, "--set", "crds=true", "--fail-on", "loss").Stdout, "DeletedByHelm")

	leaky := w.OwnChart("op", "2.0.0", files{
		"templates/a.yaml": `{{ with .Values.crds }}{{ fail . }}{{ end }}`, "templates/b.yaml": fixture.YAML(gadgets(w, world.Size)),
	})
	output := w.CLI(1, "plan", "--chart", leaky, "--adopt", "Always", "--strict")
	assert.Contains(t, output.Stdout, "not checked")
	assert.NotContains(t, output.Stdout+output.Stderr, "hunter2")

	hideRecords(w)
	effects, _ := w.HelmEffects("--chart", moved, "--adopt", "Always")
	assert.Equal(t, deleted, effects, "the marks tell too")
}

func TestApplyLeavesANewTemplatedCRDToHelm(t *testing.T) {
	world.ForEachHelm(t, func(w *world.World, helm string) {
		w.Helm(helm, "install", "op", inTemplates(w, "1.0.0", w.Widget(world.Size))).Succeeds(w.T)
		next := inTemplates(w, "2.0.0", w.Widget(world.Size), gadgets(w, world.Size))
		w.CLI(0, "apply", "--chart", next, "--adopt", "IfUnclaimed")
		w.RequireAbsent(w.CRDName("gadgets"))

		w.Manager()
		w.SetPolicy(w.Name, fmt.Sprintf(`sources: [{chart: {ref: %s}}], rules: [{name: "*", adopt: IfUnclaimed}]`, filepath.Base(next)))
		w.Await(w.CRDName("gadgets"), v1alpha1.StateMissing, v1alpha1.ReasonLeftToHelm)
		w.Helm(helm, "upgrade", "op", next).Succeeds(w.T)
		w.Await(w.CRDName("gadgets"), v1alpha1.StateForeign)
	})
}

func TestAdoptionSaysWhatHelmWillDoNext(t *testing.T) {
	w := world.Shared(t)
	chart := inTemplates(w, "1.0.0", w.Widget(world.Size))
	w.Helm("helm4", "install", "op", chart).Succeeds(t)
	output := strings.Join(strings.Fields(w.CLI(0, "apply", "--chart", chart, "--adopt", "Always").Stdout), " ")
	assert.Regexp(t, "takes it from Helm release "+w.Name+"/op.*Helm 3 overwrites it", output)
}

func TestAClaimOfAReleaseThatIsGone(t *testing.T) {
	w := world.Shared(t)
	kept := w.Widget(world.Size)
	kept.Annotations = files{"helm.sh/resource-policy": "keep"}
	w.Helm("helm4", "install", "op", inTemplates(w, "1.0.0", kept)).Succeeds(t)
	next := w.Path(w.Widget(world.Size, world.Shape))
	assert.Equal(t, "Foreign", w.Printed(world.AnyCode, "apply", "-f", next, "--adopt", "IfUnclaimed")[0].State)

	w.Helm("helm4", "uninstall", "op").Succeeds(t)
	troubles, _ := audited(w)
	assert.Equal(t, []string{"widgets StaleClaim warning"}, troubles)
	assert.Contains(t, w.Printed(world.AnyCode, "plan", "-f", next)[0].Message, "which is gone")
	w.CLI(0, "apply", "-f", next, "--adopt", "IfUnclaimed")
	assert.True(t, w.Has(w.Widgets, "spec.shape"))
	troubles, _ = audited(w)
	assert.Empty(t, troubles)
}

func TestAnOwnerThatIsGoneBesideALiveOne(t *testing.T) {
	w := world.Shared(t)
	namespace, err := w.Kube.CoreV1().Namespaces().Get(w.Ctx, w.Name, metav1.GetOptions{})
	require.NoError(t, err)
	crd := w.Widget(world.Size)
	crd.OwnerReferences = []metav1.OwnerReference{
		{
			APIVersion: "v1", Kind: "Namespace", Name: "vanished", UID: "1",
		},
		{APIVersion: "v1", Kind: "Namespace", Name: w.Name, UID: namespace.UID},
	}
	w.Install("someone", crd)
	w.StoreWidget("a", "size: 1")
	troubles, report := audited(w)
	require.Equal(t, []string{"widgets Unprotected warning", "widgets StaleClaim warning"}, troubles)
	assert.Contains(t, report.Results[0].Message, "Deleting Namespace "+w.Name)
	assert.Contains(t, report.Results[1].Message, "Namespace vanished, which is gone")
	w.Follow(report.Results[1].Command)
	assert.Equal(t, crd.OwnerReferences[1:], w.CRD(w.Widgets).OwnerReferences)
}

func TestAVersionThatAReleaseNamesIsKept(t *testing.T) {
	world.ForEachHelm(t, func(w *world.World, helm string) {
		w.CLI(0, "apply", "-f", w.Path(w.At("v1", world.Size)))
		w.Helm(helm, "install", "shop", w.OwnChart("shop", "1.0.0", files{"templates/a.yaml": own(w, "v1", "size: 1")})).Succeeds(w.T)
		next, kubeconfig := w.Path(w.At("v2", world.Size)), w.UserKubeconfig

		kept := w.Printed(0, "apply", "-f", next)[0]
		assert.Contains(w.T, kept.Kept, v1alpha1.Kept{ID: "VersionRemoved:v1", Reason: v1alpha1.KeptHelmRelease})
		assert.Contains(w.T, kept.Message, w.Name+"/shop")
		assert.NotContains(w.T, w.CLI(0, "plan", "-f", next).Stdout, "migrate --helm-releases", "nothing is stranded, or offered that would")
		hideRecords(w)
		w.CLI(0, "apply", "-f", next)
		assert.Contains(w.T, served(w), "v1", "the marks tell too")

		w.UserKubeconfig = kubeconfig
		w.Helm(helm, "upgrade", "shop", w.OwnChart("shop", "2.0.0", files{"templates/a.yaml": own(w, "v2", "size: 1")})).Succeeds(w.T)
		w.CLI(0, "apply", "-f", next)
		assert.Equal(w.T, []string{"v2"}, served(w))
		w.Helm(helm, "upgrade", "shop", w.OwnChart("shop", "2.0.1", files{"templates/a.yaml": own(w, "v2", "size: 2")})).Succeeds(w.T)
		w.RequireSpec("v2", "own", "size: 2")
	})
}

func TestMarksKeepAVersionWhoseSuccessorHasANewField(t *testing.T) {
	world.ForEachHelm(t, func(w *world.World, helm string) {
		w.CLI(0, "apply", "-f", w.Path(w.At("v1", world.Size)))
		w.Helm(helm, "install", "shop", w.OwnChart("shop", "1.0.0", files{"templates/a.yaml": own(w, "v1", "size: 1")})).Succeeds(w.T)
		next, kubeconfig := w.Path(w.At("v2", world.Size+", "+world.Colour)), w.UserKubeconfig
		hideRecords(w)
		w.CLI(0, "apply", "-f", next)
		require.Contains(w.T, served(w), "v1")

		w.UserKubeconfig = kubeconfig
		chart := w.OwnChart("shop", "2.0.0", files{"templates/a.yaml": own(w, "v2", "size: 1, colour: red")})
		w.Helm(helm, "upgrade", "shop", chart).Succeeds(w.T)
		hideRecords(w)
		w.CLI(0, "apply", "-f", next)
		assert.Equal(w.T, []string{"v2"}, served(w))
		w.RequireSpec("v2", "own", "size: 1, colour: red")
	})
}

// The accept that a lost value needs also ends a release's hold on the version.
func TestAReleaseThatAnAcceptWouldStrandIsNamed(t *testing.T) {
	w := world.Shared(t)
	w.CLI(0, "apply", "-f", w.Path(w.At("v1", world.Size+", "+world.Colour)))
	w.StoreWidget("a", "colour: red")
	w.Helm("helm4", "install", "shop", w.OwnChart("shop", "1.0.0", files{"templates/a.yaml": own(w, "v1", "size: 1")})).Succeeds(t)
	next := w.Path(w.At("v2", world.Size))
	repair := ", Helm cannot upgrade " + w.Name + `/shop until you run "crd-manager migrate --helm-releases ` + w.Widgets
	assert.Contains(t, w.CLI(1, "plan", "-f", next).Stdout, "If you accept VersionRemoved:v1"+repair)
	applied := w.CLI(0, "apply", "-f", next, "--accept", "VersionRemoved:v1").Stdout
	assert.Contains(t, applied, "Without v1"+repair)
	assert.Contains(t, applied, "1 with a Helm release to repair.")
	w.CLI(0, "migrate", "--helm-releases", w.Widgets)
	w.Helm("helm4", "upgrade", "shop", w.OwnChart("shop", "2.0.0", files{"templates/a.yaml": own(w, "v2", "size: 2")})).Succeeds(t)
	w.RequireSpec("v2", "own", "size: 2")
}

func TestAStrandedReleaseIsFoundAndRepaired(t *testing.T) {
	world.ForEachHelm(t, func(w *world.World, helm string) {
		w.CLI(0, "apply", "-f", w.Path(w.At("v1", world.Size)))
		note := fmt.Sprintf(
			`{apiVersion: v1, kind: ConfigMap, metadata: {name: note}, data: {text: "apiVersion: %s.example.com/v1 Widget"}}`, w.Name,
		)
		first := w.OwnChart("shop", "1.0.0", files{"templates/a.yaml": own(w, "v1", "size: 1"), "templates/b.yaml": note})
		w.Helm(helm, "install", "shop", first, "--set", "password=hunter2").Succeeds(w.T)
		before := w.Helm(helm, "get", "all", "shop").Succeeds(w.T).Stdout
		w.CLI(0, "apply", "-f", w.Path(w.At("v2", world.Size)), "--accept", "VersionRemoved:v1")
		next := w.OwnChart("shop", "2.0.0", files{"templates/a.yaml": own(w, "v2", "size: 2")})
		assert.Contains(w.T, w.HelmUpgrade(helm, "", "shop", next).Stderr, `"crd-manager audit" gives the command`)
		troubles, report := audited(w)
		require.Equal(w.T, []string{"widgets StrandedRelease error"}, troubles)

		label := func(status string) {
			w.RunKubectl("", "label", "--overwrite", "-n", w.Name, "secret", "sh.helm.release.v1.shop.v1", "status="+status).Succeeds(w.T)
		}
		label("pending-upgrade")
		assert.Contains(w.T, w.CLI(1, "migrate", "--helm-releases", w.Widgets).Stdout, "it is pending-upgrade")
		label("deployed")
		w.CLI(0, "migrate", "--helm-releases", w.Widgets, "--dry-run")
		assert.Equal(w.T, before, w.Helm(helm, "get", "all", "shop").Stdout)

		assert.NotContains(w.T, run(w, report.Results[0].Command).Stdout, "hunter2")
		moved := strings.Replace(before, "\napiVersion: "+w.Name+".example.com/v1\n", "\napiVersion: "+w.Name+".example.com/v2\n", 1)
		assert.Equal(w.T, moved, w.Helm(helm, "get", "all", "shop").Stdout)
		saved, _ := filepath.Glob(filepath.Join(w.WorkDir, "crd-manager-"+w.Name+"-*.yaml"))
		require.Len(w.T, saved, 1)
		w.RunKubectl("", "replace", "-f", saved[0]).Succeeds(w.T)
		assert.Equal(w.T, before, w.Helm(helm, "get", "all", "shop").Stdout)

		run(w, report.Results[0].Command)
		w.Helm(helm, "upgrade", "shop", next).Succeeds(w.T)
		w.RequireSpec("v2", "own", "size: 2")
	})
}

func TestPlanChecksACRDThatOnlyTheReleasesValuesSwitchOn(t *testing.T) {
	w := world.Shared(t)
	chart := func(version string, widgets *fixture.CRD) string {
		return w.OwnChart("op", version, files{
			"templates/a.yaml": "{{- if .Values.widgets }}\n" + fixture.YAML(widgets) + "{{- end }}",
			"templates/b.yaml": fixture.YAML(gadgets(w, world.Size)),
		})
	}
	w.Helm("helm4", "install", "op", chart("1.0.0", w.Widget(world.Size, world.Colour)), "--set", "widgets=true").Succeeds(t)
	w.StoreWidget("a", "colour: red")
	next := chart("2.0.0", w.Widget(world.Size))
	assert.Contains(t, w.CLI(1, "plan", "--chart", next, "--release", "op", "-n", w.Name, "--adopt", "Always", "--strict").Stdout, "default/a")
	assert.Contains(t, w.CLI(1, "plan", "--chart", next, "--adopt", "Always", "--strict").Stdout, "default/a",
		"the release is found by its chart")
}
