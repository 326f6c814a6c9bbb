package harm_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

func TestBackupBehindAWebhookHasTheFewestViewsThatShowEveryLoss(t *testing.T) {
	views := harm.Views{
		"v1": fixture.Object(widgets, "v1", "w", "size: 1, colour: 1").Object,
		"v2": fixture.Object(widgets, "v2", "w", "amount: 1, colour: 1, shape: 1").Object,
	}
	for losses, saved := range map[string][]harm.Object{
		"v1:size":                      {views["v1"]},
		"v2:colour v1:colour":          {views["v2"]},
		"v2:colour v2:shape v1:colour": {views["v2"]},
		"v2:shape v1:size":             {views["v1"], views["v2"]},
		"v1:size v2:shape":             {views["v1"], views["v2"]},
	} {
		var harms []harm.Harm
		for loss := range strings.FieldsSeq(losses) {
			view, field, _ := strings.Cut(loss, ":")
			harms = append(harms, harm.Harm{Effect: harm.LosesValue, View: view, Path: fieldpath.Path("spec").Field(field), Value: int64(1)})
		}
		assert.Equal(t, saved, views.Restorable([]string{"v2", "v1"}, harms), losses)
	}
}
