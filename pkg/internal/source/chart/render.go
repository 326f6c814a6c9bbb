package chart

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"helm.sh/helm/v4/pkg/chart/common"
	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

const crdKind = "CustomResourceDefinition"

// Options are what "helm template" is told.
type Options struct {
	// Release and Namespace have Helm's defaults if empty.
	Release, Namespace string
	Values             common.Values
	// Defaults, if set, take the place of the chart's own values, as under --reuse-values.
	Defaults common.Values
	// HasSecretValues keeps out of errors all that might quote a value.
	HasSecretValues bool
	// Revision is that of an upgrade, or zero for an install.
	Revision int
	// OnlyFolders leaves the templates unrendered.
	OnlyFolders bool
	// HidesOwnAPIs keeps the groups of the chart's own CRDs out of APIVersions. Some charts leave out a CRD that exists.
	HidesOwnAPIs bool
	Cluster
}

// Cluster is what templates can learn of one. What is empty is as in Helm's own libraries.
type Cluster struct {
	KubeVersion string
	// APIVersions has GROUP/VERSION and GROUP/VERSION/KIND.
	APIVersions []string
}

// NoCluster is what "helm template" lets templates see.
func NoCluster(kubeVersion string, apiVersions []string) Cluster {
	return Cluster{KubeVersion: kubeVersion, APIVersions: slices.Concat([]string(common.DefaultVersionSet), apiVersions)}
}

// ErrWithSecretValues takes the place of an error that might quote a value.
var ErrWithSecretValues = errors.New(`the chart does not render with the release's values; "helm upgrade --dry-run" says why`)

// Rendered is the part of a chart's output that may hold CRDs.
type Rendered struct {
	Version  string
	Files    []manifest.File
	Warnings []string
	// Switches are the values that may bring CRDs, if there is none.
	Switches []string
}

func (files Files) render(options Options) (*Rendered, error) {
	chart, err := loader.LoadFiles(files)
	if err != nil {
		return nil, err
	}
	capabilities := common.DefaultCapabilities.Copy()
	hidden := ownGroups(chart)
	if options.KubeVersion != "" {
		version, err := common.ParseKubeVersion(options.KubeVersion)
		if err != nil {
			return nil, fmt.Errorf("the Kubernetes version: %w", err)
		}
		capabilities.KubeVersion = *version
	}
	if len(options.APIVersions) > 0 {
		capabilities.APIVersions = slices.DeleteFunc(slices.Clone(options.APIVersions), func(version string) bool {
			group, _, _ := strings.Cut(version, "/")
			return options.HidesOwnAPIs && hidden.Has(group)
		})
	}
	if options.Defaults != nil {
		chart.Values = runtime.DeepCopyJSON(options.Defaults)
	}
	if err := checkInstallable(chart, capabilities.KubeVersion); err != nil {
		return nil, err
	}
	given := runtime.DeepCopyJSON(options.Values)
	if given == nil {
		given = common.Values{}
	}
	switches := switchesOf(chart, given)
	if err := chartutil.ProcessDependencies(chart, given); err != nil {
		return nil, err
	}
	rendered := &Rendered{Version: chart.Metadata.Version, Switches: switches}
	var output map[string]string
	if !options.OnlyFolders {
		output, err = renderTemplates(chart, given, options, capabilities)
	}
	switch {
	case err != nil && (len(chart.CRDObjects()) == 0 || mayTemplateCRDs(chart)):
		return nil, err
	case err != nil:
		rendered.Warnings = append(rendered.Warnings, "the templates do not render, and only the crds folders are read, since no template looks "+
			"like a CRD: "+options.describe(err))
	}
	return rendered, rendered.collect(chart, output, options.OnlyFolders)
}

func renderTemplates(
	chart *helmchart.Chart, given common.Values, options Options, cluster *common.Capabilities,
) (map[string]string, error) {
	dropFetchingSchemas(chart)
	values, err := commonutil.ToRenderValues(chart, given, common.ReleaseOptions{
		Name: cmp.Or(options.Release, "release-name"), Namespace: cmp.Or(options.Namespace, "default"),
		Revision: max(options.Revision, 1), IsInstall: options.Revision == 0, IsUpgrade: options.Revision > 0,
	}, cluster)
	if err != nil {
		return nil, err
	}
	// An Engine without a client finds nothing with lookup, and resolves no names.
	return engine.Engine{}.RenderWithContext(context.Background(), chart, values)
}

func checkInstallable(chart *helmchart.Chart, version common.KubeVersion) error {
	if chart.Metadata.Type == "library" {
		return errors.New("a library chart cannot be rendered")
	}
	if wanted := chart.Metadata.KubeVersion; wanted != "" && !chartutil.IsCompatibleRange(wanted, version.String()) {
		return fmt.Errorf("the chart requires Kubernetes %s, and not %s", wanted, version.Version)
	}
	for _, dependency := range chart.Metadata.Dependencies {
		if !slices.ContainsFunc(chart.Dependencies(), func(sub *helmchart.Chart) bool { return sub.Name() == dependency.Name }) {
			return fmt.Errorf(`the subchart %s is missing from charts/; run "helm dependency build"`, dependency.Name)
		}
	}
	return nil
}

// dropFetchingSchemas leaves out each values schema that refers to a file or a URL, which Helm would read.
func dropFetchingSchemas(chart *helmchart.Chart) {
	const name = "file:///values.schema.json"
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	if schema, err := jsonschema.UnmarshalJSON(bytes.NewReader(chart.Schema)); err == nil && compiler.AddResource(name, schema) == nil {
		if _, err := compiler.Compile(name); err != nil {
			chart.Schema = nil
		}
	}
	for _, sub := range chart.Dependencies() {
		dropFetchingSchemas(sub)
	}
}

// collect keeps what may be a CRD. The rest may hold secrets from the values.
func (r *Rendered) collect(chart *helmchart.Chart, output map[string]string, isOnlyFolders bool) error {
	add := func(file, text string, placement manifest.Placement) {
		if strings.Contains(text, crdKind) || placement == manifest.InFolder && isOnlyFolders {
			r.Files = append(r.Files, manifest.File{
				Name: file, Data: []byte(strings.TrimPrefix(text, "\ufeff")), Chart: marks.ChartVersion(chart.Name(), r.Version), Placement: placement,
			})
		}
	}
	for _, crd := range chart.CRDObjects() {
		add(crd.Filename, string(crd.File.Data), manifest.InFolder)
	}
	for _, file := range slices.Sorted(maps.Keys(output)) {
		if strings.HasSuffix(file, "NOTES.txt") || strings.HasPrefix(path.Base(file), "_") {
			continue
		}
		if len(output[file]) > manifest.MaxBytes {
			return fmt.Errorf("%s: %w", file, manifest.ErrTooLarge)
		}
		documents := releaseutil.SplitManifests(output[file])
		keys := slices.Collect(maps.Keys(documents))
		slices.SortFunc(keys, func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) })
		for _, key := range keys {
			if definesCRD.MatchString(documents[key]) {
				add(file, documents[key]+"\n", manifest.InTemplates)
			}
		}
	}
	return nil
}

// definesCRD passes over a role or a Job that only names the kind.
var definesCRD = regexp.MustCompile(`kind["']?\s*:\s*["']?` + crdKind)

// ErrSwitchedOff is part of the error for a chart that would probably yield CRDs with other values.
var ErrSwitchedOff = errors.New("with these values. These look like its switch")

func noCRDs(switches []string) error {
	if len(switches) == 0 {
		return fmt.Errorf(
			"%w, and no value looks like a switch for them; the project may ship them in a chart or a file of their own",
			manifest.ErrNoCRD,
		)
	}
	return fmt.Errorf("%w %w: %s", manifest.ErrNoCRD, ErrSwitchedOff, prose.List(switches, 8, len(switches)))
}
