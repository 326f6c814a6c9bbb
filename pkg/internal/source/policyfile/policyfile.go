// Package policyfile reads CRDPolicies from files, and judges them as the API server would.
package policyfile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/crd-manager/crd-manager/crds"
	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/validate"
	"github.com/crd-manager/crd-manager/pkg/internal/source"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// Read returns the policies in a file, a folder, or standard input for "-". No defaults are filled in.
func Read(ctx context.Context, path string, stdin io.Reader) ([]*v1alpha1.CRDPolicy, error) {
	files, err := manifest.ReadPaths([]string{path}, stdin)
	if err != nil {
		return nil, fmt.Errorf("policy file: %w", err)
	}
	return decode(ctx, path, files)
}

// BuiltIn returns the policy named "default".
func BuiltIn(ctx context.Context) (*v1alpha1.CRDPolicy, error) {
	const name = "default-policy.yaml"
	data, err := fs.ReadFile(crds.Files, name)
	if err != nil {
		return nil, err
	}
	policies, err := decode(ctx, name, []manifest.File{{Name: name, Data: data}})
	if err != nil {
		return nil, err
	}
	return policies[0], nil
}

func decode(ctx context.Context, what string, files []manifest.File) ([]*v1alpha1.CRDPolicy, error) {
	definition, err := source.PolicyCRD()
	if err != nil {
		return nil, err
	}
	schema, err := validate.New(compat.RootSchema(definition.Spec(), v1alpha1.SchemeGroupVersion.Version))
	if err != nil {
		return nil, err
	}
	var policies []*v1alpha1.CRDPolicy
	for _, file := range files {
		err := file.Documents(func(doc manifest.Document) error {
			policy, err := decodePolicy(ctx, doc, schema)
			if err != nil {
				return err
			}
			if slices.ContainsFunc(policies, func(other *v1alpha1.CRDPolicy) bool { return other.Name == policy.Name }) {
				return fmt.Errorf("policy %s is defined twice", policy.Name)
			}
			policies = append(policies, policy)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	if len(policies) == 0 {
		return nil, fmt.Errorf("%s: holds no CRDPolicy", what)
	}
	return policies, nil
}

func decodePolicy(ctx context.Context, doc manifest.Document, schema *validate.Schema) (*v1alpha1.CRDPolicy, error) {
	if doc.GroupVersionKind() != v1alpha1.SchemeGroupVersion.WithKind("CRDPolicy") {
		return nil, fmt.Errorf("apiVersion %q and kind %q: a policy has %q and \"CRDPolicy\"", doc.APIVersion, doc.Kind,
			v1alpha1.SchemeGroupVersion)
	}
	policy, err := manifest.DecodeStrict[v1alpha1.CRDPolicy](doc)
	if err != nil {
		return nil, err
	}
	if problems := validation.IsDNS1123Subdomain(policy.Name); len(problems) > 0 {
		return nil, fmt.Errorf("metadata.name %q: %s", policy.Name, strings.Join(problems, "; "))
	}
	var object validate.Object
	if err := json.Unmarshal(doc.JSON, &object); err != nil {
		return nil, err
	}
	delete(object, "status")
	invalid, byRules := schema.Validate(ctx, schema.Read(object))
	if len(invalid) == 0 {
		invalid = byRules // rules that ran on a malformed object only add noise
	}
	if len(invalid) > 0 {
		return nil, errors.New(strings.ReplaceAll(invalid.ToAggregate().Error(), "<nil>: ", ""))
	}
	return policy, nil
}

// HasPolicy reports whether one of a file's documents is a CRDPolicy.
func HasPolicy(file manifest.File) (found bool) {
	_ = file.Documents(func(doc manifest.Document) error { // Read tells what is wrong with the file
		found = found || doc.GroupVersionKind().Kind == "CRDPolicy"
		return nil
	})
	return found
}
