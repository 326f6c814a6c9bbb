package world

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/controller/metrics"
)

// Each state is a policy of its own, and lasts a little longer than the slowest alert waits.
const alertCases = `
rule_files: [%q]
tests:
  - interval: 1m
    input_series: [%s]
    promql_expr_test:
      - expr: group by (policy) (crd_manager_policy_condition) unless on (policy) ALERTS{alertstate="firing"}
        eval_time: 65m
      - expr: count(group by (policy) (crd_manager_policy_condition))
        eval_time: 65m
        exp_samples: [{value: %d}]
`

// alertsFireOn has promtool run the chart's rules on each status's metrics, and names the states that stay silent.
func alertsFireOn(dir string, states map[string]v1alpha1.CRDPolicyStatus) error {
	if len(states) == 0 {
		return nil
	}
	if _, err := exec.LookPath("promtool"); err != nil {
		fmt.Println("SKIP: checking the alerts of shut gates needs promtool, from Prometheus")
		return nil //nolint:nilerr // as a test is skipped
	}
	cases := filepath.Join(dir, "shut-gates.yaml")
	content := fmt.Sprintf(alertCases, ChartPath("crd-manager", "files", "alerts.yaml"), strings.Join(seriesOf(states), ", "), len(states))
	if err := os.WriteFile(cases, []byte(content), 0o600); err != nil {
		return err
	}
	if output, err := exec.CommandContext(context.Background(), "promtool", "test", "rules", cases).CombinedOutput(); err != nil {
		return fmt.Errorf("no alert fires in some states: %w\n%s", err, output)
	}
	return nil
}

// seriesOf returns what a manager would export, as promtool's input series.
func seriesOf(states map[string]v1alpha1.CRDPolicyStatus) (series []string) {
	exported := metrics.New("test")
	for name, status := range states {
		distinct := map[string]v1alpha1.CRDStatus{}
		for _, entry := range status.CRDs {
			entry.RecreatedAt = nil // its alert ends by itself, and is not about the gate
			distinct[describeEntry(entry)] = entry
		}
		status.CRDs = slices.Collect(maps.Values(distinct))
		exported.SetStatus(name, status)
	}
	page := httptest.NewRecorder()
	exported.Handler().ServeHTTP(page, httptest.NewRequestWithContext(context.Background(), http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(page.Body.String()) {
		if sample, value, _ := strings.Cut(line, "} "); strings.HasPrefix(sample, "crd_manager_") && strings.Contains(sample, "policy=") {
			series = append(series, fmt.Sprintf("{series: %q, values: %sx70}", sample+`,job="crd-manager"}`, strings.TrimSpace(value)))
		}
	}
	return series
}
