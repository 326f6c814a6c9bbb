package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/crd-manager/crd-manager/pkg/internal/helm"
	"github.com/crd-manager/crd-manager/pkg/internal/helmupgrade"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"

	"github.com/spf13/cobra"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/display"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/oneshot"
	"github.com/crd-manager/crd-manager/pkg/internal/source"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
	"github.com/crd-manager/crd-manager/pkg/internal/source/policyfile"
)

// planHeapBytes has garbage collected sooner, since comparing very large CRDs makes much. It is a soft limit.
const planHeapBytes = 190 << 20

// oneShot is what plan and apply share.
type oneShot struct {
	engineFlags
	global         *globalFlags
	dryRun, strict bool

	sources                sourceFlags
	input                  inputFlags
	policyFile, livePolicy string
	output                 format
	// forecasts is set if Helm's part is looked at too, and effects are what was found.
	forecasts bool
	effects   []helm.Effect
}

func (o *oneShot) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	o.input.addTo(flags, "filename", "f", "")
	o.input.addHelmReleasesTo(flags)
	o.engineFlags.addTo(cmd)
	flags.StringVar(&o.policyFile, "policy-file", "", "file of CRDPolicies")
	flags.BoolVar(&o.strict, "strict", false,
		"exit 1 unless every CRD is Current or only required, and none is behind its source or left unchecked")
	o.sources.addTo(flags)
	o.output.addTo(cmd, "markdown")
}

func (o *oneShot) run(cmd *cobra.Command, crds []string) error {
	// A closed terminal must end the command as a SIGTERM does, or it would leave its fence.
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGHUP)
	defer stop()
	if o.dryRun && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(planHeapBytes)
	}
	o.input.namespace, o.forecasts = o.sources.namespace, true
	jobs, err := o.readJobs(ctx, cmd)
	if err != nil {
		return err
	}
	clients, gitVersion, err := o.global.connect(ctx)
	if err != nil {
		return err
	}
	if len(jobs) == 0 {
		job, err := oneshot.LiveJob(ctx, clients, o.livePolicy)
		if err != nil {
			return err
		}
		jobs = append(jobs, job)
	}
	options := o.options(cmd)
	options.DryRun, options.Strict, options.Distribution, options.Helm = o.dryRun, o.strict, o.sources.givenDistribution(),
		o.global.connection.helm
	options.Load = func(ctx context.Context, policy *v1alpha1.CRDPolicy) (*manifest.Set, error) {
		return o.loadPolicy(ctx, cmd, clients, policy)
	}
	report, err := oneshot.Run(ctx, clients, gitVersion, jobs, options)
	if err != nil {
		return err
	}
	shown := display.NewRun(report, display.View{All: o.all || o.showValues, Only: crds, TakesCRDs: o.dryRun})
	if len(crds) > 0 && len(shown.CRDs) == 0 {
		return fmt.Errorf("the plan has no CRD %s; give a full name, such as widgets.example.com, or a glob", prose.Few(crds))
	}
	if o.dryRun {
		shown = shown.WithHelm(o.effects, o.strict)
	}
	return cmp.Or(report.Err(), o.output.print(cmd.OutOrStdout(), shown, shown.OK))
}

// loadPolicy finds ConfigMaps in --namespace, or else where the policy's manager is.
func (o *oneShot) loadPolicy(
	ctx context.Context, cmd *cobra.Command, clients *kube.Clients, policy *v1alpha1.CRDPolicy,
) (*manifest.Set, error) {
	core, err := corev1.NewForConfig(clients.Config)
	if err != nil {
		return nil, err
	}
	managers, _, _ := strings.Cut(policy.Status.ServedBy, "/")
	env := o.input.environment(o.global)
	env.BundleDir, env.Bundles, env.ConfigMaps = o.sources.bundleDir, o.global.bundles, core.ConfigMaps(
		cmp.Or(o.sources.namespace, managers, o.sources.namespaceOrDefault()),
	)
	set, err := load(ctx, cmd, env.Entries(policy.Spec.Sources), source.Options{
		Ignores: func(crd string) bool { return plan.Ignores(policy.Spec.Rules, crd) },
	})
	if source.IsOutOfReach(err) {
		return nil, oneshot.OutOfReachError{Err: err}
	}
	return set, err
}

// readJobs needs no cluster but for a chart, so that bad input is told first.
func (o *oneShot) readJobs(ctx context.Context, cmd *cobra.Command) (jobs []oneshot.Job, err error) {
	if o.input.isGiven() {
		job, err := o.readInput(ctx, cmd)
		return []oneshot.Job{job}, err
	}
	if cmd.Flags().Changed("adopt") || o.assumeNewer || o.rollback || len(o.accept) > 0 {
		return nil, errors.New("--assume-newer, --rollback, --adopt and --accept go with -f; a policy has rules for them")
	}
	if err := o.input.refuseStray(cmd); err != nil {
		return nil, err
	}
	if o.policyFile == "" {
		return nil, nil
	}
	policies, err := policyfile.Read(cmd.Context(), o.policyFile, cmd.InOrStdin())
	for _, policy := range policies {
		jobs = append(jobs, oneshot.PolicyJob(policy))
	}
	return jobs, err
}

func (o *oneShot) readInput(ctx context.Context, cmd *cobra.Command) (oneshot.Job, error) {
	set, readErr := o.input.read(ctx, cmd, o.global)
	if readErr != nil && !errors.Is(readErr, manifest.ErrNoCRD) {
		return oneshot.Job{}, readErr
	}
	creates := map[string]string{}
	for i := 0; o.forecasts && i < len(o.input.charts); i++ {
		given := o.input.charts[i]
		given.CRDs = set.CRDs
		forecast, err := helmupgrade.Foresee(ctx, o.global.connection.clients, o.global.connection.helm, given)
		if err != nil {
			return oneshot.Job{}, err
		}
		o.effects, set.Notes = append(o.effects, forecast.Effects...), append(set.Notes, forecast.Notes...)
		maps.Copy(creates, forecast.Creates)
		// A chart may have its CRDs only with the values of its release, and it may have dropped the last one.
		if readErr != nil && o.dryRun && len(o.input.charts) == 1 && len(forecast.Next)+len(forecast.Effects) > 0 {
			set.CRDs, readErr = forecast.Next, nil
		} else if o.dryRun && len(given.Options.Values) == 0 && len(o.input.exclude) == 0 {
			set.CRDs = append(set.CRDs, slices.DeleteFunc(forecast.Next, func(next *manifest.CRD) bool {
				return slices.ContainsFunc(set.CRDs, func(crd *manifest.CRD) bool { return crd.Name == next.Name })
			})...)
		}
	}
	if readErr != nil {
		return oneshot.Job{}, readErr
	}
	accept, err := acceptByCRD(o.accept, set.CRDs)
	job := oneshot.FilesJob(set, o.rule(cmd), accept)
	job.HelmCreates = creates
	return job, err
}
