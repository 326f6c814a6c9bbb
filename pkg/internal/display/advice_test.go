package display_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/oneshot"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/harm"
)

func TestFlagsThatGetPastAFinding(t *testing.T) {
	const acceptColour, noHarm = "--accept 'widgets.example.com=FieldRemoved:spec.colour", "No stored object would be"
	used, unused, stuck := removal("spec.colour", "default/a"), removal("spec.colour"), removal("spec.colour")
	stuck.Harm = tally(place("spec.size", harm.CannotBeRewritten, "default/a"))
	unread := blocked(widgets, backward(unused))
	unread.Unread = true
	for _, test := range []struct {
		name         string
		crd          oneshot.CRD
		has, hasNone string
	}{
		{"a loss", blocked(widgets, used, removal("spec.unused")), acceptColour, "=FieldRemoved:spec.unused"},
		{"objects that could not be read", unread, "Some objects could not be read.", noHarm},
		{"a source of unknown age", ofUnknownAge(widgets, unused), "--assume-newer", "--accept"},
		{"a loss under such a source", ofUnknownAge(widgets, used), acceptColour, noHarm},
		{"a loss that is accepted already", blocked(widgets, accepted(used)), "accepted", "--accept"},
		{"an object that cannot be rewritten", blocked(widgets, stuck), "The update is held.", "--accept"},
		{"a quote in a field's name", blocked(widgets, removal("spec.it's", "default/a")), `spec.it'\''s`, "accept:"},
	} {
		text := brief(applied(test.crd))
		assert.Contains(t, text, test.has, test.name)
		assert.NotContains(t, text, test.hasNone, test.name)
	}
}

// pastedRules reads the block that follows a heading, as the API server would after a paste.
func pastedRules(t *testing.T, text, heading string) []v1alpha1.Rule {
	t.Helper()
	_, block, found := strings.Cut(text, heading+"\n\n")
	require.True(t, found, text)
	block, _, _ = strings.Cut(block, "\n\n")
	var rules []v1alpha1.Rule
	require.NoError(t, yaml.UnmarshalStrict([]byte(block), &rules))
	return rules
}

func TestRulesThatGetPastAFinding(t *testing.T) {
	const policyFile = "the manager's --policy-file (the chart's policy.rules), " +
		"since edits to the live policy are undone at its next start"
	for origin, headings := range map[plan.Origin]struct{ accept, assumeNewer string }{
		plan.FromPolicy:     {"add to the policy's rules:", "add to the rules in the policy:"},
		plan.FromPolicyFile: {"edit " + policyFile + ". Add to its rules:", "add to the rules in " + policyFile + ":"},
	} {
		text := brief(&oneshot.Report{Origin: origin, CRDs: []oneshot.CRD{
			blocked(widgets, removal(`spec."a.b: c"`, "default/a"), accepted(removal("spec.colour", "default/a"))),
			ofUnknownAge(gadgets, removal("spec.shape")),
		}})
		// A later rule's accept replaces an earlier one's, so it repeats what is accepted already.
		assert.Equal(t, []v1alpha1.Rule{
			{Name: widgets, Accept: []string{`FieldRemoved:spec."a.b: c"`, "FieldRemoved:spec.colour"}},
		}, pastedRules(t, text, headings.accept))
		assert.Equal(t, []v1alpha1.Rule{{Name: gadgets, AssumeNewer: new(true)}},
			pastedRules(t, text, headings.assumeNewer))
	}
}
