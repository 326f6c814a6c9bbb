package harm

import (
	"slices"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// Once storage has moved, any write destroys what a conversion webhook drops, so that has to be found before.

// conversion returns the version that objects are stored at, and the one that every write will pass
// through, if that is new and a webhook lies between the two.
func (c Change) conversion() (from, to string) {
	from, to = compat.StorageVersion(c.Live), compat.StorageVersion(c.Desired)
	served := compat.ServedVersions(c.Desired)
	if from == to && len(served) > 0 && !slices.Contains(served, from) && compat.FindVersion(c.Live, from).Served {
		to = served[0]
	}
	if from == to || !compat.HasWebhook(c.Live) {
		return "", ""
	}
	return from, to
}

// ConversionHarms returns the values that the change would leave to a webhook that drops them.
func (j *Judge) ConversionHarms(views Views, prober Prober) ([]Harm, error) {
	from, to := j.change.conversion()
	if views[from] == nil || views[to] == nil {
		return nil, nil
	}
	return j.lostInConversion(views, conversion{from, to}, straysOf(views[from], views[to], j.shapes[from]), prober)
}

func (j *Judge) lostInConversion(views Views, way conversion, strays strays, prober Prober) (harms []Harm, err error) {
	lost, err := j.dropped(views, way, strays, prober)
	for _, s := range lost {
		harm := Harm{Effect: LosesValue, Path: s.path, Value: s.value, View: way.from, InMigration: true}
		removal := compat.Finding{Kind: compat.FieldRemoved, Subject: s.path.String()}
		harm.Finding, harm.Accepted = j.change.nameOf(removal, writePath{moves: j.change.moves()})
		harms = append(harms, harm)
	}
	return harms, err
}
