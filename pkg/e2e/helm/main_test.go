// Package helm tests Helm releases as sources, and upgrades through crd-manager, with a real Helm 3 and 4.
package helm

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/audit"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

func TestMain(m *testing.M) { world.Main(m) }

type files = map[string]string

// inFolder is a chart with CRDs in its crds folder.
func inFolder(w *world.World, version string, crds ...*fixture.CRD) string {
	return w.OwnChart("op", version, files{"crds/all.yaml": fixture.YAML(crds...)})
}

// inTemplates is a chart that templates them.
func inTemplates(w *world.World, version string, crds ...*fixture.CRD) string {
	return w.OwnChart("op", version, files{"templates/all.yaml": fixture.YAML(crds...)})
}

func gadgets(w *world.World, properties string) *fixture.CRD {
	return fixture.Simple(w.CRDName("gadgets"), properties)
}

// own is a Widget for a chart's templates.
func own(w *world.World, version, spec string) string {
	return fixture.YAML(fixture.Object(w.Widgets, version, "own", spec))
}

func follow(w *world.World) {
	w.T.Helper()
	w.SetPolicy(w.Name, fmt.Sprintf("sources: [{helmReleases: {namespaces: [%s]}}]", w.Name))
}

// audited returns the results about this world's CRDs.
func audited(w *world.World) ([]string, audit.Report) {
	w.T.Helper()
	report, _ := w.Audit(w.CRDName("*"))
	return world.Troubles(report), report
}

// run pastes a command of crd-manager that a message gave.
func run(w *world.World, command string) world.Outcome {
	w.T.Helper()
	words := strings.Fields(command)
	require.Equal(w.T, "crd-manager", words[0])
	return w.CLI(0, words[1:]...)
}

func served(w *world.World) []string { return compat.ServedVersions(&w.CRD(w.Widgets).Spec) }

// hideRecords leaves the account all rights but those to the core group.
func hideRecords(w *world.World) {
	w.T.Helper()
	_, w.UserKubeconfig = w.NewUser(w.Name + "-blind")
	w.Grant(w.Name+"-blind", fmt.Sprintf(
		`[{apiGroups: [apiextensions.k8s.io, crdmanager.cattle.io, admissionregistration.k8s.io, %s.example.com], resources: ["*"], `+
			`verbs: ["*"]}]`,
		w.Name,
	))
}
