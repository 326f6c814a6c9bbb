package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/crd-manager/crd-manager/pkg/internal/helm"
	"github.com/crd-manager/crd-manager/pkg/internal/helmupgrade"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/source"
	"github.com/crd-manager/crd-manager/pkg/internal/source/chart"
	"github.com/crd-manager/crd-manager/pkg/internal/source/fetch"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

const fetchTimeout = 5 * time.Minute

// readFlags say how a command's sources are read.
type readFlags struct {
	recursive, plainHTTP, passCredentials bool
	validate                              string
	repo, release, namespace, caFile      string
	values                                chart.ValueFlags
}

func (r *readFlags) addTo(flags *pflag.FlagSet) {
	flags.BoolVarP(&r.recursive, "recursive", "R", false, "read subfolders too")
	choiceVar(flags, &r.validate, "validate", "", "what a field that no CRD has leads to", "strict", "warn")
	flags.StringVar(&r.repo, "repo", "", "URL of the chart's repository")
	flags.StringVar(&r.release, "release", "", "the chart's release; with no values given, its last ones count (default: release-name)")
	flags.StringSliceVar(&r.values.Files, "values", nil, "file of values for the chart (repeatable)")
	flags.StringArrayVar(&r.values.Set, "set", nil, "KEY=VALUE for the chart, as Helm takes it (repeatable)")
	flags.StringArrayVar(&r.values.Strings, "set-string", nil, "like --set, for a value that is text")
	flags.StringArrayVar(&r.values.JSON, "set-json", nil, "like --set, for a value in JSON")
	flags.StringArrayVar(&r.values.FromFiles, "set-file", nil, "like --set, for a value that a file holds")
	flags.StringArrayVar(&r.values.Literals, "set-literal", nil, "like --set, for a value that is taken as it is")
	flags.BoolVar(&r.passCredentials, "pass-credentials", false, "send a repository's login to the host of its archives too")
	flags.StringVar(&r.caFile, "ca-file", "", "CA certificates to trust for downloads, beside the system's")
	flags.BoolVar(&r.plainHTTP, "plain-http", false, "speak to a registry without TLS")
}

func (r *readFlags) addNamespaceTo(flags *pflag.FlagSet) {
	flags.StringVarP(&r.namespace, "namespace", "n", "", "the namespace of the chart's release (default: default)")
}

func (r *readFlags) environment(global *globalFlags) *source.Environment {
	return &source.Environment{
		Fetch:   fetch.Options{Timeout: fetchTimeout, PlainHTTP: r.plainHTTP},
		Logins:  &source.Logins{CAFile: r.caFile, PassCredentials: r.passCredentials},
		Cluster: global.cluster, Helm: global.helmReader,
	}
}

// argument is a source with all that the flags say of every one.
func (r *readFlags) argument(cmd *cobra.Command) (source.Argument, error) {
	merged, err := r.values.Merge()
	return source.Argument{
		Chart: chart.Options{
			Release: r.release, Namespace: r.namespace, Values: merged,
		},
		Recursive: r.recursive,
		Lenient:   r.validate == "warn",
		Stdin:     cmd.InOrStdin(),
	}, err
}

// locate finds a chart as Helm does: in --repo, at a path or an address, or as REPO/NAME.
func (r *readFlags) locate(argument source.Argument, name string) (_ source.Argument, err error) {
	argument.Name = name
	alias, chart, hasAlias := strings.Cut(name, "/")
	switch _, missing := os.Stat(name); {
	case fetch.IsAddress(name) || name == "-" || missing == nil && (r.repo == "" || hasAlias):
	case r.repo != "" || !hasAlias:
		argument.Repo = r.repo
	default:
		if argument.Repo, err = source.RepositoryURL(alias); argument.Repo != "" {
			argument.Name, argument.Alias = chart, alias
		}
	}
	return argument, err
}

func needsVersion(a source.Argument) bool {
	return a.Repo != "" || fetch.IsOCI(a.Name) && !fetch.HasTag(a.Name)
}

// withVersions gives each chart a version in turn, or else each that needs one to be found.
func withVersions(charts []source.Argument, versions []string) error {
	var takers []*source.Argument
	for i := range charts {
		a := &charts[i]
		if len(versions) == len(charts) || needsVersion(*a) {
			takers = append(takers, a)
		}
	}
	if len(versions) > 0 && len(versions) != len(takers) {
		return errors.New("give --version once for each chart, or once for each that is in a registry or a repository")
	}
	for i, version := range versions {
		takers[i].Version = version
	}
	return nil
}

// inputFlags name the CRDs that a command is given.
type inputFlags struct {
	readFlags
	files, kustomizations, chartNames, versions []string
	helmReleases, exclude                       []string
	digest, filesFlag                           string
	// charts are those that read has come across.
	charts []helmupgrade.Chart
}

func (in *inputFlags) addTo(flags *pflag.FlagSet, name, shorthand, purpose string) {
	in.filesFlag = name
	flags.StringArrayVarP(&in.files, name, shorthand, nil, "CRD file, folder, chart, URL or -"+purpose+" (repeatable)")
	flags.StringArrayVarP(&in.kustomizations, "kustomize", "k", nil, "folder with a kustomization"+purpose+" (repeatable)")
	flags.StringArrayVar(&in.chartNames, "chart", nil,
		"Helm chart: a path, a URL, an oci:// reference, REPO/NAME, or a name in --repo (repeatable)")
	flags.StringArrayVar(&in.versions, "version", nil, "the exact version of --chart; for several, in their order")
	flags.StringVar(&in.digest, "digest", "", "sha256:... that the one file or chart must have")
	flags.StringArrayVar(&in.exclude, "exclude", nil, "name or glob of a CRD to leave out (repeatable)")
	in.readFlags.addTo(flags)
}

func (in *inputFlags) addHelmReleasesTo(flags *pflag.FlagSet) {
	flags.StringArrayVar(&in.helmReleases, "helm-release", nil,
		"NAMESPACE/NAME of a Helm release, with globs, for the CRDs in its chart's crds folder (repeatable)")
}

func (in *inputFlags) isGiven() bool {
	return len(in.files)+len(in.kustomizations)+len(in.chartNames)+len(in.helmReleases) > 0
}

// sourceFlagNames are the flags that say something of a source on the command line.
var sourceFlagNames = []string{
	"kustomize", "chart", "version", "digest", "repo", "release", "values", "set", "set-string", "set-json", "set-file", "set-literal",
	"recursive", "validate", "exclude",
}

// refuseStray refuses a flag that would have no effect, since no source is given.
func (in *inputFlags) refuseStray(cmd *cobra.Command) error {
	if i := slices.IndexFunc(sourceFlagNames, cmd.Flags().Changed); i >= 0 && !in.isGiven() {
		return fmt.Errorf("--%s goes with --%s or --chart", sourceFlagNames[i], in.filesFlag)
	}
	return nil
}

func (in *inputFlags) read(ctx context.Context, cmd *cobra.Command, global *globalFlags) (*manifest.Set, error) {
	switch {
	case len(in.chartNames) == 0 && (in.repo != "" || len(in.versions) > 0):
		return nil, errors.New("--repo and --version go with --chart")
	case in.digest != "" && len(in.files)+len(in.kustomizations)+len(in.chartNames) > 1:
		return nil, errors.New("--digest goes with one file or chart")
	}
	argument, err := in.argument(cmd)
	if err != nil {
		return nil, err
	}
	if in.release != "" && len(in.chartNames) > 0 {
		reader, err := global.helmReader(ctx)
		if err == nil {
			argument.Chart, err = helmupgrade.WithLastValues(ctx, reader, argument.Chart)
		}
		if err != nil {
			return nil, err
		}
	}
	env, entries := in.environment(global), []source.Entry{}
	env.OnChart = func(files chart.Files) {
		in.charts = append(in.charts, helmupgrade.Chart{Files: files, Options: argument.Chart})
	}
	argument.Digest = in.digest
	arguments, err := in.arguments(argument)
	if err != nil {
		return nil, err
	}
	for _, argument := range arguments {
		entries = append(entries, env.Argument(argument))
	}
	if len(entries) > 0 {
		entries = []source.Entry{source.Together(entries)}
	}
	for _, text := range in.helmReleases {
		pattern, err := helm.ParsePattern(text)
		if err != nil {
			return nil, fmt.Errorf("--helm-release %w", err)
		}
		entries = append(entries, in.environment(global).HelmReleases(pattern, in.namedReleases()...))
	}
	for i := range entries {
		entries[i].Lenient, entries[i].Exclude = argument.Lenient, in.exclude
	}
	return load(ctx, cmd, entries, source.Options{})
}

// arguments returns the files, the kustomizations and the charts, each with what common has.
func (in *inputFlags) arguments(common source.Argument) (all []source.Argument, err error) {
	for i, name := range slices.Concat(in.files, in.kustomizations) {
		argument := common
		argument.Name, argument.IsKustomization = name, i >= len(in.files)
		all = append(all, argument)
	}
	common.IsChart = true
	charts := make([]source.Argument, len(in.chartNames))
	for i, name := range in.chartNames {
		if charts[i], err = in.locate(common, name); err != nil {
			return nil, err
		}
	}
	err = withVersions(charts, in.versions)
	return append(all, charts...), err
}

// namedReleases has the release whose chart is given, if there is one.
func (in *inputFlags) namedReleases() []cache.ObjectName {
	if len(in.chartNames) == 0 {
		return nil
	}
	return []cache.ObjectName{cache.NewObjectName(cmp.Or(in.namespace, metav1.NamespaceDefault), in.release)}
}

// load prints the warnings, which often say why there is an error.
func load(ctx context.Context, cmd *cobra.Command, entries []source.Entry, options source.Options) (*manifest.Set, error) {
	snapshot, err := source.Load(ctx, entries, options, nil)
	if err != nil {
		return nil, err
	}
	warn(cmd, snapshot.Warnings...)
	return &snapshot.Set, errors.Join(snapshot.Failures...)
}

func warn(cmd *cobra.Command, warnings ...string) []string {
	for _, warning := range warnings {
		cmd.PrintErrln("Warning:", warning)
	}
	return warnings
}

// asTyped returns the flags by which plan and apply would read the same source.
func (in *inputFlags) asTyped(cmd *cobra.Command) string {
	var words []string
	for _, file := range in.files {
		words = append(words, "-f", prose.ShellQuote(fetch.Redact(file)))
	}
	for _, name := range slices.Concat(sourceFlagNames, []string{"namespace", "ca-file", "plain-http", "pass-credentials"}) {
		flag := cmd.Flags().Lookup(name)
		given := []string{flag.Value.String()}
		if list, isList := flag.Value.(pflag.SliceValue); isList {
			given = list.GetSlice()
		}
		for i := 0; flag.Changed && i < len(given); i++ {
			words = append(words, "--"+name+"="+prose.ShellQuote(fetch.Redact(given[i])))
		}
	}
	return strings.Join(words, " ")
}

// requireOneInput asks for sources on the command line, or for one of the flags that name policies.
func requireOneInput(cmd *cobra.Command, policyFlags ...string) {
	sources := []string{"filename", "kustomize", "chart", "helm-release"}
	cmd.MarkFlagsOneRequired(slices.Concat(sources, policyFlags)...)
	for _, source := range sources {
		cmd.MarkFlagsMutuallyExclusive(append([]string{source}, policyFlags...)...)
	}
}
