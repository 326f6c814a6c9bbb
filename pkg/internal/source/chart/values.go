package chart

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/strvals"

	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// ValueFlags are Helm's --values, --set-json, --set, --set-string, --set-file and --set-literal. Each overrides those before it.
type ValueFlags struct{ Files, JSON, Set, Strings, FromFiles, Literals []string }

// Merge returns the values that the flags give.
func (f ValueFlags) Merge() (common.Values, error) {
	merged := common.Values{}
	for _, name := range f.Files {
		text, err := os.ReadFile(name)
		if err != nil {
			return nil, fmt.Errorf("--values: %w", err)
		}
		values, err := ParseValues(text)
		if err != nil {
			return nil, fmt.Errorf("--values %s: %w", name, err)
		}
		merged = loader.MergeMaps(merged, values)
	}
	for _, flag := range []struct {
		name  string
		given []string
		parse func(string, map[string]any) error
	}{
		{"set-json", f.JSON, parseJSON}, {"set", f.Set, strvals.ParseInto}, {"set-string", f.Strings, strvals.ParseIntoString},
		{"set-file", f.FromFiles, parseFromFile}, {"set-literal", f.Literals, strvals.ParseLiteralInto},
	} {
		for _, text := range flag.given {
			if err := flag.parse(text, merged); err != nil {
				return nil, fmt.Errorf("--%s: %w", flag.name, err)
			}
		}
	}
	return merged, nil
}

// parseJSON takes a whole object, or KEY=JSON.
func parseJSON(text string, into map[string]any) error {
	if !strings.HasPrefix(strings.TrimSpace(text), "{") {
		return strvals.ParseJSON(text, into)
	}
	var object map[string]any
	err := json.Unmarshal([]byte(text), &object)
	maps.Copy(into, loader.MergeMaps(into, object))
	return err
}

func parseFromFile(text string, into map[string]any) error {
	return strvals.ParseIntoFile(text, into, func(name []rune) (any, error) {
		content, err := os.ReadFile(string(name))
		return string(content), err
	})
}

// ParseValues reads YAML or JSON as Helm reads a file of values.
func ParseValues(text []byte) (common.Values, error) {
	if err := manifest.CheckAliases(text); err != nil {
		return nil, err
	}
	return loader.LoadValues(bytes.NewReader(text))
}
