package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/oneshot"
)

func newProtect(global *globalFlags) *cobra.Command {
	var level v1alpha1.Protect
	var ignoreMissing bool
	var release string
	cmd := &cobra.Command{
		Use:   "protect [CRD...]",
		Short: "Protect anyone's CRDs from pruning and deletion",
		Long: `Set the markers that keep Helm, Flux, Argo CD and wrangler from pruning a CRD, and the label on
which the chart's guard refuses to delete it. The spec and the owner stay as they are.`,
		Example: `  crd-manager protect widgets.example.com
  crd-manager protect --helm-release operator-system/operator`,
		RunE: func(cmd *cobra.Command, given []string) error {
			names, err := withCRDsOfRelease(cmd, global, given, release)
			if err != nil {
				return err
			}
			return forEachCRD(cmd, global, names, func(clients *kube.Clients, name string) (string, error) {
				level := level
				if !slices.Contains(given, name) && !cmd.Flags().Changed("level") {
					level = v1alpha1.ProtectPrune // the guard would fail the uninstall of a release that still has it
				}
				switch changed, err := oneshot.Protect(cmd.Context(), clients, name, level); {
				case apierrors.IsNotFound(err) && ignoreMissing:
					return "does not exist", nil
				case changed:
					return "protected", err
				default:
					return "protected already", err
				}
			})
		},
	}
	choiceVar(cmd.Flags(), &level, "level", "", "the protection to set", v1alpha1.ProtectDelete, v1alpha1.ProtectPrune)
	cmd.Flags().BoolVar(&ignoreMissing, "ignore-missing", false, "pass over CRDs that do not exist")
	cmd.Flags().StringVar(&release, "helm-release", "",
		"also protect each CRD of this release, given as NAMESPACE/NAME; at the level Prune unless --level is given")
	return cmd
}

func withCRDsOfRelease(cmd *cobra.Command, global *globalFlags, given []string, release string) ([]string, error) {
	switch namespace, name, _ := strings.Cut(release, "/"); {
	case release == "" && len(given) == 0:
		return nil, errors.New("nothing to protect: name a CRD, or pass --helm-release")
	case release == "":
		return given, nil
	case namespace == "" || name == "":
		return nil, fmt.Errorf("--helm-release %q: write NAMESPACE/NAME", release)
	}
	clients, _, err := global.connect(cmd.Context())
	if err != nil {
		return nil, err
	}
	names := slices.Clone(given)
	_, err = clients.EachCRD(cmd.Context(), func(crd *metav1.PartialObjectMetadata) {
		if marks.IsOfHelmRelease(&crd.ObjectMeta, release) && !slices.Contains(names, crd.Name) {
			names = append(names, crd.Name)
		}
	})
	if err == nil && len(names) == 0 {
		logrus.Warnf("The Helm release %s has no CRD", release)
	}
	return names, err
}

// forEachCRD prints a line for each CRD, and goes on past one that fails.
func forEachCRD(cmd *cobra.Command, global *globalFlags, names []string, do func(*kube.Clients, string) (string, error)) error {
	clients, _, err := global.connect(cmd.Context())
	if err != nil {
		return err
	}
	var failures []error
	for _, name := range names {
		done, err := do(clients, name)
		if err == nil {
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s: %s\n", name, done)
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", name, err))
		}
	}
	return errors.Join(failures...)
}
