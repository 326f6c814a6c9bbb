package marks_test

import (
	"cmp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/internal/marks"
)

func TestWhichMarksAreReleaseVersions(t *testing.T) {
	for _, test := range []struct {
		key, value string
		want       bool
	}{
		{"app.kubernetes.io/version", "1.5", true},
		{"example.com/release", "v1.5", true},
		{"helm.sh/chart", "widgets-1.5.0", true},
		{"example.com/weight", "1.5", false},
		{"example.com/image", "widgets-1.5.0", false},
		{"app.kubernetes.io/version", "latest", false},
	} {
		_, found := marks.ReleaseIn(test.key, test.value)
		assert.Equal(t, test.want, found, "%s: %s", test.key, test.value)
	}
}

func TestOrderOfReleases(t *testing.T) {
	read := func(value string) marks.ReleaseVersion {
		release, found := marks.ReleaseIn("app.kubernetes.io/version", value)
		require.True(t, found, value)
		return release
	}
	for _, test := range []struct {
		a, b string
		want int
	}{
		{"v1.10.0", "v1.9.0", 1},
		{"1.5", "v1.5.0", 0},
		{"v1.5.0", "v1.5.0-rc.1", 1},
		{"v1.5.0-rc10", "v1.5.0-rc9", 1},
		{"v1.5.0-3-gabcdef1", "v1.5.0", 1},
		{"v1.5.0-acme.1", "v1.5.0", 0},
	} {
		assert.Equal(t, test.want, cmp.Compare(read(test.a).Compare(read(test.b)), 0), "%s, %s", test.a, test.b)
		assert.Equal(t, -test.want, cmp.Compare(read(test.b).Compare(read(test.a)), 0), "%s, %s", test.b, test.a)
	}
}
