package harm_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

func TestReportCountsEachObjectOnce(t *testing.T) {
	finding := compat.Finding{Kind: compat.VersionRemoved, Subject: "v1"}
	lost := func(path fieldpath.Path, value string) harm.Harm {
		return harm.Harm{Finding: finding, Effect: harm.LosesValue, Path: path, Value: value}
	}
	report := harm.Report{}
	report.Add("a", nil, []harm.Harm{{Finding: finding, Effect: harm.BecomesInvalid, Path: "spec.y"}}, harm.Brief)
	report.Add("b", nil, []harm.Harm{lost("spec.y", "1"), lost("spec.x", "2"), lost("spec.x", "")}, harm.Brief)
	report.Add("c", nil, []harm.Harm{lost("spec.x", "")}, harm.Brief)
	report.Add("unharmed", nil, nil, harm.Brief)
	assert.Equal(
		t,
		harm.Report{finding.ID(): {Finding: finding, Effect: harm.LosesValue, Count: 3, Objects: []string{"a", "b", "c"}, Places: []*harm.Place{
			{Path: "spec.x", Effect: harm.LosesValue, Count: 2, Empty: 1, Objects: []string{"b", "c"}},
			{Path: "spec.y", Effect: harm.LosesValue, Count: 1, Objects: []string{"b"}},
			{Path: "spec.y", Effect: harm.BecomesInvalid, Count: 1, Objects: []string{"a"}},
		}}},
		report,
	)
}
