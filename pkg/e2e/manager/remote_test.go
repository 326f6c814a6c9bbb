package manager

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

func followChart(d *world.Depot, version, more string) {
	d.SetPolicy(
		d.Name,
		fmt.Sprintf(
			`sources: [{chart: {ref: "oci://%s/charts/operator", version: %s, secret: pull, values: {installCRDs: true}}}], %s`,
			d.Host, version, more,
		),
	)
}

func TestPolicyFollowsAChartInARegistry(t *testing.T) {
	w := world.Shared(t)
	d := w.NewDepot()
	d.Secret("pull")
	d.Publish("1.0.0", w.Widget(world.Size, world.Shape))
	d.Publish("1.1.0", w.Widget(world.Size, world.Shape, world.Colour))
	d.Publish("1.5.0", w.Widget(world.Size))
	d.Publish("2.0.0+build.1", w.Widget(world.Size, world.Colour))
	w.Manager("--allow-source", "oci://"+d.Host+"/charts/")

	followChart(d, "1.0.0", "")
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	assert.Contains(t, w.CLI(0, "plan", "--policy", w.Name).Stdout, "manager's own result", "a person without a login")
	followChart(d, "1.1.0", "")
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	w.StoreWidget("a", "size: 1, colour: red")
	followChart(d, "2.0.0+build.1", "")
	assert.Equal(t, v1alpha1.DirectionNewer, w.Await(w.Widgets, v1alpha1.StateCurrent).Direction)
	assert.False(t, w.Has(w.Widgets, "spec.shape"))
	status := w.AwaitPolicy(w.Name, func(c *assert.CollectT, status v1alpha1.CRDPolicyStatus) { assert.Len(c, status.Sources, 1) })
	pulled := w.Helm("helm4", "pull", "oci://"+d.Host+"/charts/operator", "--version=2.0.0+build.1", "--ca-file", d.CAFile,
		"--destination", t.TempDir()).Succeeds(t)
	assert.Contains(t, pulled.Stdout+pulled.Stderr, "Digest: "+status.Sources[0].Digest)

	t.Log("an edit of the rules fetches nothing")
	requests := d.Requests.Load()
	followChart(d, "2.0.0+build.1", "rules: [{name: '*', protect: Prune}]")
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	assert.Equal(t, requests, d.Requests.Load())

	t.Log("a rollback to a version that was never applied is known by the chart's version alone")
	followChart(d, "1.5.0", "")
	assert.Contains(t, w.Await(w.Widgets, v1alpha1.StateAhead, v1alpha1.ReasonOlderSource).DirectionSign, "operator-1.5.0")
	w.AwaitSpec(w.Widgets, "v1", "a", "size: 1, colour: red")
}

func TestBrokenRemoteSourceChangesNothingAndRepairsGoOn(t *testing.T) {
	w := world.Shared(t)
	d := w.NewDepot()
	d.Secret("pull")
	d.Publish("1.0.0", w.Widget(world.Size, world.Colour))
	manager := w.Manager("--allow-source", "oci://"+d.Host+"/charts/")
	followChart(d, "1.0.0", "")
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	w.StoreWidget("a", "size: 1, colour: red")
	writes := w.Writes(w.Widgets)

	chart := `sources: [{chart: {ref: "oci://` + d.Host + `/charts/operator", secret: pull, %s}}]`
	for spec, cause := range map[string]string{
		fmt.Sprintf(chart, "version: 1.0.0, digest: 'sha256:"+strings.Repeat("0", 64)+"'"): "its digest is sha256:",
		fmt.Sprintf(chart, "version: 9.0.0"):                                               "not found",
		fmt.Sprintf(chart, "version: '^1'"):                                                "needs an exact version",
		fmt.Sprintf(chart, "version: 1.0.0"):                                               "installCRDs=true",
		"sources: [{remote: {url: '" + d.URL + "/crds.yaml'}}]":                            "--allow-source " + d.URL,
	} {
		w.SetPolicy(w.Name, spec+", rules: [{name: "+w.Widgets+", assumeNewer: true, accept: ['FieldRemoved:spec']}]")
		w.AwaitSourceFailure(cause)
	}
	assert.Equal(t, writes, w.Writes(w.Widgets))
	w.Overwrite("old-operator", w.Widget(world.Size))
	w.AwaitSpec(w.Widgets, "v1", "a", "size: 1, colour: red")

	t.Log("a server that hangs delays no repair and no other policy")
	asked := d.Requests.Load()
	d.Fail(func(_ http.ResponseWriter, request *http.Request) { <-request.Context().Done() })
	followChart(d, "1.1.0", "")
	w.Eventually(func(c *assert.CollectT) { assert.Greater(c, d.Requests.Load(), asked) })
	gadgets := fixture.Simple(w.CRDName("gadgets"), world.Size)
	w.SetPolicy(w.Name+"-other", "sources: [{directory: "+w.Folder(gadgets)+"}]")
	w.AwaitEntry(w.Name+"-other", gadgets.Name, v1alpha1.StateCurrent)
	w.Overwrite("old-operator", w.Widget(world.Size))
	w.AwaitField(w.Widgets, "spec.colour")
	w.AwaitSourceFailure("timeout")

	t.Log("it is tried again")
	d.Fault.Store(nil)
	d.Publish("1.1.0", w.Widget(world.Size, world.Colour, world.Shape))
	w.AwaitField(w.Widgets, "spec.shape")
	assert.NotContains(t, manager.Output(), world.DepotPassword)
}

func TestCommandsUseThePersonsLogins(t *testing.T) {
	w := world.Shared(t)
	d := w.NewDepot()
	d.Publish("1.0.0", w.Widget(world.Size, world.Colour))
	d.Publish("2.0.0", w.Widget(world.Size))
	w.Helm("helm4", "repo", "add", "depot", d.URL, "--username", world.DepotUser, "--password", world.DepotPassword,
		"--ca-file", d.CAFile).Succeeds(t)
	const on = "--set=installCRDs=true"
	oci, ca := "oci://"+d.Host+"/charts/operator", "--ca-file="+d.CAFile

	assert.Contains(t, d.CLI(2, "plan", "--chart", oci, "--version=1.0.0", on).Stderr, "certificate")
	assert.Contains(t, d.CLI(2, "plan", "--chart", oci, "--version=1.0.0", ca).Stderr, "installCRDs=true")
	assert.Contains(t, d.CLI(2, "plan", "--chart", "depot/operator", "--version=3.0.0").Stderr, "it has 2.0.0, 1.0.0")
	assert.Contains(t, d.CLI(0, "audit", w.Widgets, "--chart", "depot/operator", "--version=1.0.0", on).Stdout,
		"apply --chart='depot/operator' --version='1.0.0' --set=")
	d.CLI(0, "apply", "--chart", oci, "--version=1.0.0", on, ca)
	d.CLI(0, "wait", "--chart", "operator", "--repo", d.URL, "--version=1.0.0", on, "--timeout=0s")
	w.StoreWidget("a", "colour: red")
	assert.Contains(t, d.CLI(1, "plan", "-f", d.URL+"/operator-2.0.0.tgz", on).Stdout, "default/a")
	assert.Contains(t, d.CLI(1, "diff", oci+":1.0.0", w.Bundles+"/www/operator-2.0.0.tgz", on, ca).Stdout, "FieldRemoved:spec.colour")
	d.CLI(0, "diff", "depot/operator", "depot/operator", "--version=2.0.0", "--version=1.0.0", on)
	d.CLI(2, "plan", "-f", "https://"+world.DepotUser+":"+world.DepotPassword+"@"+d.Host+"/absent.yaml", ca)
}

func TestChartsAgreeWithHelm(t *testing.T) {
	w := world.Shared(t)
	crd := func(plural string) string { return fixture.YAML(fixture.Simple(w.CRDName(plural), world.Size)) }
	templated := func(plural, description string) string {
		return strings.Replace(crd(plural), "type: integer", "type: integer\n                description: "+description, 1)
	}
	folder := w.Chart("chart", map[string]string{
		"Chart.yaml": `{apiVersion: v2, name: operator, version: 1.0.0, kubeVersion: ">=1.29.0-0", dependencies: [
			{name: sub, version: 1.0.0, alias: used}, {name: unused, version: 1.0.0, condition: unused.enabled}]}`,
		"values.yaml":              "{note: default, unused: {enabled: false}, used: {count: 1}}",
		".helmignore":              "ignored.yaml",
		"crds/tops.yaml":           "\ufeff" + strings.ReplaceAll(crd("tops"), "\n", "\r\n"),
		"crds/deep/er/nesteds.yml": crd("nesteds"),
		"crds/ignored.yaml":        crd("ignoreds"),
		"crds/README.md":           "kind: CustomResourceDefinition",
		"files/filed.yaml":         crd("fileds"),
		"templates/NOTES.txt":      crd("notes"),
		"templates/_partial.yaml":  crd("partials"),
		"templates/files.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: {x: 'kind: " +
			"CustomResourceDefinition'}\n---\n{{ .Files.Get \"files/filed.yaml\" }}",
		"templates/seen.yaml": templated("seens",
			`"{{ .Release.Name }} {{ .Release.Namespace }} {{ .Capabilities.KubeVersion.Minor }} {{ .Values.note }}"`),
		"templates/hook.yaml":         strings.Replace(crd("hooks"), "metadata:\n", "metadata:\n  annotations: {helm.sh/hook: pre-install}\n", 1),
		"charts/sub/Chart.yaml":       "{apiVersion: v2, name: sub, version: 1.0.0}",
		"charts/sub/crds/subs.yaml":   crd("subs"),
		"charts/sub/templates/t.yaml": templated("counts", `"{{ .Values.count }}"`),
		"charts/unused/Chart.yaml":    "{apiVersion: v2, name: unused, version: 1.0.0}",
		"charts/unused/crds/u.yaml":   crd("unuseds"),
	})
	flags := []string{"--namespace=ns", "--values", w.File("values.yaml", "note: given"), "--set=used.count=2000000"}
	gitVersion, err := w.Contact(w.Ctx)
	require.NoError(t, err)
	w.CLI(0, append([]string{"apply", "--chart", folder, "--release=rel"}, flags...)...)
	for _, helm := range world.Helms {
		w.Helm(helm, "package", folder, "--destination", w.Bundles).Succeeds(t)
		rendered := w.Helm(
			helm,
			append([]string{"template", "rel", folder, "--include-crds", "--kube-version", gitVersion}, flags...)...).Succeeds(t)
		byHelm := w.File(helm+".yaml", rendered.Stdout)
		for _, chart := range []string{folder, filepath.Join(w.Bundles, "operator-1.0.0.tgz")} {
			compared := w.CLI(0, append([]string{"diff", byHelm, chart, "--release=rel", "--kube-version", gitVersion}, flags...)...)
			assert.Contains(t, compared.Stdout, "7 CRDs compared, 7 unchanged", helm)
		}
		for _, wanted := range w.ReadCRDs(byHelm) {
			assert.Equal(t, fixture.Stored(wanted).Versions, w.CRD(wanted.Name).Spec.Versions, "rendering sees the cluster's version")
		}
	}
}

func TestFoldersAndChartsUnderTheBundleFolder(t *testing.T) {
	w := world.Shared(t)
	gadgets, gizmos := w.CRDName("gadgets"), w.CRDName("gizmos")
	w.File("crds/widgets.yaml", fixture.YAML(w.Widget(world.Size)))
	w.File("crds/generated/gadgets.yaml", fixture.YAML(fixture.Simple(gadgets, world.Size)))
	w.Chart("chart", map[string]string{"crds/g.yaml": fixture.YAML(fixture.Simple(gizmos, world.Size))})
	w.Manager()
	w.SetPolicy(w.Name, "sources: [{directory: crds}]")
	assert.Contains(t, w.AwaitNotes(v1alpha1.NoteSourceWarning, "")[0].Message, "recursive: true")
	w.SetPolicy(w.Name, "sources: [{directory: crds, recursive: true}, {chart: {ref: chart}}]")
	w.Await(gadgets, v1alpha1.StateCurrent)
	w.Await(gizmos, v1alpha1.StateCurrent)
	w.File("crds/generated/gadgets.yaml", fixture.YAML(fixture.Simple(gadgets, world.Size+","+world.Colour)))
	w.AwaitField(gadgets, "spec.colour")
	w.File("chart/crds/g.yaml", fixture.YAML(fixture.Simple(gizmos, world.Size+","+world.Colour)))
	w.AwaitField(gizmos, "spec.colour")
	w.SetPolicy(w.Name, "sources: [{chart: {ref: ../chart}}]")
	w.AwaitSourceFailure("chart ../chart")
}

func TestPlanWithAReadOnlyAccount(t *testing.T) {
	w := world.Shared(t)
	w.Inherit(w.Widget(world.Size, world.Colour))
	w.StoreWidget("a", "colour: red")
	_, w.UserKubeconfig = w.NewUser(w.Name + "-reader")
	w.Grant(w.Name+"-reader", `[{apiGroups: ["*"], resources: ["*"], verbs: [get, list, watch]}]`)
	harmless := w.Printed(0, "plan", "-f", w.Path(w.Widget(world.Colour, world.Shape)))[0]
	assert.Equal(t, "Current", harmless.State)
	assert.Contains(t, fmt.Sprint(harmless.Notes), "not allowed a dry run")
	assert.Equal(t, "Blocked", w.Printed(1, "plan", "-f", w.Path(w.Widget(world.Size)))[0].State)
	w.CLI(0, "plan", "-f", w.Path(fixture.Simple(w.CRDName("gadgets"), world.Size)))
	assert.Empty(t, w.RequestsOf(w.Name+"-reader", testcluster.Request.IsWrite))
}

func TestADigestBesideATagIsChecked(t *testing.T) {
	w := world.Shared(t)
	d := w.NewDepot()
	d.Publish("1.0.0", w.Widget(world.Size))
	reference := "oci://" + d.Host + "/charts/operator:1.0.0@sha256:" + strings.Repeat("0", 64)
	assert.Contains(t, d.CLI(2, "apply", "--chart", reference, "--set=installCRDs=true", "--ca-file", d.CAFile).Stderr, "its digest is")
	w.RequireAbsent(w.Widgets)
}

func TestRepairsGoOnAfterARestartWhileASourceIsDown(t *testing.T) {
	w := world.Shared(t)
	d := w.NewDepot()
	d.Secret("pull")
	d.Publish("1.0.0", w.Widget(world.Size, world.Colour))
	allow := "--allow-source=oci://" + d.Host + "/charts/"
	manager := w.Manager(allow)
	followChart(d, "1.0.0", "")
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	w.StoreWidget("a", "size: 1, colour: red")
	manager.Stop()
	d.Fail(http.NotFound)

	w.Manager(allow)
	w.AwaitSourceFailure("not found")
	w.AwaitRest(w.Widgets)
	w.Overwrite("old-operator", w.Widget(world.Size))
	w.AwaitSpec(w.Widgets, "v1", "a", "size: 1, colour: red")
}

func TestEveryChartOnTheCommandLineIsRead(t *testing.T) {
	w := world.Shared(t)
	gadgets := fixture.Simple(w.CRDName("gadgets"), world.Size)
	w.CLI(0, "apply", "--chart", w.OwnChart("first", "1.0.0", map[string]string{"crds/a.yaml": fixture.YAML(w.Widget(world.Size))}),
		"--chart", w.OwnChart("second", "1.0.0", map[string]string{"crds/a.yaml": fixture.YAML(gadgets)}))
	assert.True(t, w.Has(w.Widgets, "spec.size") && w.Has(gadgets.Name, "spec.size"))
}
