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
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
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
				r.tellUsers(ctx, kind, users[version], dependents[kind])
			}
			return nil
		})
	})
}

// tellUsers also finds the Helm releases that need the version. Accepting its removal for the sake of a value ends their hold on it too.
func (r *run) tellUsers(ctx context.Context, kind schema.GroupVersionKind, users objects.Users, dependents objects.Dependents) {
	releases, _ := r.Helm.Needing(ctx, kind, users.HelmReleases.UnsortedList())
	names := sets.New[string]()
	for _, release := range releases {
		names.Insert(release.String())
	}
	if r.result.HelmReleases == nil {
		r.result.HelmReleases = map[string]sets.Set[string]{}
	}
	r.result.HelmReleases[kind.Version] = names

	note := usersNote(kind.Version, users, dependents)
	if note == "" {
		return
	}
	note += ". " + r.Desired.ToKeepVersion(kind.Version, r.DryRun)
	r.result.note(note)
	if len(names) > 0 {
		note += ". If its removal is accepted, " + plan.ToRepairReleases(r.Desired.Name, sets.List(names))
	}
	r.Policy.VersionInUse(r.Desired.Name, note)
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
