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
	"time"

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

const (
	renderTimeout = 30 * time.Second
	crdKind       = "CustomResourceDefinition"
)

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
	Cluster
}

// Cluster is what templates can learn of one. What is empty is as in Helm's own libraries.
type Cluster struct {
	KubeVersion string
	// APIVersions has GROUP/VERSION and GROUP/VERSION/KIND.
	APIVersions []string
}

// ErrWithSecretValues takes the place of an error that might quote a value.
var ErrWithSecretValues = errors.New(`the chart does not render with the release's values; "helm upgrade --dry-run" says why`)

// Rendered is the part of a chart's output that may hold CRDs.
type Rendered struct {
	Version  string
	Files    []manifest.File
	Warnings []string
}

// Render is "helm template --include-crds". The templates can read neither the cluster nor the network.
func (files Files) Render(ctx context.Context, options Options) (*Rendered, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, renderTimeout, fmt.Errorf("rendering did not finish in %s", renderTimeout))
	defer cancel()
	var rendered *Rendered
	done := make(chan error, 1)
	go func() { // a template cannot be interrupted
		defer func() {
			if cause := recover(); cause != nil {
				done <- fmt.Errorf("the chart is malformed: %v", cause)
			}
		}()
		var err error
		if rendered, err = files.render(ctx, options); err == nil {
			err = rendered.settleWebhooks(options, func() (*Rendered, error) { return files.render(ctx, options) })
		}
		done <- err
	}()
	select {
	case err := <-done:
		if err != nil && options.HasSecretValues && !errors.Is(err, manifest.ErrNoCRD) {
			err = ErrWithSecretValues
		}
		return rendered, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (files Files) render(ctx context.Context, options Options) (*Rendered, error) {
	chart, err := loader.LoadFiles(files)
	if err != nil {
		return nil, err
	}
	capabilities := common.DefaultCapabilities.Copy()
	if options.KubeVersion != "" {
		version, err := common.ParseKubeVersion(options.KubeVersion)
		if err != nil {
			return nil, fmt.Errorf("the Kubernetes version: %w", err)
		}
		capabilities.KubeVersion = *version
	}
	if len(options.APIVersions) > 0 {
		capabilities.APIVersions = options.APIVersions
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
	var output map[string]string
	if !options.OnlyFolders {
		if output, err = renderTemplates(ctx, chart, given, options, capabilities); err != nil {
			return nil, err
		}
	}
	rendered := &Rendered{Version: chart.Metadata.Version}
	if err := rendered.collect(chart, output); err != nil {
		return nil, err
	}
	if len(rendered.Files) == 0 {
		return nil, noCRDs(switches)
	}
	return rendered, nil
}

func renderTemplates(ctx context.Context, chart *helmchart.Chart, given common.Values, options Options, cluster *common.Capabilities) (map[string]string, error) {
	dropFetchingSchemas(chart)
	values, err := commonutil.ToRenderValues(chart, given, common.ReleaseOptions{
		Name: cmp.Or(options.Release, "release-name"), Namespace: cmp.Or(options.Namespace, "default"),
		Revision: max(options.Revision, 1), IsInstall: options.Revision == 0, IsUpgrade: options.Revision > 0,
	}, cluster)
	if err != nil {
		return nil, err
	}
	// An Engine without a client finds nothing with lookup, and resolves no names.
	return engine.Engine{}.RenderWithContext(ctx, chart, values)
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
func (r *Rendered) collect(chart *helmchart.Chart, output map[string]string) error {
	isOnlyFolders := output == nil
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
		return fmt.Errorf("%w, and no value looks like a switch for them; the project may ship them in a chart or a file of their own", manifest.ErrNoCRD)
	}
	return fmt.Errorf("%w %w: %s", manifest.ErrNoCRD, ErrSwitchedOff, prose.List(switches, 8, len(switches)))
}
