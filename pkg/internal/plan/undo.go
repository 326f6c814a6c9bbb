package plan

import (
	"encoding/json"
	"errors"
	"slices"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// DecideUndo returns the decision that takes back a write of ours, given the CRD before it and as it
// was sent. What others have changed since then stays.
func DecideUndo(before, sent, live *CRD) (Decision, error) {
	undone, err := withChanges(contentOf(before), contentOf(sent), contentOf(live))
	if err != nil {
		return Decision{}, err
	}
	write := &CRD{ObjectMeta: *live.ObjectMeta.DeepCopy(), Spec: undone.Spec, Status: live.Status}
	write.Labels, write.Annotations, write.ManagedFields = undone.Labels, undone.Annotations, nil
	for _, name := range slices.Concat(compat.VersionNames(&before.Spec), compat.VersionNames(&live.Spec)) {
		if version, found := undone.Versions[name]; found && compat.FindVersion(&write.Spec, name) == nil {
			write.Spec.Versions = append(write.Spec.Versions, version)
		}
	}
	if compat.Equal(&write.Spec, &live.Spec) {
		return Decision{}, nil
	}
	return Decision{Action: Restore, Write: write, Continues: true}, nil
}

// ShowsWrite reports whether the live CRD has been through a write of ours, for when the answer to that was lost.
func ShowsWrite(before, sent, live *CRD) bool {
	if live.UID != before.UID || live.Generation == before.Generation {
		return false
	}
	unfenced := *live
	unfenced.Spec = *harm.Unfence(&live.Spec)
	undo, err := DecideUndo(before, sent, &unfenced)
	return err != nil || undo.Action != NoOp
}

// content is what a write sets, less any fence. Its versions are by name, since a merge patch replaces a list whole.
type content struct {
	Labels, Annotations map[string]string
	Spec                compat.Spec
	Versions            map[string]compat.Version
}

func contentOf(crd *CRD) content {
	c := content{Labels: crd.Labels, Annotations: crd.Annotations, Spec: *harm.Unfence(&crd.Spec), Versions: map[string]compat.Version{}}
	for _, version := range c.Spec.Versions {
		c.Versions[version.Name] = version
	}
	c.Spec.Versions = nil
	return c
}

// withChanges returns base with the changes that lead from one content to another.
func withChanges(base, from, to content) (changed content, err error) {
	baseText, baseErr := json.Marshal(base)
	fromText, fromErr := json.Marshal(from)
	toText, toErr := json.Marshal(to)
	patch, err := jsonpatch.CreateMergePatch(fromText, toText)
	if err = errors.Join(baseErr, fromErr, toErr, err); err != nil {
		return changed, err
	}
	text, err := jsonpatch.MergePatch(baseText, patch)
	if err == nil {
		err = json.Unmarshal(text, &changed)
	}
	return changed, err
}
