package charts

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

func TestChartWithoutBackups(t *testing.T) {
	w := world.Shared(t)
	for value, on := range map[string]bool{"backup.enabled=false": false, "backup=null": true} {
		rendered := w.Helm("helm4", "template", "crd-manager", world.ChartPath("crd-manager"), "--set", value).Succeeds(t).Stdout
		assert.Equal(t, on, strings.Contains(rendered, "- --backup\n"), value)
		assert.Equal(t, on, strings.Contains(rendered, "[secrets]"), value)
	}
}
