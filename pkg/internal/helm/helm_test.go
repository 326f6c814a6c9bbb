package helm

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"helm.sh/helm/v4/pkg/release/common"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var oldWidget = schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Widget"}

func TestOnlyTheAPIVersionOfAKindMoves(t *testing.T) {
	// OLD marks what has to change.
	for name, text := range map[string]string{
		"block style":  "---\n# Source: a.yaml\napiVersion: OLD\nkind: Widget\nmetadata:\n  name: a\nspec:\n  apiVersion: example.com/v1\n",
		"CRLF, quoted": "---\r\nkind: Widget\r\napiVersion: 'OLD' # example.com/v1\r\nmetadata: {name: a}\r\n",
		"JSON":         `{"metadata": {"name": "größe example.com/v1"}, "kind": "Widget", "apiVersion": "OLD"}`,
		"indented":     "---\n  apiVersion: OLD\n  kind: Widget\n  metadata:\n    name: a\n",
		"a list": "apiVersion: v1\nkind: List\nitems: [{apiVersion: OLD, kind: Widget, metadata: {name: a}}, " +
			"{apiVersion: example.com/v1, kind: Gadget, metadata: {name: b}}, {apiVersion: OLD, kind: Widget, metadata: {name: c}}]\n",
		"beside text that looks like it": "apiVersion: v1\ndata:\n  a: |\n    ---\n    apiVersion: example.com/v1\n    kind: Widget\n" +
			"kind: ConfigMap\nmetadata: {name: a}\n---\n\n---\napiVersion: OLD\nkind: Widget\nmetadata: {name: a}",
	} {
		before := strings.ReplaceAll(text, "OLD", "example.com/v1")
		objects, err := objectsIn(before)
		require.NoError(t, err, name)
		assert.Equal(t, oldWidget, objects[len(objects)-1].Kind, name)
		assert.Equal(t, "Widget", objects[len(objects)-1].Content()["kind"], name)

		after, err := moveVersion(before, oldWidget, "v2")
		require.NoError(t, err, name)
		assert.Equal(t, strings.ReplaceAll(text, "OLD", "example.com/v2"), after, name)
	}
	_, err := moveVersion("apiVersion: >-\n  example.com/v1\nkind: Widget\nmetadata: {name: a}\n", oldWidget, "v2")
	assert.ErrorContains(t, err, "cannot be edited in place")
}

func TestTheNextUpgradeStartsFromTheLastDeployedRevision(t *testing.T) {
	for statuses, current := range map[string]int{
		"deployed": 1, "superseded deployed": 2, "deployed failed": 1, "superseded deployed failed pending-upgrade": 2, "failed failed": 2,
	} {
		var records []Record
		for i, status := range strings.Fields(statuses) {
			records = append([]Record{{release: "op", Revision: i + 1, Status: common.Status(status)}}, records...)
		}
		releases := releasesOf(records)
		require.Len(t, releases, 1)
		assert.Equal(t, []int{1, current, len(records)},
			[]int{releases[0].Oldest.Revision, releases[0].Current.Revision, releases[0].Latest.Revision}, statuses)
	}
}

func TestARecordThatIsNoneIsDamaged(t *testing.T) {
	for _, text := range []string{
		`hunter2`, `{}`, `{"chart": {"metadata": {}, "files": [null]}}`, `{"chart": {"metadata": {}}, "manifest": "a: [hunter2"}`,
	} {
		_, err := Parse([]byte(text))
		require.ErrorIs(t, err, ErrDamaged, text)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

const help = `Upgrade with --set like so.

Flags:
      --dry-run string[="client"]   simulate
  -i, --install                     install
      --set stringArray             set values
  -f, --values strings              files
      --wait WaitStrategy[=watcher]   wait

Global Flags:
  -n, --namespace string   namespace scope
`

func TestArgumentsGoToHelmAsTheyWereMeant(t *testing.T) {
	for typed, want := range map[string]string{
		"op chart":                               "upgrade -- op chart",
		"-in team op --set a=b chart -fv.yaml":   "upgrade --install --namespace=team --set=a=b --values=v.yaml -- op chart",
		"--dry-run op --atomic chart --accept x": "upgrade --dry-run --atomic -- op chart",
		"--set --accept op chart --wait=legacy":  "upgrade --set=--accept --wait=legacy -- op chart",
	} {
		own := pflag.NewFlagSet("", pflag.ContinueOnError)
		accept := own.String("accept", "", "")
		arguments, err := ParseArguments(strings.Fields(typed), help, own)
		require.NoError(t, err, typed)
		assert.Equal(t, want, strings.Join(arguments.Upgrade(), " "))
		assert.Equal(t, strings.HasSuffix(typed, "--accept x"), *accept == "x", typed)
	}
	for typed, waits := range map[string]bool{"": false, "--wait": true, "--wait=false": false, "--wait=hookOnly": false,
		"--wait=legacy": true} {
		arguments, err := ParseArguments(strings.Fields("op chart "+typed), help, &pflag.FlagSet{})
		require.NoError(t, err)
		assert.Equal(t, waits, arguments.IsOn("wait"), typed)
	}
}
