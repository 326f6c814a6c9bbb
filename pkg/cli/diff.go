package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/diff"
	"github.com/crd-manager/crd-manager/pkg/internal/display"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/source"
	"github.com/crd-manager/crd-manager/pkg/internal/source/chart"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

const severityNever compat.Severity = "never"

type diffFlags struct {
	readFlags
	global    *globalFlags
	bundleDir string
	// rules are those of NEW, if that is a policy file.
	rules                                  []v1alpha1.Rule
	versions, apiVersions, objects, accept []string
	kubeVersion                            string
	failOn                                 compat.Severity
	all                                    bool
	output                                 format
}

func newDiff(global *globalFlags) *cobra.Command {
	f := diffFlags{global: global}
	cmd := &cobra.Command{
		Use:   "diff OLD NEW",
		Short: "Compare two sets of CRDs, with no cluster",
		Long: `Compare two sets of CRDs, with no cluster. Each is a file, a folder, a chart, a URL or a
file of CRDPolicies, and one may be -.
Each finding has a severity: loss (can lose values), breaking (breaks clients) or tightening.
Exits 1 if a finding that is not accepted reaches --fail-on, or if an API server would refuse a CRD. With --objects, only harm to those
manifests counts: a lost value is a loss, and becoming invalid is breaking.`,
		Example: `  git show main:crds/widgets.yaml | crd-manager diff - crds/widgets.yaml --fail-on breaking
  crd-manager diff old/ new/ --objects clusters/ -o markdown
  crd-manager diff operator operator --repo https://charts.example.com --version 1.8.0 --version 1.9.0`,
		Args: cobra.ExactArgs(2),
		RunE: f.run,
	}
	flags := cmd.Flags()
	f.addTo(flags)
	f.addNamespaceTo(flags)
	flags.StringSliceVar(&f.versions, "version", nil, "the exact version of a chart in a registry or repository; twice, for OLD and then NEW")
	flags.StringVar(&f.bundleDir, "bundle-dir", "", "folder that holds a policy file's directory sources (default: the file's own)")
	flags.StringVar(&f.kubeVersion, "kube-version", "", "the Kubernetes version that charts are rendered for")
	flags.StringSliceVarP(&f.apiVersions, "api-versions", "a", nil, "more API versions that charts are to see in the cluster")
	flags.StringArrayVar(&f.objects, "objects", nil, "file or folder of manifests to judge, subfolders too (repeatable)")
	flags.StringArrayVar(&f.accept, "accept", nil, "[CRD=]FINDING that is not to fail the command (repeatable)")
	choiceVar(flags, &f.failOn, "fail-on", "", "the least severity that makes it exit 1", compat.Tightening, compat.Breaking,
		compat.Loss, severityNever)
	flags.BoolVar(&f.all, "all", false, "show every finding, where the text would give a screenful")
	f.output.addTo(cmd, "markdown")
	return cmd
}

func (f *diffFlags) run(cmd *cobra.Command, names []string) error {
	if all := slices.Concat(names, f.objects); len(all)-len(slices.DeleteFunc(all, func(name string) bool { return name == "-" })) > 1 {
		return errors.New("only one of OLD, NEW and --objects can be standard input")
	}
	sides, warnings, err := f.readSides(cmd, names)
	if err != nil {
		return err
	}
	accepted, err := acceptByCRD(f.accept, slices.Concat(sides[0].CRDs, sides[1].CRDs))
	if err != nil {
		return err
	}
	result := diff.Compare(sides[0].CRDs, sides[1].CRDs, func(crd string) compat.Accepted {
		parsed, _ := compat.ParseAccepted(slices.Concat(accepted[""], accepted[crd])) // each is valid
		return append(parsed, plan.Accepts(f.rules, crd)...)
	})
	result.Validate(cmd.Context())
	if len(f.objects) > 0 {
		more, err := f.judge(cmd, result)
		if err != nil {
			return err
		}
		warnings = append(warnings, warn(cmd, more...)...)
	}
	ok := f.failOn == severityNever || !result.Reaches(f.failOn)
	shown := display.NewDiff(result, ok)
	shown.Skipped, shown.Warnings, shown.All = sides[0].Skipped+sides[1].Skipped, warnings, f.all
	return f.output.print(cmd.OutOrStdout(), shown, ok)
}

func (f *diffFlags) readSides(cmd *cobra.Command, names []string) (sides [2]*manifest.Set, warnings []string, err error) {
	argument, err := f.argument(cmd)
	if err != nil {
		return sides, nil, err
	}
	var arguments [2]source.Argument
	for i := range arguments {
		if arguments[i], err = f.locate(argument, names[i]); err != nil {
			return sides, nil, err
		}
	}
	versions := f.versions
	if len(versions) == 1 && !slices.ContainsFunc(arguments[:], func(a source.Argument) bool { return !needsVersion(a) }) {
		versions = append(versions, versions[0])
	}
	if withVersions(arguments[:], versions) != nil {
		return sides, nil, errors.New("give --version once, for a chart in a registry or repository, or twice, for OLD and NEW")
	}
	env := f.environment(nil)
	env.Cluster = func(context.Context) (chart.Cluster, error) {
		return chart.NoCluster(f.kubeVersion, f.apiVersions), nil
	}
	for i, argument := range arguments {
		isChart := false
		env.OnChart = func(chart.Files) { isChart = true }
		sides[i], err = f.readSide(cmd, env, argument)
		if sides[i] == nil {
			return sides, nil, err
		}
		// A warning or a switch means that OLD has CRDs, which were not read.
		if i == 0 && errors.Is(err, manifest.ErrNoCRD) && len(sides[i].Warnings) == 0 && !errors.Is(err, chart.ErrSwitchedOff) {
			sides[i].Warnings, err = append(sides[i].Warnings, warn(cmd, err.Error()+". So all of NEW is added")...), nil
		}
		// Helm would delete them all.
		if i == 1 && errors.Is(err, manifest.ErrNoCRD) && isChart && slices.ContainsFunc(sides[0].CRDs, (*manifest.CRD).IsTemplated) {
			sides[i].Warnings, err = append(sides[i].Warnings, warn(cmd, err.Error()+". So all of OLD is removed")...), nil
		}
		if err != nil {
			return sides, nil, err
		}
		warnings = append(warnings, sides[i].Warnings...)
	}
	return sides, warnings, nil
}

func (f *diffFlags) judge(cmd *cobra.Command, result *diff.Result) (warnings []string, err error) {
	files := manifest.Files{Keep: result.MayHoldObjects}
	for _, path := range f.objects {
		if err := files.AddObjects(path, cmd.InOrStdin()); err != nil {
			return nil, fmt.Errorf("--objects: %w", err)
		}
	}
	manifests, templates, err := diff.Manifests(files.List)
	if err == nil {
		err = result.Judge(cmd.Context(), manifests)
	}
	if err != nil {
		return nil, fmt.Errorf("--objects: %w", err)
	}
	if len(templates) > 0 {
		warnings = append(warnings, "templates are not judged; render them first: "+prose.Few(templates))
	}
	if result.Objects.Count == 0 {
		warnings = append(warnings, "--objects holds no manifest of these CRDs")
	}
	return warnings, nil
}
