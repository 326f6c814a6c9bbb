package display_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/crd-manager/crd-manager/pkg/internal/display"
	"github.com/crd-manager/crd-manager/pkg/internal/migrate"
)

func TestMigration(t *testing.T) {
	report := &migrate.Report{Notes: []string{"Some were not searched."}, CRDs: []migrate.Outcome{
		{
			Name: "moved", State: migrate.Migrated, Objects: 5, Moved: 3, ManagedFields: 1, OwnerReferences: 2,
			Recovered: []string{"v0"}, Trimmed: []string{"v1", "v2"},
		},
		{Name: "quiet", State: migrate.Unchanged},
		{Name: "noted", State: migrate.Unchanged, Notes: []string{"Look."}},
		{Name: "theirs", State: migrate.Skipped, Message: "It is\nnot ours."},
		{Name: "held", State: migrate.Failed, Refused: []migrate.Refusal{
			{Object: "default/a", Reason: "it is\ninvalid", Advice: "Correct it."},
			{Object: "default/b", Reason: "it is invalid", Advice: "Correct it."},
			{Object: "default/c", Reason: "it failed"},
		}},
	}}
	const counts = "5 CRDs: 1 migrated, 2 unchanged, 1 skipped, 1 failed."
	assert.Equal(t, lines(
		"moved: Migrated",
		"  served meanwhile: v0",
		"  objects stored anew: 3 of 5",
		"  managedFields fixed: 1 object",
		"  out of storedVersions: v1, v2",
		"  owner references fixed: 2",
		"noted: Unchanged",
		"  Look.",
		"theirs: Skipped",
		"  It is not ours.",
		"held: Failed",
		"  ! default/a: it is invalid",
		"    Correct it.",
		"  ! default/b: it is invalid",
		"  ! default/c: it failed",
		"Note: Some were not searched.",
		counts,
	), render(display.Migration{Report: report}))

	report.DryRun = true
	text := render(display.Migration{Report: report})
	for _, line := range []string{"moved: would be migrated", "theirs: would be skipped", "held: would fail"} {
		assert.Contains(t, text, line+"\n")
	}
	assert.Equal(t, counts+" This was a dry run, and nothing was written.", lastLine(text))
}

func TestMigrationNamesTheFirstRefusedObjects(t *testing.T) {
	outcome := migrate.Outcome{Name: widgets, State: migrate.Failed}
	for _, name := range numbered("default/o-%d", 25) {
		outcome.Refused = append(outcome.Refused, migrate.Refusal{Object: name, Reason: "no"})
	}
	text := render(display.Migration{Report: &migrate.Report{CRDs: []migrate.Outcome{outcome}}})
	assert.Equal(t, 20, strings.Count(text, "default/o-"))
	assert.Contains(t, text, "  and 5 more; -o json names all\n")
}
