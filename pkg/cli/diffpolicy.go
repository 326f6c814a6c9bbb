package cli

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/source"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
	"github.com/crd-manager/crd-manager/pkg/internal/source/policyfile"
)

// readSide reads OLD or NEW. A file of policies stands for the CRDs of their sources.
func (f *diffFlags) readSide(cmd *cobra.Command, env *source.Environment, argument source.Argument) (*manifest.Set, error) {
	f.rules = nil
	var text bytes.Buffer
	argument.Stdin = io.TeeReader(argument.Stdin, &text)
	snapshot, err := source.Load(cmd.Context(), []source.Entry{env.Argument(argument)}, source.Options{}, nil)
	if err != nil {
		return nil, err
	}
	err = errors.Join(snapshot.Failures...)
	if info, missing := os.Stat(argument.Name); errors.Is(err, manifest.ErrNoCRD) &&
		(argument.Name == "-" || missing == nil && !info.IsDir()) {
		files, _ := manifest.ReadPaths([]string{argument.Name}, bytes.NewReader(text.Bytes())) // what fails here holds no policy
		if slices.ContainsFunc(files, policyfile.HasPolicy) {
			return f.readPolicies(cmd, *env, argument.Name, &text)
		}
	}
	warn(cmd, snapshot.Warnings...)
	return &snapshot.Set, err
}

func (f *diffFlags) readPolicies(cmd *cobra.Command, env source.Environment, name string, stdin io.Reader) (*manifest.Set, error) {
	policies, err := policyfile.Read(cmd.Context(), name, stdin)
	if err != nil {
		return nil, err
	}
	env.BundleDir, env.Bundles, env.OnChart = cmp.Or(f.bundleDir, filepath.Dir(name)), f.global.bundles, nil
	var sources []v1alpha1.Source
	for _, policy := range policies {
		if slices.ContainsFunc(policy.Spec.Sources, func(s v1alpha1.Source) bool { return s.ConfigMap != "" || s.HelmReleases != nil }) {
			return nil, fmt.Errorf(`policy %s has a source in the cluster, which diff does not read; use "plan --policy-file"`, policy.Name)
		}
		sources, f.rules = append(sources, policy.Spec.Sources...), append(f.rules, policy.Spec.Rules...)
	}
	return load(cmd.Context(), cmd, env.Entries(sources), source.Options{
		Ignores: func(crd string) bool { return plan.Ignores(f.rules, crd) },
	})
}
