package released_test

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/crds"
	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/controller/metrics"
	"github.com/crd-manager/crd-manager/pkg/internal/display"
	"github.com/crd-manager/crd-manager/pkg/internal/released"
)

func TestReleasedJSON(t *testing.T) {
	released.Check(t, "json", slices.Concat(
		released.JSONKeys[display.Audit]("audit "),
		released.JSONKeys[display.Backups]("backups "),
		released.JSONKeys[display.Migration]("migrate "),
		released.JSONKeys[display.Diff]("diff "),
		released.JSONKeys[display.Run]("plan,apply "),
		released.JSONKeys[display.Status]("status "),
		released.JSONKeys[v1alpha1.CRDPolicySpec]("CRDPolicy .spec"),
		released.JSONKeys[v1alpha1.CRDPolicyStatus]("CRDPolicy .status"),
	))
}

func TestReleasedEmbeddedFiles(t *testing.T) {
	var names []string
	require.NoError(t, fs.WalkDir(crds.Files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	}))
	released.Check(t, "embedded", names)
}

// A new label splits a series, which breaks queries too, so a metric's labels are one item.
func TestReleasedMetrics(t *testing.T) {
	m := metrics.New("v")
	m.SetStatus("p", v1alpha1.CRDPolicyStatus{
		Conditions: []metav1.Condition{{Type: v1alpha1.ConditionReady}},
		CRDs: []v1alpha1.CRDStatus{
			{Name: "c", RecreatedAt: new(metav1.Now()), SchemaProtection: v1alpha1.SchemaEnforced},
		},
	})
	m.CountPrevention("p", "c", "w")
	m.Writes.WithLabelValues("p", "c", "a")
	m.Repairs.WithLabelValues("p", "c")
	m.Recreations.WithLabelValues("p", "c")
	for _, progress := range []*prometheus.GaugeVec{m.ObjectsDone, m.ObjectsToDo} {
		progress.WithLabelValues("p", "c", "a")
	}
	response := httptest.NewRecorder()
	m.Handler().ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))

	labelValue := regexp.MustCompile(`="[^"]*"`)
	var items []string
	for line := range strings.Lines(response.Body.String()) {
		if words := strings.Fields(line); strings.HasPrefix(line, "# TYPE crd_manager_") {
			items = append(items, words[2]+" is a "+words[3])
		} else if strings.HasPrefix(line, "crd_manager_") {
			items = append(items, labelValue.ReplaceAllString(words[0], ""))
		}
	}
	released.Check(t, "metrics", items)
}
