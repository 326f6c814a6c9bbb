package world

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/audit"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

var KubectlCommand = regexp.MustCompile(`kubectl (?:annotate|delete|patch) .*`)

// Follow pastes the kubectl command of a message into the administrator's shell.
func (w *World) Follow(message string) {
	w.T.Helper()
	command := KubectlCommand.FindString(message)
	require.NotEmpty(w.T, command, "no command in: %s", message)
	path := "PATH=" + filepath.Dir(w.Kubectl()) + string(os.PathListSeparator) + os.Getenv("PATH")
	w.Exec(w.Kubeconfig, "", "env", path, "sh", "-c", command).Succeeds(w.T)
}

func (w *World) Audit(args ...string) (report audit.Report, code int) {
	w.T.Helper()
	result := w.Exec(w.UserKubeconfig, "", Binary, append([]string{"audit", "-o", "json"}, args...)...)
	require.NoError(w.T, json.Unmarshal([]byte(result.Stdout), &report), result.Stderr)
	require.NotContains(w.T, result.Stdout, "hunter2")
	return report, result.Code
}

// Troubles spells each result as "plural Check severity".
func Troubles(report audit.Report) (all []string) {
	for _, result := range report.Results {
		plural, _, _ := strings.Cut(result.CRD, ".")
		all = append(all, fmt.Sprint(plural, " ", result.Check, " ", result.Severity))
	}
	return all
}

// PrintedRun is what plan and apply print of one CRD.
type PrintedRun struct {
	State, Direction  string
	Ready             bool
	UncheckedVersions []string
	Findings          []printedFinding
	Kept              []v1alpha1.Kept
}

type printedFinding struct {
	ID                 string
	Accept             string
	Backward, Accepted bool
	Count              int
	Objects            []string
	Places             []struct {
		Path    string
		Effect  string
		Objects []string
	}
}

// AcceptLines are the findings that hold the update.
func (r PrintedRun) AcceptLines() (ids []string) {
	for _, finding := range r.Findings {
		if finding.Backward || finding.Count > 0 {
			ids = append(ids, finding.ID)
		}
	}
	return ids
}

// PrintedCRD is what plan and apply print of one CRD.
type PrintedCRD struct {
	PrintedRun
	Name, Reason, Message string
	DirectionSign         string
	Steps, Notes          []string
}

func (w *World) Printed(code int, args ...string) []PrintedCRD {
	w.T.Helper()
	result := w.Exec(w.UserKubeconfig, "", w.Program, append(args, "-o", "json")...)
	var run struct{ CRDs []PrintedCRD }
	require.NoError(w.T, json.Unmarshal([]byte(result.Stdout), &run), result.Stderr)
	if code >= 0 {
		require.Equal(w.T, code, result.Code, "%s%s", result.Stdout, result.Stderr)
	}
	return run.CRDs
}

// AnyCode is for printed, where the test looks at each CRD itself.
const AnyCode = -1

// RequireNothingTaken demands that a CRD still keeps and allows all that it did.
func (w *World) RequireNothingTaken(before *fixture.CRD) {
	w.T.Helper()
	after := w.CRD(before.Name)
	assert.Empty(
		w.T,
		slices.DeleteFunc(compat.Options{KeepsTypes: true}.Compare(&before.Spec, &after.Spec).Findings, func(f compat.Finding) bool {
			was, is, _ := strings.Cut(f.Detail, " -> ")
			isEither := f.Kind == compat.RuleAdded && strings.Contains(fixture.YAML(after), ") || (")   // the old rule or the new
			return isEither || f.Kind == compat.PatternChanged && strings.HasPrefix(is, "(?:"+was+")|") // either pattern passes
		}),
		before.Name,
	)
	for key, value := range before.Annotations {
		if strings.HasSuffix(key, "version") {
			assert.Equal(w.T, value, after.Annotations[key], "%s of %s", key, before.Name)
		}
	}
}
