package world

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/gate"
)

// OwnGate is the gate of an operator that is released together with this world's manager.
func (w *World) OwnGate() *gate.Gate {
	w.T.Helper()
	return w.Gate(w.Config, gate.Policy(w.Name).AtRevision(defaultRevision))
}

const MayGateOnPolicies = `
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, list]}
- {apiGroups: [crdmanager.cattle.io], resources: [crdpolicies], verbs: [get]}`

func (w *World) Gate(config *rest.Config, requirements ...gate.Requirement) *gate.Gate {
	w.T.Helper()
	g, err := gate.New(config, requirements...)
	require.NoError(w.T, err)
	return g
}

// Reasons is empty for an open gate.
func Reasons(err error) (all []gate.Reason) {
	if notReady, isShut := errors.AsType[*gate.NotReadyError](err); isShut {
		for _, problem := range notReady.Problems {
			all = append(all, problem.Reason)
		}
	}
	return all
}

func (w *World) AwaitGate(g *gate.Gate, want ...gate.Reason) {
	w.T.Helper()
	w.Eventually(func(c *assert.CollectT) {
		err := g.Check(w.Ctx)
		assert.Equal(c, want, Reasons(err), "%v", err)
	})
}

// Agree requires the library, the command and the HTTP endpoint to give the same answer.
func (w *World) Agree(replica *testcluster.Process, revision string, open bool) {
	w.T.Helper()
	assert.Equal(w.T, open, w.Gate(w.Config, gate.Policy(w.Name).AtRevision(revision)).Check(w.Ctx) == nil, "library")
	w.CLI(map[bool]int{false: 1}[open], "wait", "--policy", w.Name, "--revision", revision, "--timeout=0s", "--termination-log=")
	w.Eventually(func(c *assert.CollectT) { // its answer may be a moment old
		code, body := w.HTTPGet(replica, "/policies/"+w.Name+"?revision="+revision)
		assert.Equal(c, map[bool]int{true: http.StatusOK, false: http.StatusServiceUnavailable}[open], code, body)
		assert.Contains(c, body, fmt.Sprintf(`"ready":%t`, open))
	})
}
