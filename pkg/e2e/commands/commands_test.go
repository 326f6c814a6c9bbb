package commands

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

func TestPlanAndApply(t *testing.T) {
	w := world.Shared(t)
	first := w.Path(w.At("v1", world.Size, world.Colour))
	assert.Contains(t, w.CLI(0, "plan", "-f", first).Stdout, "1 to create")
	w.RequireAbsent(w.Widgets)
	w.Exec(w.UserKubeconfig, fixture.YAML(w.At("v1", world.Size, world.Colour))+"---\n{apiVersion: v1, kind: Namespace}",
		world.Binary, "apply", "-f", "-").Succeeds(t)
	w.CLI(0, "wait", w.Widgets+"/v1", "--timeout=0s")
	assert.Equal(t, "manual", w.CRD(w.Widgets).Labels[v1alpha1.LabelPolicy])
	w.ApplyMany(8)

	gadgets := fixture.Simple(w.CRDName("gadgets"), world.Size)
	second := w.Path(gadgets, w.At("v1", world.Size, world.Shape))
	text := w.CLI(1, "plan", "-f", second).Stdout
	assert.Less(t, strings.Index(text, w.Widgets), strings.Index(text, gadgets.Name), "harm comes first:\n%s", text)
	assert.Equal(t, 8, strings.Count(w.CLI(1, "plan", w.Widgets, "-f", second).Stdout, "default/o-"))
	w.CLI(2, "plan", "typo.example.com", "-f", second)
	assert.Regexp(t, "--accept '"+w.Widgets+"=FieldRemoved:spec.colour@[0-9a-f]{6}'", text)
	assert.NotContains(t, text, "\x1b", "no colour in a pipe")

	var plan struct {
		DryRun, OK bool
		CRDs       []struct{ Steps []string }
	}
	require.NoError(t,
		json.Unmarshal([]byte(w.CLI(0, "plan", "-f", w.Path(w.At("v2", world.Size, world.Colour)), "-o", "json").Stdout), &plan))
	assert.True(t, plan.DryRun && plan.OK)
	assert.Equal(t, []string{"Expand", "MoveStorage", "Migrate", "Contract", "Mend", "DropVersions"}, plan.CRDs[0].Steps)
	invalid := fixture.Simple(gadgets.Name, "size: {type: whole}")
	assert.Contains(t, w.CLI(1, "plan", "-f", w.Path(invalid)).Stdout, `Unsupported value: "whole"`)
	assert.Len(t, w.Writes(), 1, "plan writes nothing")

	w.CLI(2, "apply", "-f", second, "--accept", "spec.colour")
	w.CLI(2, "apply", "-f", second, "--accept", "typo.example.com=FieldRemoved:spec.colour")
	w.CLI(2, "apply")
	w.CLI(0, "apply", "-f", second, "--accept", w.Widgets+"=FieldRemoved:spec.colour")
	assert.False(t, w.Has(w.Widgets, "spec.colour"))
	assert.Contains(t, w.CLI(0, "apply", "-f", second).Stdout, "2 CRDs: 2 unchanged")
}

func TestPlanOfALivePolicyGivesLinesToPaste(t *testing.T) {
	w := world.Shared(t)
	const odd = `"a.b: c": {type: string}`
	w.Manager()
	w.Release("", w.Widget(world.Size, odd))
	w.Await(w.Widgets, v1alpha1.StateCurrent)
	w.StoreWidget("a", `"a.b: c": x`)
	next := w.Folder(w.Widget(world.Size))
	w.SetPolicy(w.Name, "sources: [{directory: "+next+"}]")
	w.Await(w.Widgets, v1alpha1.StateBlocked)

	t.Log("apply keeps off a policy's CRDs")
	assert.Contains(t, w.CLI(0, "apply", "-f", w.Path(w.Widget(world.Size, world.Shape)), "--adopt", "Always").Stdout,
		"belongs to policy "+w.Name)
	w.CLI(2, "apply", "--policy-file", w.File("same.yaml", world.PolicyYAML(w.Name, "sources: [{embedded: prometheus-federator}]")))

	_, lines, _ := strings.Cut(w.CLI(1, "plan", "--policy", w.Name, "--bundle-dir", w.Bundles).Stdout, "rules:\n\n")
	lines, _, _ = strings.Cut(lines, "\n\n")
	w.RunKubectl("", "patch", "crdpolicy", w.Name, "--type=merge", "-p", "spec:\n  rules:\n"+lines).Succeeds(t)
	w.Await(w.Widgets, v1alpha1.StateCurrent)
}
