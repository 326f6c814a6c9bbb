package compat

import (
	"slices"

	"k8s.io/apimachinery/pkg/version"

	"github.com/crd-manager/crd-manager/pkg/internal/fieldpath"
)

// Gap is a version that a live CRD does not serve, or a field whose value it would prune.
type Gap struct {
	Version string
	// Field is empty when the whole version is missing.
	Field string
}

// ID names the gap in the manner of a finding.
func (g Gap) ID() string {
	if g.Field == "" {
		return "VersionMissing:" + g.Version
	}
	return "FieldMissing:" + g.Field
}

func (g Gap) String() string {
	switch {
	case g.Field == "":
		return "version " + g.Version
	case g.Version == "":
		return "field " + g.Field
	}
	return "field " + g.Field + " in " + g.Version
}

// Gaps returns what a client written against want would miss in live.
func Gaps(live, want *Spec) []Gap {
	var gaps []Gap
	compare := func(have, wanted string) {
		if live.PreserveUnknownFields {
			return
		}
		for _, path := range fieldpath.Lacking(RootSchema(live, have), RootSchema(want, wanted)) {
			if gap := (Gap{Version: have, Field: path.String()}); !slices.Contains(gaps, gap) {
				gaps = append(gaps, gap)
			}
		}
	}
	for _, name := range ServedVersions(want) {
		if found := FindVersion(live, name); found == nil || !found.Served {
			gaps = append(gaps, Gap{Version: name})
		} else {
			compare(name, name)
		}
	}
	// Without a webhook every write is pruned to the storage version, so a newer version is of
	// no use for its own fields until storage has moved to it.
	stored, wanted := StorageVersion(live), StorageVersion(want)
	if !HasWebhook(live) && FindVersion(live, wanted) != nil && version.CompareKubeAwareVersionStrings(wanted, stored) > 0 {
		compare(stored, wanted)
	}
	return gaps
}

// FieldGaps returns the fields that live would prune: at any of the versions or, if none is
// named, at every version that it serves.
func FieldGaps(live *Spec, versions []string, fields []fieldpath.Path) []Gap {
	var gaps []Gap
	for _, field := range fields {
		keeps := func(name string) bool {
			schema := RootSchema(live, name)
			return schema != nil && (live.PreserveUnknownFields || fieldpath.Keeps(schema, field))
		}
		lacking := slices.IndexFunc(versions, func(name string) bool { return !keeps(name) })
		switch {
		case lacking >= 0:
			gaps = append(gaps, Gap{Version: versions[lacking], Field: field.String()})
		case !slices.ContainsFunc(ServedVersions(live), keeps):
			gaps = append(gaps, Gap{Field: field.String()})
		case !HasWebhook(live) && !keeps(StorageVersion(live)):
			gaps = append(gaps, Gap{Version: StorageVersion(live), Field: field.String()})
		}
	}
	return gaps
}
