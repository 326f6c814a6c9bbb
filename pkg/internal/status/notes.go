package status

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
)

const maxNotesOfAReason = 50

// RetiredNotes tell of CRDs that have the policy's label, and that it no longer lists.
func RetiredNotes(crds []string) []v1alpha1.Note {
	return notes(v1alpha1.NoteRetired, crds, func(crd string) string {
		return fmt.Sprintf(
			"%s is no longer in the policy, or its Helm release is uninstalled. It and its objects stay, with our marks, and nothing "+
				"updates or repairs it. "+
				`List it in a policy again, or take the marks off with "crd-manager release %s".`,
			crd,
			crd,
		)
	})
}

// ForbiddenNotes tell of API groups whose objects the manager may not read or rewrite.
func ForbiddenNotes(policy string, groups []string) []v1alpha1.Note {
	return notes(v1alpha1.NoteObjectsForbidden, groups, func(group string) string {
		return fmt.Sprintf(
			"The manager may not read and rewrite the objects of %s, so an update that removes or tightens anything there will be Blocked. %s",
			group, plan.Desired{Policy: policy}.ToGrantObjects("them"),
		)
	})
}

// SourceNotes tell what was passed over in the sources.
func SourceNotes(warnings []string) (notes []v1alpha1.Note) {
	for _, warning := range warnings[:min(len(warnings), maxNotesOfAReason)] {
		notes = append(notes, v1alpha1.Note{Reason: v1alpha1.NoteSourceWarning, Message: prose.Clip(warning, maxText)})
	}
	return notes
}

// ReleaseNotes tell of Helm releases whose CRDs are not all known.
func ReleaseNotes(all []v1alpha1.Note) []v1alpha1.Note {
	messages := map[string]string{}
	for _, note := range all {
		messages[note.Subject] = strings.TrimSpace(messages[note.Subject] + " " + note.Message)
	}
	return notes(v1alpha1.NoteReleaseIncomplete, slices.Collect(maps.Keys(messages)), func(release string) string {
		return prose.Clip(messages[release], 2*maxText)
	})
}

func notes(reason string, subjects []string, message func(subject string) string) (notes []v1alpha1.Note) {
	subjects = slices.Compact(slices.Sorted(slices.Values(subjects)))
	for i, subject := range subjects {
		if i == maxNotesOfAReason {
			return append(notes, v1alpha1.Note{Reason: reason, Message: "The same holds for " + prose.Few(subjects[i:]) + "."})
		}
		notes = append(notes, v1alpha1.Note{Reason: reason, Subject: subject, Message: message(subject)})
	}
	return notes
}
