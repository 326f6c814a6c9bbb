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

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/gate"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/oneshot"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// The kubelet reads no more of a termination log.
const terminationLogLimit = 4096

type waitFlags struct {
	fields, policies []string
	input            inputFlags
	revision         string
	timeout          time.Duration
	terminationLog   string
	failFast         bool
	thenApply        []string
	pod              string
}

func newWait(global *globalFlags) *cobra.Command {
	var f waitFlags
	cmd := &cobra.Command{
		Use:   "wait [CRD[/VERSION]...]",
		Short: "Wait until CRDs are usable",
		Long: `Wait until CRDs are usable, as an init container does for an operator. Naming CRDs and versions
needs no RBAC role and no manager.

Exits 0 when all is ready, 1 when the time is up, and 2 if there was no way to find out.`,
		Example: `  crd-manager wait volumereplications.replication.storage.openshift.io/v1alpha1
  crd-manager wait --field widgets.example.com:spec.size --timeout 0s
  crd-manager wait -f config/crd/bases
  crd-manager wait --policy default --timeout 5m`,
		RunE: func(cmd *cobra.Command, crds []string) error {
			err := f.wait(cmd, global, crds)
			if err != nil {
				f.writeTerminationLog(err)
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&f.fields, "field", nil, "CRD:PATH of a field that the live schema must have (repeatable)")
	f.input.addTo(flags, "filename", "f", ", whose versions and fields the live CRDs must have")
	f.input.addNamespaceTo(flags)
	f.input.addHelmReleasesTo(flags)
	flags.StringArrayVar(&f.policies, "policy", nil, "CRDPolicy that must be Ready (repeatable)")
	flags.StringVar(&f.revision, "revision", "", "revision of the policy that must have reached Ready")
	flags.DurationVar(&f.timeout, "timeout", 0, "give up after this long; 0s checks once (default: wait for ever)")
	flags.BoolVar(&f.failFast, "fail-fast", false, "give up once a policy says that a CRD needs a person")
	flags.StringArrayVar(&f.thenApply, "then-apply", nil,
		"file or folder of objects to apply when all is ready, by default in --namespace (repeatable)")
	flags.StringVar(&f.pod, "pod", "", "NAMESPACE/NAME/UID of the pod that gets an Event with the cause of a long wait")
	flags.StringVar(&f.terminationLog, "termination-log", "/dev/termination-log", "file that gets the reason for a failure, if it exists")
	return cmd
}

func (f *waitFlags) wait(cmd *cobra.Command, global *globalFlags, crds []string) error {
	requirements, err := f.requirements(cmd, global, crds)
	if err != nil {
		return err
	}
	config, err := global.config()
	if err != nil {
		return err
	}
	g, err := gate.New(config, requirements...)
	if err != nil {
		return err
	}

	clients, err := kube.New(config)
	if err != nil {
		return err
	}
	files, err := manifest.ReadPaths(f.thenApply, cmd.InOrStdin())
	if err != nil {
		return err
	}
	objects, err := oneshot.ReadObjects(files)
	if err != nil {
		return err
	}
	if err := f.waitFor(cmd, g, clients); err != nil {
		return err
	}
	for _, object := range objects {
		if err := oneshot.ApplyObject(cmd.Context(), clients, object, cmp.Or(f.input.namespace, metav1.NamespaceDefault)); err != nil {
			return err
		}
		logrus.Infof("Applied %s %s", object.GetKind(), object.GetName())
	}
	return nil
}

func (f *waitFlags) waitFor(cmd *cobra.Command, g *gate.Gate, clients *kube.Clients) (err error) {
	ctx, giveUp := context.WithCancelCause(cmd.Context())
	defer giveUp(nil)
	for i := 0; f.failFast && i < len(f.policies); i++ {
		go func() { giveUp(oneshot.AwaitStuck(ctx, clients, f.policies[i], f.revision)) }()
	}
	if pod := strings.Split(f.pod, "/"); f.pod != "" {
		reference := &corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod[0], Name: pod[1], UID: types.UID(pod[2])}
		go oneshot.TellPod(ctx, clients, reference, g.Check)
	}
	logrus.Infof("Waiting for %s", prose.Clip(g.String(), terminationLogLimit))
	switch {
	case !cmd.Flags().Changed("timeout"):
		err = g.Wait(ctx)
	case f.timeout == 0:
		err = g.Check(ctx)
	default:
		ctx, cancel := context.WithTimeoutCause(ctx, f.timeout, fmt.Errorf("gave up after %s", f.timeout))
		defer cancel()
		err = g.Wait(ctx)
	}
	switch {
	case err == nil:
		logrus.Info("Ready")
		return nil
	case errors.Is(err, gate.ErrUnknown):
		return err
	}
	return notReady{err}
}

func (f *waitFlags) requirements(cmd *cobra.Command, global *globalFlags, crds []string) (requirements []gate.Requirement, err error) {
	switch {
	case len(crds)+len(f.fields)+len(f.policies) == 0 && !f.input.isGiven():
		return nil, errors.New("nothing to wait for: name a CRD, or pass --field, -f, --chart, --helm-release or --policy")
	case f.revision != "" && len(f.policies) == 0:
		return nil, errors.New("--revision needs --policy")
	case f.failFast && len(f.policies) == 0:
		return nil, errors.New("--fail-fast needs --policy")
	case f.pod != "" && strings.Count(f.pod, "/") != 2:
		return nil, fmt.Errorf("--pod %q: write NAMESPACE/NAME/UID", f.pod)
	case f.timeout < 0:
		return nil, errors.New("--timeout cannot be negative")
	}
	if requirements, err = crdRequirements(crds, f.fields); err != nil {
		return nil, err
	}
	for _, policy := range f.policies {
		requirements = append(requirements, gate.Policy(policy).AtRevision(f.revision))
	}
	if !f.input.isGiven() {
		return requirements, f.input.refuseStray(cmd)
	}
	set, err := f.input.read(cmd.Context(), cmd, global)
	if err != nil {
		return nil, err
	}
	for _, note := range set.Notes {
		warn(cmd, note.Message)
	}
	if len(requirements)+len(set.CRDs) == 0 {
		return nil, errors.New("nothing to wait for: no CRD is known to be in the crds folder of those Helm releases")
	}
	for _, crd := range set.CRDs {
		requirements = append(requirements,
			gate.Manifests(&apiextv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: crd.Name}, Spec: *crd.Spec()}))
	}
	return requirements, nil
}

// crdRequirements makes one requirement of all that is said about a CRD, so that its fields are
// looked for at its versions.
func crdRequirements(crds, fields []string) (requirements []gate.Requirement, err error) {
	var names []string
	versions, paths := map[string][]string{}, map[string][]string{}
	note := func(crd string) string {
		name, version, hasVersion := strings.Cut(crd, "/")
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
		if hasVersion && !slices.Contains(versions[name], version) {
			versions[name] = append(versions[name], version)
		}
		return name
	}
	for _, crd := range crds {
		note(crd)
	}
	for _, field := range fields {
		crd, path, found := strings.Cut(field, ":")
		if !found {
			return nil, fmt.Errorf("--field %q: write CRD:PATH, as in widgets.example.com:spec.size", field)
		}
		name := note(crd)
		paths[name] = append(paths[name], path)
	}
	for _, name := range names {
		requirements = append(requirements, gate.CRD(name, versions[name]...).WithFields(paths[name]...))
	}
	return requirements, nil
}

// writeTerminationLog has "kubectl describe pod" show the reason. Outside a pod there is no such file.
func (f *waitFlags) writeTerminationLog(reason error) {
	file, err := os.OpenFile(f.terminationLog, os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return
	}
	defer file.Close()
	_, _ = file.WriteString(prose.Clip(reason.Error(), terminationLogLimit)) // it goes to standard error too
}
