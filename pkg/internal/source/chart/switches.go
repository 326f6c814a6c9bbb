package chart

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"helm.sh/helm/v4/pkg/chart/common"
	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"k8s.io/apimachinery/pkg/runtime"
)

// switchesOf returns the settings, as --set takes them, that may make a chart yield its CRDs.
func switchesOf(chart *helmchart.Chart, given common.Values) (switches []string) {
	values, err := commonutil.CoalesceValues(chart, runtime.DeepCopyJSON(given))
	if err != nil {
		return nil // rendering will say why
	}
	var visit func(prefix string, values map[string]any)
	visit = func(prefix string, values map[string]any) {
		for key, value := range values {
			switch value := value.(type) {
			case map[string]any:
				visit(prefix+key+".", value)
			case bool:
				if mentions(prefix+key, "crd", "customresource") && value == mentions(key, "skip", "disable", "omit", "exclude") {
					switches = append(switches, fmt.Sprintf("%s%s=%t", prefix, key, !value))
				}
			}
		}
	}
	visit("", values)
	for _, dependency := range chart.Metadata.Dependencies {
		condition, _, _ := strings.Cut(dependency.Condition, ",")
		isOff, _ := values.PathValue(condition)
		if isOff == false &&
			slices.ContainsFunc(chart.Dependencies(), func(sub *helmchart.Chart) bool { return sub.Name() == dependency.Name && mayHaveCRDs(sub) }) {
			switches = append(switches, condition+"=true")
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(switches)))
}

func mentions(text string, words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(strings.ToLower(text), word) })
}

func mayHaveCRDs(chart *helmchart.Chart) bool {
	return len(chart.CRDObjects()) > 0 || mayTemplateCRDs(chart)
}

// mayTemplateCRDs looks at the other files too, which a template can include.
func mayTemplateCRDs(chart *helmchart.Chart) bool {
	return len(templatesOfCRDs(chart)) > 0
}

func templatesOfCRDs(chart *helmchart.Chart) (texts [][]byte) {
	readsFiles := slices.ContainsFunc(chart.Templates,
		func(template *common.File) bool { return bytes.Contains(template.Data, []byte(".Files")) })
	for _, file := range slices.Concat(chart.Templates, chart.Files) {
		isIncluded := strings.HasPrefix(file.Name, "templates/") || readsFiles && !strings.HasPrefix(file.Name, "crds/")
		if isIncluded && bytes.Contains(file.Data, []byte(crdKind)) && definesCRD.Match(file.Data) {
			texts = append(texts, file.Data)
		}
	}
	for _, sub := range chart.Dependencies() {
		texts = append(texts, templatesOfCRDs(sub)...)
	}
	return texts
}

var groupOfCRD = regexp.MustCompile(`\bgroup["']?: *["']?([-a-z0-9]+(?:\.[-a-z0-9]+)+)`)

// ownGroups returns the API groups that the chart's templated CRDs name.
func ownGroups(chart *helmchart.Chart) sets.Set[string] {
	groups := sets.New[string]()
	for _, text := range templatesOfCRDs(chart) {
		for line := range bytes.Lines(text) {
			if !bytes.Contains(line, []byte("group")) {
				continue // a regular expression is slow on megabytes
			}
			for _, match := range groupOfCRD.FindAllSubmatch(line, -1) {
				groups.Insert(string(match[1]))
			}
		}
	}
	return groups
}
