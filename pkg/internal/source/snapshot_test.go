package source_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	corefake "k8s.io/client-go/kubernetes/typed/core/v1/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/source"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// file is a source of one file.
type file struct {
	name, text, revision string
	err                  error
}

func (f file) String() string { return f.name }

func (f file) Read(_ context.Context, files *manifest.Files) (source.Info, error) {
	return source.Info{Revision: f.revision}, errors.Join(f.err, files.Add(f.name, strings.NewReader(f.text)))
}

func crd(plural, field string) string {
	return fixture.YAML(fixture.Simple(plural+".x.io", field+": {type: string}"))
}

func load(t *testing.T, revisions source.Revisions, previous *source.Snapshot, sources ...source.Source) *source.Snapshot {
	t.Helper()
	var entries []source.Entry
	for _, each := range sources {
		entries = append(entries, source.Entry{Source: each, Key: each.String(), IsRemote: strings.HasPrefix(each.String(), "remote")})
	}
	snapshot, err := source.Load(t.Context(), entries, source.Options{Revisions: revisions}, previous)
	require.NoError(t, err)
	return snapshot
}

func names(snapshot *source.Snapshot) (names []string) {
	for _, crd := range snapshot.CRDs {
		names = append(names, crd.Spec().Names.Plural)
	}
	return names
}

func TestLoadParsesOnlyWhatChanged(t *testing.T) {
	steady := file{name: "steady", text: crd("bs", "f")}
	first := load(t, source.Revisions{}, nil, file{name: "changing", text: crd("as", "f")}, steady)
	second := load(t, source.Revisions{}, first, steady, file{name: "changing", text: crd("as", "g")})
	require.Equal(t, []string{"as", "bs"}, names(second))
	assert.False(t, first.CRDs[0].Same(second.CRDs[0]), "a change of the same length is seen")
	assert.Same(t, first.CRDs[1], second.CRDs[1])
}

func TestASourceOfAnotherRevisionWaitsForItsPolicy(t *testing.T) {
	for _, test := range []struct {
		name       string
		revisions  source.Revisions
		restarted  bool
		revision   string
		crds       []string
		failedWith string
	}{
		{"old policy", source.Revisions{Policy: "1", Manager: "1"}, false, "2", []string{"olds"}, ""},
		{"old policy, after a restart", source.Revisions{Policy: "1", Manager: "1"}, true, "2", nil,
			"chart belongs to revision 2, and waits for the policy, which is of revision 1"},
		{"new policy", source.Revisions{Policy: "2", Manager: "2"}, false, "2", []string{"news"}, ""},
		{"new policy, old manager", source.Revisions{Policy: "2", Manager: "1"}, false, "2", []string{"news"}, ""},
		{"old manager, and a policy without a revision", source.Revisions{Manager: "1"}, false, "2", []string{"olds"}, ""},
		{"a source without a revision", source.Revisions{Policy: "1"}, false, "", []string{"news"}, ""},
		{"no revision is asked for", source.Revisions{}, false, "2", []string{"news"}, ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			var snapshot *source.Snapshot
			if !test.restarted {
				snapshot = load(t, source.Revisions{Policy: "1"}, nil, file{name: "chart", text: crd("olds", "f"), revision: "1"})
			}
			upgraded := file{name: "chart", text: crd("news", "f"), revision: test.revision}
			for range 2 { // a resync ends no wait
				snapshot = load(t, test.revisions, snapshot, upgraded)
				assert.Equal(t, test.crds, names(snapshot))
				assert.Equal(t, []string{test.revision}, snapshot.Revisions)
				if test.failedWith == "" {
					require.Empty(t, snapshot.Failures)
				} else {
					require.EqualError(t, errors.Join(snapshot.Failures...), test.failedWith)
				}
			}
			assert.Equal(t, []string{"news"}, names(load(t, source.Revisions{Policy: "2"}, snapshot, upgraded)), "once its policy is there")
		})
	}
}

func TestABadSourceLeavesTheOthers(t *testing.T) {
	good := file{name: "good", text: crd("as", "f") + "---\n" + crd("bs", "f")}
	for _, test := range []struct {
		name    string
		bad     source.Source
		crds    []string
		failure string
	}{
		{"unreadable", file{name: "bad", text: crd("cs", "f"), err: errors.New("not found")}, []string{"as", "bs"}, "not found"},
		{"not YAML", file{name: "bad", text: "{"}, []string{"as", "bs"}, "bad"},
		{"two definitions of one CRD", file{name: "bad", text: crd("cs", "g") + "---\n" + crd("cs", "f")}, []string{"as", "bs"}, "cs.x.io"},
	} {
		t.Run(test.name, func(t *testing.T) {
			var snapshot *source.Snapshot
			for range 2 { // an unchanged source fails again
				snapshot = load(t, source.Revisions{}, snapshot, test.bad, good)
				assert.Equal(t, test.crds, names(snapshot))
				require.Len(t, snapshot.Failures, 1)
				require.ErrorContains(t, snapshot.Failures[0], test.failure)
			}
			assert.Empty(t, load(t, source.Revisions{}, snapshot, file{name: "bad", text: crd("cs", "f")}, good).Failures, "once corrected")
		})
	}
}

func TestNoAnswerIsNotABadSource(t *testing.T) {
	_, err := source.Load(t.Context(), []source.Entry{{Source: file{err: source.ErrUnavailable}}}, source.Options{}, nil)
	require.ErrorIs(t, err, source.ErrUnavailable)
}

func TestConfigMapGivesItsParentChartsVersionToItsOwnFiles(t *testing.T) {
	read := func(parent string) *source.Snapshot {
		client := &corefake.FakeCoreV1{Fake: &clienttesting.Fake{}}
		client.AddReactor("get", "configmaps", func(clienttesting.Action) (bool, runtime.Object, error) {
			meta := metav1.ObjectMeta{Annotations: map[string]string{v1alpha1.AnnotationParentChart: parent}}
			return true, &corev1.ConfigMap{ObjectMeta: meta, Data: map[string]string{"crds.yaml": crd("bs", "f")}}, nil
		})
		entries := (&source.Environment{ConfigMaps: client.ConfigMaps("")}).Entries([]v1alpha1.Source{{ConfigMap: "crds"}})
		return load(t, source.Revisions{}, nil, file{name: "other", text: crd("as", "f")}, entries[0].Source)
	}
	crds := read("3scale/1.2.0+up4").CRDs
	assert.Empty(t, crds[0].Annotations)
	assert.Equal(t, "chart-3scale-1.2.0+up4", crds[1].Annotations[v1alpha1.AnnotationChart])
	assert.Equal(t, []bool{false, true}, []bool{crds[0].FromParent, crds[1].FromParent})
	assert.ErrorContains(t, errors.Join(read("1.2.0").Failures...), "write NAME/VERSION")
}
