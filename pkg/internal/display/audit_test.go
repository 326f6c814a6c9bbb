package display_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/crd-manager/crd-manager/pkg/internal/audit"
	"github.com/crd-manager/crd-manager/pkg/internal/display"
)

func TestAuditOfManyCRDsFitsAScreen(t *testing.T) {
	report := &audit.Report{CRDs: 300}
	add := func(count int, check audit.Check, severity audit.Severity) {
		for i := range count {
			report.Results = append(report.Results, audit.Result{
				CRD: fmt.Sprint("crd-", i), Check: check, Severity: severity, Message: "why", Command: "how",
			})
		}
	}
	add(40, audit.UnreadableObjects, audit.Error)
	add(1, audit.Terminating, audit.Error)
	add(250, audit.OldStoredVersions, audit.Warning)
	add(1, audit.Retired, audit.Warning)

	text := render(display.Audit{Report: report})
	assert.LessOrEqual(t, strings.Count(text, "\n"), 40)
	assert.Contains(t, text, "41 errors, 251 warnings.\n\nerror UnreadableObjects: crd-0\n")
	for _, part := range []string{
		"error Terminating", "warning Retired",
		"Not shown: 31 UnreadableObjects errors, 249 OldStoredVersions warnings.",
	} {
		assert.Contains(t, text, part)
	}
	assert.Equal(t, len(report.Results), strings.Count(render(display.Audit{Report: report, All: true}), "how\n"))
}

func TestAudit(t *testing.T) {
	assert.Equal(t, lines("1 CRD and 0 objects: nothing found."), render(display.Audit{Report: &audit.Report{CRDs: 1}}))

	report := &audit.Report{
		CRDs: 2, Objects: 1, Notes: []string{"There is no guard."},
		Results: []audit.Result{{
			CRD: widgets, Check: audit.NotServed, Severity: audit.Error,
			Message: "It is\nnot.", Command: "kubectl get",
		}},
		Unchecked: []audit.Unchecked{
			{Checks: []audit.Check{audit.Retired}, Reason: "no policies"},
			{CRD: gadgets, Checks: []audit.Check{audit.InvalidObjects}, Reason: "no\nrights"},
		},
	}
	assert.Equal(t, lines(
		"2 CRDs and 1 object: 1 error, 0 warnings, but not all could be checked.",
		"",
		"error NotServed: widgets.example.com",
		"  It is not.",
		"    kubectl get",
		"",
		"Not checked:",
		"  Retired: no policies",
		"  the objects of gadgets.example.com: no rights",
		"",
		"Note: There is no guard.",
	), render(display.Audit{Report: report}))
}

func TestAuditNamesTheFirstCRDsThatItCouldNotCheck(t *testing.T) {
	report := &audit.Report{}
	for _, name := range numbered("crd-%d", 5) {
		report.Unchecked = append(report.Unchecked, audit.Unchecked{CRD: name, Reason: "no rights"})
	}
	text := render(display.Audit{Report: report})
	assert.Contains(t, text, "nothing found, but not all could be checked.")
	assert.Contains(t, text, lines("  the objects of crd-2: no rights", "  and 2 more"))
	assert.Equal(t, "  the objects of crd-4: no rights", lastLine(render(display.Audit{Report: report, All: true})))
}

func TestOneCauseIsOneError(t *testing.T) {
	report := &audit.Report{}
	for _, crd := range numbered("kind%ds.example.com", 7) {
		report.Results = append(report.Results,
			audit.Result{CRD: crd, Check: audit.ConversionUnavailable, Severity: audit.Error, Cause: "Service a/b"})
	}
	text := render(display.Audit{Report: report})
	assert.Contains(t, text, "1 error,")
	assert.Contains(t, text, "ConversionUnavailable: kind0s.example.com and 6 more")
	assert.Contains(t, render(display.Audit{Report: report, All: true}), "7 errors,")
}
