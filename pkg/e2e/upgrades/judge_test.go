package upgrades

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

func TestDefaultThatGrowsOrIsFreeFormIsPinned(t *testing.T) {
	w := world.Shared(t)
	const fields = world.Size + `, tags: {type: array, items: {type: string}, default: %s},
		policy: {type: object, properties: {keep: {type: integer}, prune: {type: boolean}}, default: %s},
		config: {type: object, x-kubernetes-preserve-unknown-fields: true, default: %s}`
	w.Install("someone", w.Widget(world.Size))
	w.StoreWidget("a", "size: 1")
	before := w.Widget(fmt.Sprintf(fields, "[]", "{keep: 3}", "{level: info}"))
	w.Overwrite("someone", before)
	w.AdoptAsIs(before)

	after := w.Widget(fmt.Sprintf(fields, "[x]", "{keep: 3, prune: true}", "{level: debug}"))
	w.CLI(0, "apply", "-f", w.Path(after))
	requireSourceIsLive(w, after)
	w.RequireSpec("v1", "a", "size: 1, tags: [], policy: {keep: 3}, config: {level: info}")
}

// Which of these are refused depends on the version of Kubernetes, so the server is asked.
func TestObjectIsInvalidOnlyIfTheServerSaysSo(t *testing.T) {
	w := world.Shared(t)
	rows := map[string]struct{ kind, limits, value string }{
		"bound-past-format": {"integer", "format: int32, maximum: 4294967295", "1"},
		"value-past-format": {"integer", "format: int32", "4294967295"},
		"bound-past-type":   {"integer", "minimum: -9223372036854775808", "1"},
		"fraction-as-bound": {"integer", "minimum: 0.5", "0"},
		"past-float":        {"number", "format: float", "1.0e+39"},
		"recent-format":     {"string", "format: k8s-short-name", "NOT_SO"},
		"past-bound":        {"integer", "format: int32, maximum: 5", "6"},
		"old-format":        {"string", "format: date", "soon"},
	}
	var loose, strict []string
	for name, row := range rows {
		loose = append(loose, fmt.Sprintf("%s: {type: %s}", name, row.kind))
		strict = append(strict, fmt.Sprintf("%s: {type: %s, %s}", name, row.kind, row.limits))
	}
	w.Inherit(w.Widget(loose...))
	for name, row := range rows {
		w.StoreWidget(name, name+": "+row.value)
	}
	var harmed []string
	for _, finding := range w.Printed(1, "plan", "-f", w.Path(w.Widget(strict...)))[0].Findings {
		harmed = append(harmed, finding.Objects...)
	}

	w.Overwrite("someone", w.Widget(strict...))
	awaitLiveSchema(w)
	var refused []string
	for name, row := range rows {
		twin := fixture.Object(w.Widgets, "v1", "twin", name+": "+row.value)
		if _, err := w.Objects(w.Widgets, "v1").Create(w.Ctx, twin, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}); err != nil {
			require.True(t, apierrors.IsInvalid(err), err)
			refused = append(refused, "default/"+name)
		}
	}
	require.Subset(t, refused, []string{"default/past-bound", "default/old-format"})
	assert.ElementsMatch(t, refused, slices.Compact(slices.Sorted(slices.Values(harmed))), "plan")
	report, _ := w.Audit(w.Widgets)
	require.Len(t, report.Results, 1)
	assert.ElementsMatch(t, refused, report.Results[0].Objects, "audit")
}

// convertedBy has a webhook convert a CRD's objects. Beside spec.size and spec.amount, it does what it is given.
func convertedBy(w *world.World, crd *fixture.CRD, also func(object map[string]any, toV2 bool) error) *fixture.CRD {
	webhook := w.NewConverter()
	webhook.Also = also
	webhook.Alive.Store(true)
	crd.Spec.Conversion = webhook.Converted(w, world.CertificateOf(webhook.Server)).Spec.Conversion
	return crd
}

func TestWebhookThatLosesNothingIsMigrated(t *testing.T) {
	t.Parallel()
	const (
		tier  = "tier: {type: string, default: low}"
		hosts = "hosts: {type: array, items: {type: string}}"
		host  = "host: {type: string}, " + hosts
	)
	move := func(respell func(string) string) func(map[string]any) {
		return func(spec map[string]any) {
			if name, isSet := spec["host"].(string); isSet {
				spec["hosts"] = []any{respell(name)}
				delete(spec, "host")
			}
		}
	}
	copyHost := func(spec map[string]any) {
		if name, isSet := spec["host"]; isSet {
			spec["hosts"] = []any{name}
		}
	}
	for name, test := range map[string]struct {
		inV1, inV2, stored, want string
		toV2                     func(spec map[string]any)
	}{
		"drops a default":     {tier, "", "", "", func(spec map[string]any) { delete(spec, "tier") }},
		"passes a default on": {tier, "", "", "", func(map[string]any) {}},
		"moves a value":       {host, hosts, "host: one", "hosts: [one]", move(strings.ToLower)},
		"moves and respells":  {host, hosts, "host: one", "hosts: [ONE]", move(strings.ToUpper)},
		"copies a value":      {host, hosts, "host: one", "hosts: [one]", copyHost},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.Shared(t)
			old, next := fixture.Version("v1", world.Size+", "+test.inV1), fixture.Version("v2", world.Amount+", "+test.inV2)
			w.Inherit(fixture.New(w.Widgets, old))
			w.StoreWidget("a", "size: 7, "+test.stored)
			both := convertedBy(w, fixture.New(w.Widgets, old, next), func(object map[string]any, toV2 bool) error {
				if spec, hasSpec := object["spec"].(map[string]any); hasSpec && toV2 {
					test.toV2(spec)
				}
				return nil
			})
			w.CLI(0, "apply", "-f", w.Path(both))
			requireSourceIsLive(w, both)
			assert.Equal(t, []string{"v2"}, w.CRD(w.Widgets).Status.StoredVersions)
			w.RequireSpec("v2", "a", "amount: 7, "+test.want)
		})
	}
}

func reportingVersion(name, spec, status string) compat.Version {
	return withStatusSubresource(fixture.VersionOf(name, fixture.Schema(fmt.Sprintf(
		"{type: object, properties: {spec: {type: object, %s}, status: {type: object, properties: {%s}}}}", spec, status))))
}

func TestValueThatAWebhookDropsHoldsTheMoveOfStorage(t *testing.T) {
	t.Parallel()
	const (
		status = "phase: {type: string}, nodes: {type: array, items: {type: string}}"
		oldest = `required: [zone], properties: {size: {type: integer},
			zone: {type: string, x-kubernetes-validations: [{rule: self == oldSelf}]}}`
	)
	for path, drop := range map[string]func(object map[string]any){
		"status.phase": func(object map[string]any) { unstructured.RemoveNestedField(object, "status", "phase") },
		"spec.zone":    func(object map[string]any) { unstructured.RemoveNestedField(object, "spec", "zone") },
		"status.nodes[]": func(object map[string]any) {
			if nodes, _, _ := unstructured.NestedSlice(object, "status", "nodes"); len(nodes) > 1 {
				object["status"].(map[string]any)["nodes"] = nodes[:1]
			}
		},
	} {
		t.Run(path, func(t *testing.T) {
			w := world.Shared(t)
			old := reportingVersion("v1", oldest, status)
			w.Inherit(fixture.New(w.Widgets, old))
			w.StoreWidget("a", "size: 7, zone: north")
			before := setStatus(w, `{"phase": "Done", "nodes": ["one", "two"]}`)
			next := reportingVersion("v2", "properties: {"+world.Amount+", zone: {type: string}}", status)
			source := w.Path(convertedBy(w, fixture.New(w.Widgets, old, next), func(object map[string]any, toV2 bool) error {
				if toV2 {
					drop(object)
				}
				return nil
			}))

			assert.Contains(t, w.CLI(1, "apply", "-f", source, "--all").Stdout, path+": lost in 1 object")
			assert.Equal(t, "v1", compat.StorageVersion(awaitLiveSchema(w)))
			w.PatchObject(w.Widgets, "v1", "a", `{"metadata": {"labels": {"written": "since"}}}`)
			w.RequireSpec("v1", "a", "size: 7, zone: north")
			assert.Equal(t, before.Object["status"], w.List("v1")[0].Object["status"])

			backup := filepath.Join(t.TempDir(), "backup.yaml")
			w.CLI(0, "apply", "-f", source, "--accept", "StorageChanged:v2", "--backup", backup)
			assert.Equal(t, "v2", compat.StorageVersion(awaitLiveSchema(w)))
			saved, err := os.ReadFile(backup)
			require.NoError(t, err)
			for _, value := range []string{"zone: north", "phase: Done", "- two"} {
				assert.Contains(t, string(saved), value)
			}
		})
	}
}

func setStatus(w *world.World, status string) *unstructured.Unstructured {
	w.T.Helper()
	patch := []byte(`{"status": ` + status + "}")
	object, err := w.Objects(w.Widgets, "v1").Patch(w.Ctx, "a", types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	require.NoError(w.T, err)
	return object
}

func TestStatusThatAWebhookRespellsIsNoLoss(t *testing.T) {
	w := world.Shared(t)
	old := reportingVersion("v1", "properties: {"+world.Size+"}", "phase: {type: string, enum: [Done, Busy]}")
	next := reportingVersion("v2", "properties: {"+world.Amount+"}", "state: {type: string}")
	w.Inherit(fixture.New(w.Widgets, old))
	w.StoreWidget("a", "size: 7")
	setStatus(w, `{"phase": "Done"}`)
	w.CLI(0, "apply", "-f", w.Path(convertedBy(w, fixture.New(w.Widgets, old, next), func(object map[string]any, toV2 bool) error {
		from, to, names := "state", "phase", map[any]any{"ready": "Done", "working": "Busy"}
		if toV2 {
			from, to, names = to, from, map[any]any{"Done": "ready", "Busy": "working"}
		}
		status, _ := object["status"].(map[string]any)
		if names[status[from]] == nil {
			return errors.New("the phase is not known")
		}
		object["status"] = map[string]any{to: names[status[from]]}
		return nil
	})))
	assert.Equal(t, []string{"v2"}, w.CRD(w.Widgets).Status.StoredVersions)
	assert.Equal(t, map[string]any{"state": "ready"}, w.List("v2")[0].Object["status"])
}

func TestWhatSeveralAppliersShareDoesNotBecomeAtomic(t *testing.T) {
	t.Parallel()
	const (
		list  = "type: array, items: {type: object, required: [name], properties: {name: {type: string}}}"
		pairs = "type: object, additionalProperties: {type: string}"
	)
	for finding, test := range map[string]struct{ before, after, first, second, both string }{
		"ListTypeChanged:spec.f": {
			list + ", x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name]", list + ", x-kubernetes-list-type: atomic",
			"[{name: a}]", "[{name: b}]", "[{name: a}, {name: b}]",
		},
		"MapTypeChanged:spec.f": {pairs, pairs + ", x-kubernetes-map-type: atomic", "{a: x}", "{b: x}", "{a: x, b: x}"},
	} {
		t.Run(finding, func(t *testing.T) {
			w := world.Shared(t)
			w.Inherit(w.Widget("f: {" + test.before + "}"))
			require.NoError(t, applyUnforced(w, "v1", "first", "f: "+test.first))
			require.NoError(t, applyUnforced(w, "v1", "second", "f: "+test.second))
			next := w.Widget("f: {" + test.after + "}")
			assert.Equal(t, []string{finding}, w.Printed(1, "apply", "-f", w.Path(next))[0].AcceptLines())
			awaitLiveSchema(w)
			require.NoError(t, w.ServerSideApply(w.Ctx, "first", "v1", "a", "f: "+test.first))
			w.RequireSpec("v1", "a", "f: "+test.both)

			t.Log("one applier takes all of it over")
			require.NoError(t, applyUnforced(w, "v1", "first", "f: "+test.both))
			require.NoError(t, applyUnforced(w, "v1", "second", ""))
			w.CLI(0, "apply", "-f", w.Path(next))
			requireSourceIsLive(w, next)
			w.RequireSpec("v1", "a", "f: "+test.both)
		})
	}
}

func TestScaleThatWouldRefuseEveryWriteIsHeld(t *testing.T) {
	w := world.Shared(t)
	scaledBy := func(field string) *fixture.CRD {
		crd := w.Widget(world.Size, world.Amount)
		crd.Spec.Versions[0].Subresources = &apiextv1.CustomResourceSubresources{
			Scale: &apiextv1.CustomResourceSubresourceScale{SpecReplicasPath: ".spec." + field, StatusReplicasPath: ".status.size"},
		}
		return crd
	}
	w.Inherit(w.Widget(world.Size, world.Amount))
	w.StoreWidget("a", "size: -1, amount: -1")
	for _, field := range []string{"size", "amount"} { // it is new, and then its path changes
		source := scaledBy(field)
		assert.Equal(t, []string{"SubresourceChanged:scale"}, w.Printed(1, "apply", "-f", w.Path(source))[0].AcceptLines())
		awaitLiveSchema(w)
		w.PatchObject(w.Widgets, "v1", "a", `{"metadata": {"labels": {"before": "`+field+`"}}}`)
		w.PatchObject(w.Widgets, "v1", "a", `{"spec": {"`+field+`": 0}}`)
		w.CLI(0, "apply", "-f", w.Path(source))
		requireSourceIsLive(w, source)
	}

	t.Log("audit names an object over which someone else has put one")
	w.PatchObject(w.Widgets, "v1", "a", `{"spec": {"size": -1}}`)
	w.Overwrite("someone", scaledBy("size"))
	report, _ := w.Audit(w.Widgets)
	assert.Equal(t, []string{"widgets InvalidObjects error"}, world.Troubles(report))
}

func TestAuditNamesWhatAnApplyAtTheOldVersionBreaks(t *testing.T) {
	w := world.Shared(t)
	w.Inherit(w.Widget(world.Size))
	require.NoError(t, applyUnforced(w, "v1", "gitops", "size: 1"))
	next := fixture.Version("v2", world.Size+", tier: {type: string, default: low}")
	w.CLI(0, "apply", "-f", w.Path(fixture.New(w.Widgets, fixture.Version("v1", world.Size), next)))
	awaitLiveSchema(w)
	report, _ := w.Audit(w.Widgets)
	require.Empty(t, report.Results)

	require.NoError(t, applyUnforced(w, "v1", "gitops", "size: 2"))
	require.ErrorContains(t, applyUnforced(w, "v2", "gitops", "size: 3"), "field not declared in schema")
	report, _ = w.Audit(w.Widgets)
	require.Equal(t, []string{"widgets StaleManagedFields error"}, world.Troubles(report))
	assert.Equal(t, "Server-side apply at v2 fails on 1 object (default/a), since managedFields name v1, which cannot hold spec.tier. "+
		"Move gitops to v2 first, or the next write brings such an entry back.", report.Results[0].Message)

	w.CLI(0, strings.Fields(report.Results[0].Command)[1:]...)
	require.NoError(t, applyUnforced(w, "v2", "gitops", "size: 3"))
	w.RequireSpec("v2", "a", "size: 3, tier: low")
	report, _ = w.Audit(w.Widgets)
	assert.Empty(t, report.Results)
}

func TestApplyAtTheOldVersionDuringTheWaitBreaksNothing(t *testing.T) {
	w := world.Shared(t)
	w.Inherit(w.Widget(world.Size, world.Colour))
	require.NoError(t, applyUnforced(w, "v1", "gitops", "size: 1"))
	source := fixture.New(w.Widgets, fixture.Version("v1", world.Size), fixture.Version("v2", world.Size+", "+world.Shape))
	w.CLI(0, "apply", "-f", w.Path(source), "--remove-after=1h")
	require.Equal(t, "v2", compat.StorageVersion(awaitLiveSchema(w)))
	require.NoError(t, applyUnforced(w, "v1", "gitops", "size: 2"))
	require.NoError(t, applyUnforced(w, "v2", "other", "shape: round"))

	w.CLI(0, "apply", "-f", w.Path(source))
	requireSourceIsLive(w, source)
	require.NoError(t, applyUnforced(w, "v2", "gitops", "size: 3"))
	w.RequireSpec("v2", "a", "size: 3, shape: round")
}
