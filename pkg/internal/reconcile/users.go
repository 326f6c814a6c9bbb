package reconcile

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-manager/crd-manager/pkg/internal/kube/refusal"
	"github.com/crd-manager/crd-manager/pkg/internal/objects"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
)

const (
	searchTimeout = 15 * time.Second
	maxUsers      = 10
)

// nameUsers tells who still uses the versions that go, once for each source. It holds nothing, so
// what cannot be read is left out.
func (r *run) nameUsers(ctx context.Context, going []string) {
	if len(going) == 0 || r.Memory.usersNamed == r.Desired.Source.Digest() {
		return
	}
	spec := &r.stored.Spec
	_ = r.whileUnchanged(ctx, func(ctx context.Context) error {
		return r.Schedule.Limit(ctx, ScanWork, func() error {
			ctx, cancel := context.WithTimeout(ctx, searchTimeout)
			defer cancel()
			users, err := objects.Of(r.clients, r.stored).UsersOf(ctx, going)
			if err == nil || refusal.OfObject(err).Cause != refusal.Transient || ctx.Err() != nil {
				r.Memory.usersNamed = r.Desired.Source.Digest() // otherwise the next step asks again
			}
			if users == nil || err != nil {
				return err
			}
			dependents := r.dependents(ctx, spec.Group)
			for _, version := range going {
				kind := schema.GroupVersionKind{Group: spec.Group, Version: version, Kind: spec.Names.Kind}
				if note := usersNote(version, users[version], dependents[kind]); note != "" {
					note += ". " + r.Desired.ToKeepVersion(version, r.DryRun) + r.strandingNote(ctx, kind, users[version])
					r.result.note(note)
					r.Policy.VersionInUse(r.Desired.Name, note)
				}
			}
			return nil
		})
	})
}

// strandingNote is for those who accept the version's removal for the sake of a value, which also ends Helm's hold on it.
func (r *run) strandingNote(ctx context.Context, kind schema.GroupVersionKind, users objects.Users) string {
	releases, err := r.Helm.Needing(ctx, kind, users.HelmReleases.UnsortedList())
	if err != nil || len(releases) == 0 {
		return ""
	}
	var names []string
	for _, release := range releases {
		names = append(names, release.String())
	}
	slices.Sort(names)
	return fmt.Sprintf(`. If its removal is accepted, Helm cannot upgrade %s until you run "crd-manager migrate --helm-releases %s"`,
		prose.Few(names), r.Desired.Name)
}

func (r *run) dependents(ctx context.Context, group string) map[schema.GroupVersionKind]objects.Dependents {
	if r.SearchesCluster {
		r.clusterSearch.Do(func() { r.clusterDependents = objects.FindDependents(ctx, r.clients, r.clients.ListableResources(ctx)) })
		return r.clusterDependents
	}
	inGroup := slices.DeleteFunc(r.clients.ListableResources(ctx),
		func(resource schema.GroupVersionResource) bool { return resource.Group != group })
	return objects.FindDependents(ctx, r.clients, inGroup)
}

func usersNote(version string, users objects.Users, dependents objects.Dependents) string {
	var parts []string
	if count := users.Managers.Len(); count > 0 {
		parts = append(parts, "field managers "+prose.List(sets.List(users.Managers), maxUsers, count))
	}
	if dependents.Count > 0 {
		parts = append(parts,
			"the owner references of "+prose.List([]string{dependents.First}, 1, dependents.Count)+", which garbage collection can then not follow",
		)
	}
	if len(parts) == 0 {
		return ""
	}
	return fmt.Sprintf("the source does not serve %s, which was last used by %s", version, strings.Join(parts, "; "))
}
