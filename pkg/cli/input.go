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
	recursive, plainHTTP             bool
	validate                         string
	repo, release, namespace, caFile string
	values                           chart.ValueFlags
}

func (r *readFlags) addTo(flags *pflag.FlagSet) {
	flags.BoolVarP(&r.recursive, "recursive", "R", false, "read subfolders too")
	choiceVar(flags, &r.validate, "validate", "", "what a field that no CRD has leads to", "strict", "warn")
	flags.StringVar(&r.repo, "repo", "", "URL of the chart's repository")
	flags.StringVar(&r.release, "release", "", "the chart's release name (default: release-name)")
	flags.StringSliceVar(&r.values.Files, "values", nil, "file of values for the chart (repeatable)")
	flags.StringArrayVar(&r.values.Set, "set", nil, "KEY=VALUE for the chart, as Helm takes it (repeatable)")
	flags.StringArrayVar(&r.values.Strings, "set-string", nil, "like --set, for a value that is text")
	flags.StringArrayVar(&r.values.JSON, "set-json", nil, "like --set, for a value in JSON")
	flags.StringVar(&r.caFile, "ca-file", "", "CA certificates to trust for downloads, beside the system's")
	flags.BoolVar(&r.plainHTTP, "plain-http", false, "speak to a registry without TLS")
}

func (r *readFlags) addNamespaceTo(flags *pflag.FlagSet) {
	flags.StringVarP(&r.namespace, "namespace", "n", "", "the namespace of the chart's release (default: default)")
}

func (r *readFlags) environment(global *globalFlags) *source.Environment {
	return &source.Environment{
		Fetch: fetch.Options{Timeout: fetchTimeout, PlainHTTP: r.plainHTTP}, Logins: source.Logins{CAFile: r.caFile}.For,
		Cluster: global.cluster, Helm: global.helmReader,
	}
}

// argument is a source with all that the flags say of every one.
func (r *readFlags) argument(cmd *cobra.Command) (source.Argument, error) {
	merged, err := r.values.Merge()
	return source.Argument{
		Chart: chart.Options{Release: r.release, Namespace: r.namespace, Values: merged}, Recursive: r.recursive, Lenient: r.validate == "warn", Stdin: cmd.InOrStdin(),
	}, err
}

// locate finds a chart as Helm does: in --repo, at a path or an address, or as REPO/NAME.
func (r *readFlags) locate(name string) (chart, repo string, err error) {
	alias, chart, hasAlias := strings.Cut(name, "/")
	if _, missing := os.Stat(name); fetch.IsAddress(name) || name == "-" || missing == nil && (r.repo == "" || hasAlias) {
		return name, "", nil
	}
	if r.repo != "" || !hasAlias {
		return name, r.repo, nil
	}
	if repo, err = source.RepositoryURL(alias); repo == "" {
		return name, "", err
	}
	return chart, repo, err
}

// inputFlags name the CRDs that a command is given.
type inputFlags struct {
	readFlags
	files, helmReleases, exclude []string
	chart, version, digest       string
	filesFlag                    string
	// charts are those that read has come across.
	charts []helmupgrade.Chart
}

func (in *inputFlags) addTo(flags *pflag.FlagSet, name, shorthand, purpose string) {
	in.filesFlag = name
	flags.StringArrayVarP(&in.files, name, shorthand, nil, "CRD file, folder, chart, URL or -"+purpose+" (repeatable)")
	flags.StringVar(&in.chart, "chart", "", "Helm chart: a path, a URL, an oci:// reference, REPO/NAME, or a name in --repo")
	flags.StringVar(&in.version, "version", "", "the exact version of --chart")
	flags.StringVar(&in.digest, "digest", "", "sha256:... that the one file or chart must have")
	flags.StringArrayVar(&in.exclude, "exclude", nil, "name or glob of a CRD to leave out (repeatable)")
	in.readFlags.addTo(flags)
}

func (in *inputFlags) addHelmReleasesTo(flags *pflag.FlagSet) {
	flags.StringArrayVar(&in.helmReleases, "helm-release", nil,
		"NAMESPACE/NAME of a Helm release, with globs, for the CRDs in its chart's crds folder (repeatable)")
}

func (in *inputFlags) isGiven() bool { return len(in.files)+len(in.helmReleases) > 0 || in.chart != "" }

// sourceFlagNames are the flags that say something of a source on the command line.
var sourceFlagNames = []string{"chart", "version", "digest", "repo", "release", "values", "set", "set-string", "set-json", "recursive", "validate", "exclude"}

// refuseStray refuses a flag that would have no effect, since no source is given.
func (in *inputFlags) refuseStray(cmd *cobra.Command) error {
	if i := slices.IndexFunc(sourceFlagNames, cmd.Flags().Changed); i >= 0 && !in.isGiven() {
		return fmt.Errorf("--%s goes with --%s or --chart", sourceFlagNames[i], in.filesFlag)
	}
	return nil
}

func (in *inputFlags) read(ctx context.Context, cmd *cobra.Command, global *globalFlags) (*manifest.Set, error) {
	switch {
	case in.chart == "" && in.repo+in.version != "":
		return nil, errors.New("--repo and --version go with --chart")
	case in.digest != "" && len(in.files)+min(len(in.chart), 1) > 1:
		return nil, errors.New("--digest goes with one file or chart")
	}
	argument, err := in.argument(cmd)
	if err != nil {
		return nil, err
	}
	env, entries := in.environment(global), []source.Entry{}
	env.OnChart = func(files chart.Files) {
		in.charts = append(in.charts, helmupgrade.Chart{Files: files, Options: argument.Chart})
	}
	argument.Digest = in.digest
	for _, argument.Name = range in.files {
		entries = append(entries, env.Argument(argument))
	}
	if in.chart != "" {
		if argument.Name, argument.Repo, err = in.locate(in.chart); err != nil {
			return nil, err
		}
		argument.IsChart, argument.Version = true, in.version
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
		entries = append(entries, env.HelmReleases(pattern, in.namedReleases()...))
	}
	for i := range entries {
		entries[i].Lenient, entries[i].Exclude = argument.Lenient, in.exclude
	}
	return load(ctx, cmd, entries, source.Options{})
}

// namedReleases has the release whose chart is given, if there is one.
func (in *inputFlags) namedReleases() []cache.ObjectName {
	if in.chart == "" {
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
	for _, name := range slices.Concat(sourceFlagNames, []string{"namespace", "ca-file", "plain-http"}) {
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
