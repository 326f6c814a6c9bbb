package plan_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

func order(from, to *manifest.CRD) (v1alpha1.Direction, string) {
	return manifest.Order(from.Labels, from.Annotations, from.Spec(), to)
}

func TestOrder(t *testing.T) {
	// The last version is the storage version, and one that begins with a minus is not served.
	definition := func(text string) *manifest.CRD {
		var versions []compat.Version
		annotations := map[string]string{}
		for word := range strings.FieldsSeq(text) {
			if key, value, isMark := strings.Cut(word, "="); isMark {
				annotations[strings.Replace(key, "gen", marks.GeneratorKey, 1)] = value
				continue
			}
			version := fixture.Version(strings.TrimPrefix(word, "-"), "")
			version.Served = word[0] != '-'
			versions = append(versions, version)
		}
		crd := fixture.New("widgets.example.com", versions...)
		crd.Annotations = annotations
		source := fixture.Source(crd)
		source.Annotations = annotations // with our own, which a file cannot bring
		return source
	}
	for _, test := range []struct{ older, newer, sign string }{
		{"v1 x/version=1.9.0", "v1 x/version=v1.10.0", "x/version goes from 1.9.0 to v1.10.0"},
		{"v1 x/tag=v2.0.0-rc.1", "v1 x/tag=v2.0.0", "x/tag"},
		{"v1 x/version=1.0.0-rc9", "v1 x/version=1.0.0-rc10", "x/version"},
		{"v1 x/version=v1.2.3-rancher2", "v1 x/version=v1.2.3-rancher10", "x/version"},
		{"v1 x/version=v1.2.3-9-gdef5678", "v1 x/version=v1.2.3-14-gabc1234", "x/version"},
		{"v1 x/version=v1.2.3", "v1 x/version=v1.2.3-14-gabc1234", "x/version"},
		{"v1alpha1 x/min-kubernetes-version=1.25", "v1 x/min-kubernetes-version=1.25", "the highest served version"},
		{"v1 gen=v0.9.0", "v2beta1 v1 gen=v0.16.0", marks.GeneratorKey},
		{"v1 x/version=2025.09.1", "v1 x/version=2025.10.0", "x/version"},
		{"v1 helm.sh/chart=k8s-op-1.2.3_up4", "v1 helm.sh/chart=k8s-op-1.3.0", "helm.sh/chart"},
		{"v2 x/version=1.0 gen=v0.20.0", "v1 x/version=1.1 gen=v0.9.0", "x/version"},
		{"v1 x/version=1.0.0 y/version=3.0.0", "v1 x/version=1.1.0 y/version=3.0.0", "x/version"},
		{"v1beta1 gen=v0.20.0", "v1 v1beta1 gen=v0.9.0", "the highest served version"},
		{"v1 v1beta1", "v1beta1 v1", "the storage version"},
		{"v1beta1 v1", "-v1beta1 v1", "the lowest served version"},
		{"-v1beta1 v1", "v1", "the lowest listed version"},
		{"v1 gen=v0.9.2 x/version=devel", "v1 gen=v0.17.3 x/version=1.0.0", marks.GeneratorKey},
	} {
		direction, sign := order(definition(test.older), definition(test.newer))
		assert.Equal(t, v1alpha1.DirectionNewer, direction, test)
		assert.Contains(t, sign, test.sign)
		direction, _ = order(definition(test.newer), definition(test.older))
		assert.Equal(t, v1alpha1.DirectionOlder, direction, test)
	}
	for _, test := range []struct{ a, b, sign string }{
		{"v1beta1 v1 x/version=1.0.0", "v1 x/version=v1.0.0", "in both"},
		{"v1 x/version=1.0.0 y/version=2.0.0", "v1 x/version=2.0.0 y/version=1.0.0", "disagree"},
		{"v1 x/version=1.2.3_up1", "v1 x/version=1.2.3_up2", "does not order"},
		{"v1 x/version=1.2.3", "v1 x/version=1.2.3-rancher1", "does not order"},
		{"v1", "v2alpha1 v1", "no release version"},
		{"v1", "v1 v2beta1", "no release version"},
		{"v1 x/version=1.0.0", "v1 y/version=2.0.0", "no release version"},
		{"v1 helm.sh/chart=one-1.0.0", "v1 helm.sh/chart=other-2.0.0", "no release version"},
		{"v1 crdmanager.cattle.io/version=a.b/1.0.0", "v1 crdmanager.cattle.io/version=a-b/2.0.0", "no release version"},
		{"v1 weight=0.5 host=10.0.0.1 gen=(devel)", "v1 weight=0.7 host=10.0.0.2 gen=v0.1.0", "no release version"},
	} {
		direction, sign := order(definition(test.a), definition(test.b))
		assert.Equal(t, v1alpha1.DirectionUnknown, direction, test)
		assert.Contains(t, sign, test.sign)
	}
}

func TestOrderOfEveryPairOfRealReleases(t *testing.T) {
	root := os.Getenv("CRD_MANAGER_TEST_CRDS")
	if root == "" {
		t.Skip("needs real upstream CRDs: set CRD_MANAGER_TEST_CRDS to their folder")
	}
	projects, err := os.ReadFile(filepath.Join(root, "releases", "ORDER.tsv"))
	require.NoError(t, err)
	pairs := 0
	for line := range strings.Lines(string(projects)) {
		fields, earlier := strings.Fields(line), map[string][]*manifest.CRD{}
		for _, release := range fields[1:] {
			files, err := manifest.ReadPaths([]string{filepath.Join(root, "releases", fields[0], release)}, nil)
			require.NoError(t, err)
			set, err := manifest.Decode(release, files)
			require.NoError(t, err)
			for _, newer := range set.CRDs {
				for _, older := range earlier[newer.Name] {
					forward, sign := order(older, newer)
					backward, _ := order(newer, older)
					assert.Equal(t, [2]v1alpha1.Direction{v1alpha1.DirectionNewer, v1alpha1.DirectionOlder},
						[2]v1alpha1.Direction{forward, backward}, "%s to %s: %s", older.Origin, release, sign)
					pairs++
				}
				earlier[newer.Name] = append(earlier[newer.Name], newer)
			}
		}
	}
	assert.Greater(t, pairs, 100)
}
