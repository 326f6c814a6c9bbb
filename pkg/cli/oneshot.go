package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/backup"
	"github.com/crd-manager/crd-manager/pkg/internal/display"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/oneshot"
	"github.com/crd-manager/crd-manager/pkg/internal/reconcile"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/source"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
	"github.com/crd-manager/crd-manager/pkg/internal/source/policyfile"
)

// oneShot is what plan and apply share.
type oneShot struct {
	global *globalFlags
	dryRun bool
	strict bool
	// all and showValues lengthen the output.
	all, showValues bool
	backup          string
	noBackup        bool
	removeAfter     time.Duration

	sources                sourceFlags
	input                  inputFlags
	accept                 []string
	adopt                  v1alpha1.Adopt
	assumeNewer, rollback  bool
	policyFile, livePolicy string
	output                 format
}

func (o *oneShot) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	o.input.addTo(flags, "filename", "f", "")
	flags.StringVar(&o.policyFile, "policy-file", "", "file of CRDPolicies")
	choiceVar(flags, &o.adopt, "adopt", "", "with -f, when to take over an existing CRD", v1alpha1.AdoptNever, v1alpha1.AdoptIfUnclaimed, v1alpha1.AdoptAlways)
	flags.BoolVar(&o.assumeNewer, "assume-newer", false, "with -f, take the files to be newer than the live CRDs; what would harm an object is still held")
	flags.BoolVar(&o.rollback, "rollback", false, "with -f, go back to exactly these older files; what would harm an object is still held")
	flags.BoolVar(&o.noBackup, "no-backup", false, "take an accepted loss without saving the harmed objects, and even if they may not be read")
	cmd.MarkFlagsMutuallyExclusive("assume-newer", "rollback")
	flags.StringArrayVar(&o.accept, "accept", nil, "with -f, [CRD=]FINDING to apply once despite its harm; without CRD=, for every CRD given (repeatable)")
	removeAfterVar(flags, &o.removeAfter, 0)
	flags.BoolVar(&o.strict, "strict", false, "exit 1 unless every CRD is Current or only required, and none is behind its source")
	flags.BoolVar(&o.all, "all", false, "show every finding, path and object, where the text would give the first few")
	flags.BoolVar(&o.showValues, "show-values", false, "show the values that would be lost; they may be secret")
	o.sources.addTo(flags)
	o.output.addTo(cmd)
}

func (o *oneShot) run(cmd *cobra.Command, _ []string) error {
	// A closed terminal must end the command as a SIGTERM does, or it would leave its fence.
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGHUP)
	defer stop()
	o.input.namespace = o.sources.namespace
	jobs, err := o.readFiles(ctx, cmd)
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
	if !o.noBackup {
		o.backup = cmp.Or(o.backup, backup.DefaultFile(time.Now()))
	}
	var removeAfter *time.Duration
	if cmd.Flags().Changed("remove-after") {
		removeAfter = &o.removeAfter
	}
	report, err := oneshot.Run(ctx, clients, gitVersion, jobs, oneshot.Options{
		RemoveAfter: removeAfter,
		DryRun:      o.dryRun, Strict: o.strict, ShowValues: o.showValues, BackupFile: o.backup, Distribution: o.sources.givenDistribution(),
		Load: func(ctx context.Context, policy *v1alpha1.CRDPolicy) (*manifest.Set, error) {
			return o.loadPolicy(ctx, cmd, clients, policy)
		},
		Progress: display.Progress(cmd.ErrOrStderr()),
		Lost:     func(policy string, loss reconcile.Loss) { loss.Log(logrus.WithField("policy", policy)) },
	})
	if err != nil {
		return err
	}
	return cmp.Or(report.Err(), o.output.print(cmd.OutOrStdout(), display.NewRun(report, o.all), report.OK()))
}

// loadPolicy finds ConfigMaps in --namespace, or else where the policy's manager is.
func (o *oneShot) loadPolicy(ctx context.Context, cmd *cobra.Command, clients *kube.Clients, policy *v1alpha1.CRDPolicy) (*manifest.Set, error) {
	core, err := corev1.NewForConfig(clients.Config)
	if err != nil {
		return nil, err
	}
	managers, _, _ := strings.Cut(policy.Status.ServedBy, "/")
	env := o.input.environment(clients.Contact)
	env.BundleDir, env.Bundles, env.ConfigMaps = o.sources.bundleDir, o.global.bundles, core.ConfigMaps(cmp.Or(o.sources.namespace, managers, o.sources.namespaceOrDefault()))
	set, err := load(ctx, cmd, env.Entries(policy.Spec.Sources))
	if source.IsOutOfReach(err) {
		return nil, oneshot.OutOfReachError{Err: err}
	}
	return set, err
}

// readFiles needs no cluster but for a chart, so that bad input is told first.
func (o *oneShot) readFiles(ctx context.Context, cmd *cobra.Command) (jobs []oneshot.Job, err error) {
	if o.input.isGiven() {
		set, err := o.input.read(ctx, cmd, o.global.kubeVersion)
		if err != nil {
			return nil, err
		}
		accept, err := acceptByCRD(o.accept, set.CRDs)
		rule := v1alpha1.Rule{Adopt: o.adopt, AssumeNewer: &o.assumeNewer, Rollback: &o.rollback}
		return []oneshot.Job{oneshot.FilesJob(set, rule, accept)}, err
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

// acceptByCRD parses --accept. Ids that name no CRD are under the empty name.
func acceptByCRD(ids []string, crds []*manifest.CRD) (map[string][]string, error) {
	accepted := map[string][]string{}
	for _, id := range ids {
		crd := ""
		if name, rest, found := strings.Cut(id, "="); found && !strings.Contains(name, ":") {
			crd, id = name, rest
			if !slices.ContainsFunc(crds, func(given *manifest.CRD) bool { return given.Name == crd }) {
				return nil, fmt.Errorf("--accept: the files define no CRD %q", crd)
			}
		}
		if _, err := compat.ParseAccepted([]string{id}); err != nil {
			return nil, fmt.Errorf("--accept: %w", err)
		}
		accepted[crd] = append(accepted[crd], id)
	}
	return accepted, nil
}
