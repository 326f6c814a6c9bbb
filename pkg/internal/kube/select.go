package kube

import (
	"context"
	"fmt"
	"path"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
)

// SelectedCRD is a CRD as it was listed.
type SelectedCRD struct {
	Name       string
	Generation int64
}

// SelectCRDs returns the CRDs that match any of the names or globs, or all if there are none. Absent
// are the expected ones that match too, and are not in the cluster. A pattern that matches nothing is an error.
func (c *Clients) SelectCRDs(ctx context.Context, patterns, expected []string) (live []SelectedCRD, absent []string, err error) {
	for _, pattern := range patterns {
		if _, err := path.Match(pattern, ""); err != nil {
			return nil, nil, fmt.Errorf("%q: %w", pattern, err)
		}
	}
	unused, all := sets.New(patterns...), sets.New[string]()
	selects := func(name string) bool {
		matching := Matching(patterns, name)
		unused.Delete(matching...)
		return len(matching) > 0 || len(patterns) == 0
	}
	_, err = c.EachCRD(ctx, func(crd *metav1.PartialObjectMetadata) {
		if all.Insert(crd.Name); selects(crd.Name) {
			live = append(live, SelectedCRD{crd.Name, crd.Generation})
		}
	})
	if err != nil {
		return nil, nil, fmt.Errorf("listing CRDs: %w", err)
	}
	absent = slices.DeleteFunc(slices.Clone(expected), func(name string) bool { return all.Has(name) || !selects(name) })
	if unused.Len() > 0 {
		return nil, nil, fmt.Errorf("no CRD matches %q; give a full name, such as widgets.example.com, or a glob", sets.List(unused)[0])
	}
	return live, absent, nil
}

// Namespaces returns the names of the cluster's namespaces.
func (c *Clients) Namespaces(ctx context.Context) (sets.Set[string], error) {
	list, err := c.Metadata.Resource(schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	names := sets.New[string]()
	for _, namespace := range list.Items {
		names.Insert(namespace.Name)
	}
	return names, nil
}

// Matching returns those of a command's names and globs that cover a CRD. A malformed one covers none.
func Matching(patterns []string, crd string) []string {
	return slices.DeleteFunc(slices.Clone(patterns), func(pattern string) bool {
		matches, _ := path.Match(pattern, crd)
		return !matches
	})
}
