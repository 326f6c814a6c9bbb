package gate_test

import (
	"os/exec"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/crd-manager/crd-manager/pkg/gate"
)

// How a gate behaves is tested on a real API server, in package e2e.

func TestStaysLight(t *testing.T) {
	imports, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	require.NoError(t, err)
	require.Contains(t, string(imports), "k8s.io/client-go/rest")
	for _, heavy := range []string{
		"github.com/rancher/", "controller-runtime", "cel-go", "cel.dev", "k8s.io/apiserver/", "client-go/tools/cache", "logrus",
	} {
		assert.NotContains(t, string(imports), heavy)
	}
}

func TestMalformedRequirements(t *testing.T) {
	for cause, requirements := range map[string][]gate.Requirement{
		"nothing to wait for":               nil,
		"is nil":                            {nil},
		"is not a CRD's name":               {gate.CRD("../secrets.example.com")},
		"is not a version":                  {gate.CRD("a.example.com", "v1/../..")},
		"is not a field path":               {gate.CRD("a.example.com").WithFields("spec[0]")},
		"is not a policy's name":            {gate.Policy("")},
		"at least one CRD":                  {gate.CRD("a.example.com"), gate.Manifests()},
		"holds no CustomResourceDefinition": {gate.ManifestsFS(fstest.MapFS{"crds/a.yaml": {}}, "crds")},
	} {
		_, err := gate.New(&rest.Config{}, requirements...)
		assert.ErrorContains(t, err, cause)
	}
}

func TestUnknownOnlyWhenNothingIsKnownToBeWrong(t *testing.T) {
	forbidden, missing := gate.Problem{Reason: gate.ReasonForbidden}, gate.Problem{Reason: gate.ReasonMissing}
	require.ErrorIs(t, &gate.NotReadyError{Problems: []gate.Problem{forbidden}}, gate.ErrUnknown)
	require.NotErrorIs(t, &gate.NotReadyError{Problems: []gate.Problem{forbidden, missing}}, gate.ErrUnknown)
}
