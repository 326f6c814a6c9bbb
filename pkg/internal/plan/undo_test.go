package plan_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
)

func TestUndoKeepsWhatOthersChanged(t *testing.T) {
	const name, kept, removed = "widgets.example.com", "kept: {type: string},", "removed: {type: integer, maximum: 9007199254740993},"
	for title, change := range map[string]func(*plan.CRD){
		"nothing":      func(*plan.CRD) {},
		"a new label":  func(crd *plan.CRD) { crd.Labels["team"] = "blue" },
		"a label less": func(crd *plan.CRD) { delete(crd.Labels, "tier") },
		"a short name": func(crd *plan.CRD) { crd.Spec.Names.ShortNames = []string{"wd"} },
		"a warning":    func(crd *plan.CRD) { crd.Spec.Versions[0].Deprecated = true },
		"a version": func(crd *plan.CRD) {
			added := fixture.Version("v3", kept)
			added.Storage = false
			crd.Spec.Versions = append(crd.Spec.Versions, added)
		},
	} {
		t.Run(title, func(t *testing.T) {
			before := fixture.New(name, fixture.Version("v1", kept+removed), fixture.Version("v2", kept+removed))
			before.Labels = map[string]string{"release": "1", "tier": "a"}
			sent := before.DeepCopy()
			sent.Labels["release"], sent.Spec.Versions = "2", sent.Spec.Versions[:1]
			sent.Spec.Versions[0].Schema = fixture.Version("v1", kept).Schema
			live, want := sent.DeepCopy(), before.DeepCopy()
			change(live)
			change(want)

			decision, err := plan.DecideUndo(before, sent, live)
			require.NoError(t, err)
			assert.Equal(t, want.Spec, decision.Write.Spec)
			assert.Equal(t, want.Labels, decision.Write.Labels)

			again, err := plan.DecideUndo(before, sent, decision.Write)
			require.NoError(t, err)
			assert.Equal(t, plan.NoOp, again.Action)
		})
	}
}
