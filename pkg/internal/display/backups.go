package display

import (
	"cmp"
	"fmt"
	"text/tabwriter"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/crd-manager/crd-manager/pkg/internal/backup"
)

// Backups is the result of the backups command.
type Backups struct {
	Namespace string         `json:"namespace"`
	Backups   []backup.Saved `json:"backups"`
}

// Render writes a table.
func (b Backups) Render(p *Page) {
	if len(b.Backups) == 0 {
		p.line("There is no backup in %s.", cmp.Or(b.Namespace, "any namespace that this account can search"))
		return
	}
	table := tabwriter.NewWriter(p, 0, 0, 3, ' ', 0)
	_, _ = fmt.Fprintln(table, "NAMESPACE\tNAME\tID\tOBJECTS\tSECRETS\tAGE")
	for _, saved := range b.Backups {
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%d\t%s\n",
			saved.Namespace, saved.Name, saved.ID, saved.Objects, saved.Secrets, duration.HumanDuration(time.Since(saved.Created.Time)))
	}
	_ = table.Flush() // into memory
}
