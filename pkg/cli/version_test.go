package cli

import (
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestVersionNamesAFIPSBuild(t *testing.T) {
	plain := []debug.BuildSetting{{Key: "GOOS", Value: "linux"}}
	fips := []debug.BuildSetting{{Key: "GOOS", Value: "linux"}, {Key: "GOFIPS140", Value: "v1.0.0"}}
	assert.Equal(t, ", FIPS 140-3 module v1.0.0", fipsNote(fips, true))
	assert.Equal(t, ", FIPS 140-3 module v1.0.0 with FIPS mode off", fipsNote(fips, false))
	assert.Empty(t, fipsNote(plain, false))
	assert.Empty(t, fipsNote(plain, true), "GODEBUG alone makes no FIPS build")
}
