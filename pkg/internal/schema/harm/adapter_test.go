package harm_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/validate"
)

const widgets = "widgets.example.com"

// update is a change to a CRD, and one object that is stored under it.
type update struct {
	live, desired *fixture.CRD
	// stored is status.storedVersions. By default it is the live storage version.
	stored []string
	accept []string
	// object is the spec of the object as it is stored.
	object string
	// owners are its managedFields.
	owners []any
	server validate.Server
}

// judge returns the harms to the object, each as "finding effect path", and the live spec behind
// its fence. The tables know the package's functions through this one alone.
func judge(t *testing.T, u update) (harms []string, fenced *compat.Spec) {
	t.Helper()
	change := u.change(t)
	live := change.Live
	readAt := func(version string) harm.Object {
		object := fixture.Object(widgets, version, "w", u.object).Object
		object["metadata"].(harm.Object)["managedFields"] = u.owners
		return schemaOf(t, live, version).Read(object)
	}

	j, err := harm.NewJudge(change)
	require.NoError(t, err)
	views := harm.Views{}
	for _, version := range harm.VersionsToRead(live) {
		views[version] = readAt(version)
	}
	loss := harm.Report{}
	for _, h := range j.Harms(t.Context(), views) {
		if h.Accepted {
			loss.Add("w", nil, []harm.Harm{h}, harm.Full)
		} else {
			harms = append(harms, fmt.Sprint(h.Finding.ID(), " ", h.Effect, " ", h.Path))
		}
	}
	slices.Sort(harms)

	fenced, err = change.Fence(false, loss)
	require.NoError(t, err)
	require.True(t, compat.Equal(live, harm.Unfence(fenced)), "a fence comes off without a trace")
	return slices.Compact(harms), fenced
}

func (u update) change(t *testing.T) harm.Change {
	t.Helper()
	desired := fixture.Stored(u.desired)
	comparison := compat.Options{FindsScale: true}.Compare(fixture.Stored(u.live), desired)
	accepted, err := compat.ParseAccepted(u.accept)
	require.NoError(t, err)
	live := comparison.Expanded
	if u.stored == nil {
		u.stored = []string{compat.StorageVersion(live)}
	}
	return harm.Change{
		Live: live, Desired: desired, StoredVersions: u.stored, Findings: comparison.Findings, Accepted: accepted, Server: u.server,
	}
}
