package plan

import (
	"cmp"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/crd-manager/crd-manager/pkg/internal/kube/refusal"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

// Holds reports whether the finding stands in the update's way until it is accepted.
func (f Finding) Holds() bool { return f.Backward || f.Harm != nil }

// IsStuck reports whether objects hold the update in a way that no rule can accept.
func (f Finding) IsStuck() bool { return f.Harm != nil && f.Harm.Effect == harm.CannotBeRewritten }

// Tally is the harm that holds the finding, or else its accepted loss. It may be nil.
func (f Finding) Tally() *harm.Tally { return cmp.Or(f.Harm, f.Loss) }

var consequences = map[harm.Effect]string{
	harm.LosesValue: "would lose a value", harm.ChangesValue: "may read back another value",
	harm.BecomesInvalid: "would be invalid", harm.CannotBeRewritten: "could not be rewritten, being invalid",
}

// Sentence completes "the update ...", with the worst harm that it would do.
func (f Finding) Sentence() string {
	tally := f.Tally()
	if tally == nil {
		return f.Phrase()
	}
	where, worst := "", 0
	if paths := tally.Paths(); len(paths) != 1 || paths[0] != f.Path() {
		where = " at " + prose.Few(paths)
	}
	for _, place := range tally.Places {
		if place.Effect != tally.Effect {
			return fmt.Sprintf("%s, so %s would be harmed, and at least %d %s%s", f.Phrase(), prose.Count(tally.Count, "object"),
				worst, consequences[tally.Effect], where)
		}
		worst = max(worst, place.Count)
	}
	return fmt.Sprintf("%s, so %s %s%s", f.Phrase(), prose.Count(tally.Count, "object"), consequences[tally.Effect], where)
}

func holding(findings []Finding) []Finding {
	return slices.DeleteFunc(slices.Clone(findings), func(f Finding) bool { return !f.Holds() })
}

func andOthers(held []Finding) string {
	if len(held) == 1 {
		return ""
	}
	return fmt.Sprintf(` It is held by %s too; "crd-manager plan" lists all.`, prose.Count(len(held)-1, "other finding"))
}

func harmMessage(desired Desired, findings []Finding) string {
	held := holding(findings)
	first := held[0]
	step := ", or " + desired.toAccept(first.Accept)
	if first.IsStuck() {
		step = ", through a version that takes them as they are"
		if err := first.Harm.Refusal; err != nil {
			step += " (" + refusal.OfObject(apierrors.NewInvalid(schema.GroupKind{}, "", field.ErrorList{err})).Reason + ")"
		}
	}
	return fmt.Sprintf("The update %s (%s). Change the objects%s.%s", first.Sentence(),
		prose.List(first.Harm.Objects, 1, first.Harm.Count), step, andOthers(held))
}

func backwardAdvice(desired Desired, findings []Finding) string {
	held := holding(findings)
	return fmt.Sprintf("The source %s; to do that, %s.%s", held[0].Sentence(), desired.toAccept(held[0].Accept), andOthers(held))
}

func rollbackAdvice(desired Desired, findings []Finding) string {
	held := holding(findings)
	return fmt.Sprintf("The source %s.%s To go back to exactly that source, %s; what would harm an object is still held.",
		held[0].Sentence(), andOthers(held), desired.toRollBack())
}
