// Package consumers builds and runs what other projects would: programs that import ours, and the artefacts.
package consumers

import (
	"testing"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
)

func TestMain(m *testing.M) { world.SlowMain(m) }
