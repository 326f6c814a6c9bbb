package compat

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/utils/ptr"

	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
)

// maxEitherRules bounds the rules that one node gets for its pairs of an old and a new rule.
const maxEitherRules = 16

func sameRule(a, b apiextv1.ValidationRule) bool {
	return strings.TrimSpace(a.Rule) == strings.TrimSpace(b.Rule) &&
		ptr.Deref(a.OptionalOldSelf, false) == ptr.Deref(b.OptionalOldSelf, false)
}

func hasRule(rules apiextv1.ValidationRules, rule apiextv1.ValidationRule) bool {
	return slices.ContainsFunc(rules, func(other apiextv1.ValidationRule) bool { return sameRule(rule, other) })
}

// commonRules returns the rules of a that b has too, in a's wording.
func commonRules(a, b apiextv1.ValidationRules) apiextv1.ValidationRules {
	return slices.DeleteFunc(slices.Clone(a), func(rule apiextv1.ValidationRule) bool { return !hasRule(b, rule) })
}

// otherRules returns the rules of a that b lacks.
func otherRules(a, b apiextv1.ValidationRules) apiextv1.ValidationRules {
	return slices.DeleteFunc(slices.Clone(a), func(rule apiextv1.ValidationRule) bool { return hasRule(b, rule) })
}

// rules returns a node's new rules if they are held. The rules that they replace then stay in force,
// as "the old or the new".
func (c *comparer) rules(at site, live, desired, out *Schema) (held apiextv1.ValidationRules) {
	for _, rule := range otherRules(desired.XValidations, live.XValidations) {
		if c.findAt(at, RuleAdded, cmp.Or(rule.Message, rule.Rule)) {
			held = append(held, rule)
		}
	}
	if len(held) == 0 {
		return nil
	}
	replaced := otherRules(live.XValidations, desired.XValidations)
	mayCombine := c.Caution == EitherRule && len(replaced)*len(held) <= maxEitherRules
	out.XValidations = commonRules(desired.XValidations, live.XValidations)
	for _, rule := range replaced {
		combined := eitherRules(rule, held)
		if !mayCombine || combined == nil || allowsAnyOf(rule, desired.XValidations) {
			out.XValidations = append(out.XValidations, rule)
			continue
		}
		out.XValidations = append(out.XValidations, combined...)
		c.relaxed(at, true)
	}
	return held
}

// droppedRules keeps a rule that the desired node lacks, for as long as a held finding may be what replaces it.
func (c *comparer) droppedRules(at site, live, desired, out *Schema) {
	for _, rule := range otherRules(live.XValidations, desired.XValidations) {
		if anyMentions(at.heldRules, fieldName(at.path)) || c.holdsReplacement(at, rule) {
			out.XValidations = append(slices.Clip(out.XValidations), rule)
		} else {
			c.relaxed(at, true)
		}
	}
}

var validationKinds = []Kind{RequiredAdded, EnumAdded, BoundTightened, PatternChanged, FormatChanged, RuleAdded, SchemaChanged}

// holdsReplacement reports whether tighter validation is held at the rule's node, or at a field that the rule reads.
func (c *comparer) holdsReplacement(at site, rule apiextv1.ValidationRule) bool {
	for _, f := range c.findings {
		isBelow := slices.Contains(validationKinds, f.Kind) && slices.Contains(f.Versions, at.version) && at.path.Covers(f.Path())
		if isBelow && (f.Path() == at.path || f.Path() == at.path.Items() || mentions(rule, fieldName(f.Path()))) {
			return true
		}
	}
	return false
}

// fieldName is the last name in a path.
func fieldName(path fieldpath.Path) string {
	for _, step := range slices.Backward(path.Steps()) {
		if step.Kind == fieldpath.Field {
			return step.Name
		}
	}
	return ""
}

var selection = regexp.MustCompile(`\.\??(\w+)`)

func mentions(rule apiextv1.ValidationRule, field string) bool {
	return slices.ContainsFunc(selection.FindAllStringSubmatch(rule.Rule, -1), func(match []string) bool { return match[1] == field })
}

func anyMentions(rules apiextv1.ValidationRules, field string) bool {
	return slices.ContainsFunc(rules, func(rule apiextv1.ValidationRule) bool { return mentions(rule, field) })
}

// operand has line breaks, since a rule may end in a comment. Combined rules are found again by it.
func operand(rule apiextv1.ValidationRule) string {
	return "(\n" + strings.TrimSpace(rule.Rule) + "\n)"
}

// allowsAnyOf reports whether a rule has been combined with one of the others already.
func allowsAnyOf(rule apiextv1.ValidationRule, others apiextv1.ValidationRules) bool {
	return slices.ContainsFunc(others, func(other apiextv1.ValidationRule) bool { return strings.Contains(rule.Rule, operand(other)) })
}

// eitherRules pass an object that passes the old rule, or all the new ones. They are nil if no
// rule can say that, because the two disagree on the type of oldSelf.
func eitherRules(old apiextv1.ValidationRule, replacements apiextv1.ValidationRules) (combined apiextv1.ValidationRules) {
	readsOldSelf := func(rule apiextv1.ValidationRule) bool { return strings.Contains(rule.Rule, "oldSelf") }
	isOptional := func(rule apiextv1.ValidationRule) bool { return ptr.Deref(rule.OptionalOldSelf, false) }
	for _, next := range replacements {
		if readsOldSelf(old) && readsOldSelf(next) && isOptional(old) != isOptional(next) {
			return nil
		}
		either := apiextv1.ValidationRule{
			Rule: operand(old) + " || " + operand(next), Message: messageOf(old), Reason: old.Reason, FieldPath: old.FieldPath,
		}
		if messageOf(next) != either.Message {
			either.Message += "; or else: " + messageOf(next)
		}
		if isOptional(old) || isOptional(next) {
			either.OptionalOldSelf = new(true)
		}
		combined = append(combined, either)
	}
	return combined
}

func messageOf(rule apiextv1.ValidationRule) string {
	return strings.Join(strings.Fields(cmp.Or(rule.Message, "failed rule: "+rule.Rule)), " ")
}

// HasRules reports whether any version has a CEL rule.
func HasRules(spec *Spec) (found bool) {
	for _, version := range spec.Versions {
		fieldpath.Walk(RootSchema(spec, version.Name), fieldpath.Root,
			func(_ fieldpath.Path, node *Schema) { found = found || len(node.XValidations) > 0 })
	}
	return found
}
