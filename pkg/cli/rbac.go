package cli

import (
	"bytes"
	"errors"
	"io"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/yaml"

	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/oneshot"
)

func newRBAC(global *globalFlags) *cobra.Command {
	var (
		o                       = oneShot{global: global}
		form, account, subchart string
	)
	cmd := &cobra.Command{
		Use:   "rbac",
		Short: "Print the rights that a manager needs for the objects of a policy's CRDs",
		Long: `Print the chart's values, or a ClusterRole, with which a manager may read and rewrite the objects of
exactly the kinds that it keeps current. The chart works those out itself for the files that it can see.`,
		Example: `  crd-manager rbac --policy default >rights.yaml    # for helm upgrade --reset-then-reuse-values --values
  crd-manager rbac -f crds/ -o clusterrole --service-account crd-manager/crd-manager | kubectl apply -f -`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			subject, err := cache.ParseObjectName(account)
			if account != "" && (err != nil || subject.Namespace == "" || subject.Name == "" || form == "values") {
				return errors.New("--service-account takes NAMESPACE/NAME, and goes with -o clusterrole")
			}
			all, err := o.rights(cmd)
			if err != nil {
				return err
			}
			var documents []any
			names := sets.New[string]()
			for _, rights := range all {
				names.Insert(rights.CRDs...)
				if account == "" {
					documents = append(documents, rights.ClusterRole())
					continue
				}
				role, binding := rights.For(subject)
				documents = append(documents, role, binding)
			}
			if form != "values" {
				return printYAML(cmd.OutOrStdout(), documents)
			}
			var values any = map[string]map[string][]string{"rbac": {"objects": sets.List(names)}}
			hint := "# Add these to the release's values. For a parent chart, pass --subchart crd-manager.\n"
			if subchart != "" {
				values, hint = map[string]any{subchart: values}, "# Add these to the release's values.\n"
			}
			_, _ = io.WriteString(cmd.OutOrStdout(), hint) // the next write fails too
			return printYAML(cmd.OutOrStdout(), []any{values})
		},
	}
	flags := cmd.Flags()
	o.input.addTo(flags, "filename", "f", "")
	o.input.addHelmReleasesTo(flags)
	o.sources.addTo(flags)
	flags.StringVar(&o.livePolicy, "policy", "", "CRDPolicy in the cluster")
	flags.StringVar(&o.policyFile, "policy-file", "", "file of CRDPolicies")
	choiceVar(flags, &form, "output", "o", "what to print", "values", "clusterrole")
	flags.StringVar(&account, "service-account", "",
		"NAMESPACE/NAME of the manager's account, to bind the role to (default: label it for rbac.aggregate)")
	flags.StringVar(&subchart, "subchart", "", "put the values under this key, for a parent chart")
	requireOneInput(cmd, "policy-file", "policy")
	return cmd
}

func (o *oneShot) rights(cmd *cobra.Command) (all []oneshot.Rights, err error) {
	ctx := cmd.Context()
	o.input.namespace = o.sources.namespace
	jobs, err := o.readJobs(ctx, cmd)
	if err != nil {
		return nil, err
	}
	var clients *kube.Clients
	if !o.input.isGiven() {
		if clients, err = o.global.clients(); err != nil {
			return nil, err
		}
	}
	if o.livePolicy != "" {
		rights, err := oneshot.LiveRights(ctx, clients, o.livePolicy)
		return append(all, rights), err
	}
	for _, job := range jobs {
		if job.Files == nil {
			if job.Files, err = o.loadPolicy(ctx, cmd, clients, job.Policy); err != nil {
				return nil, err
			}
		}
		rights, err := oneshot.RightsOf(job, o.sources.givenDistribution())
		if err != nil {
			return nil, err
		}
		all = append(all, rights)
	}
	return all, nil
}

func printYAML(out io.Writer, documents []any) error {
	var texts [][]byte
	for _, document := range documents {
		text, err := yaml.Marshal(document)
		if err != nil {
			return err
		}
		texts = append(texts, text)
	}
	_, err := out.Write(bytes.Join(texts, []byte("---\n")))
	return err
}
