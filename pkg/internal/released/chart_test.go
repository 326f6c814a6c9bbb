package released_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"sigs.k8s.io/yaml"

	"github.com/crd-manager/crd-manager/pkg/internal/released"
)

const chart = "../../../charts/crd-manager/"

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func TestReleasedChart(t *testing.T) {
	var schema spec.Schema
	require.NoError(t, json.Unmarshal(read(t, chart+"values.schema.json"), &schema))
	var values map[string]any
	require.NoError(t, yaml.Unmarshal(read(t, chart+"values.yaml"), &values))
	var metadata struct{ AppVersion string }
	require.NoError(t, yaml.Unmarshal(read(t, chart+"Chart.yaml"), &metadata))
	// What was released is that the image follows the chart. An empty tag and the appVersion both say so.
	if image, _ := values["image"].(map[string]any); image["tag"] == metadata.AppVersion {
		image["tag"] = ""
	}
	items := append(allowedValues("value ", schema), defaults("default ", values)...)

	templates, err := filepath.Glob(chart + "templates/*")
	require.NoError(t, err)
	define := regexp.MustCompile(`\{\{-? *define "([^"]+)"`)
	key := regexp.MustCompile(`crdmanager\.cattle\.io/[a-z][-a-z]+`)
	for _, template := range templates {
		for _, match := range key.FindAll(read(t, template), -1) {
			// The webhook's own keys are never stored, and no user sets them.
			if !bytes.Contains(match, []byte("/webhook-")) {
				items = append(items, "key "+string(match))
			}
		}
		for _, match := range define.FindAllSubmatch(read(t, template), -1) {
			items = append(items, "template "+string(match[1]))
		}
	}
	released.Check(t, "chart", items)
}

func allowedValues(path string, schema spec.Schema) (items []string) {
	for _, name := range schema.Type {
		items = append(items, path+" takes "+name)
	}
	examples, _ := schema.ExtraProps["examples"].([]any) // of a value that takes any word
	for _, word := range append(examples, schema.Enum...) {
		items = append(items, fmt.Sprintf("%s takes %q", path, fmt.Sprint(word)))
	}
	for name, property := range schema.Properties {
		items = append(items, allowedValues(path+"."+name, property)...)
	}
	if schema.AdditionalProperties != nil && schema.AdditionalProperties.Schema != nil {
		items = append(items, allowedValues(path+"{}", *schema.AdditionalProperties.Schema)...)
	}
	if schema.Items != nil {
		items = append(items, allowedValues(path+"[]", *schema.Items.Schema)...)
	}
	return items
}

func defaults(path string, value any) (items []string) {
	object, _ := value.(map[string]any)
	if len(object) == 0 {
		text, _ := json.Marshal(value) // it was decoded from JSON
		return []string{path + " = " + string(text)}
	}
	for name, child := range object {
		items = append(items, defaults(path+"."+name, child)...)
	}
	return items
}

// Alertmanager's routes and silences match an alert's name and labels.
func TestReleasedAlerts(t *testing.T) {
	var file struct {
		Groups []struct {
			Rules []struct {
				Alert  string
				Labels map[string]string
			}
		}
	}
	require.NoError(t, yaml.Unmarshal(read(t, chart+"files/alerts.yaml"), &file))
	var items []string
	for _, group := range file.Groups {
		for _, rule := range group.Rules {
			items = append(items, rule.Alert)
			for name, value := range rule.Labels {
				items = append(items, rule.Alert+" "+name+"="+value)
			}
		}
	}
	released.Check(t, "alerts", items)
}
