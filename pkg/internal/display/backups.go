package display

import (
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

// Render writes a table. As with kubectl, it has a column for the namespace unless one was named.
func (b Backups) Render(p *Page) {
	where, column := "the namespace "+b.Namespace, func(string) string { return "" }
	if b.Namespace == "" {
		where, column = "any namespace that this account can search", func(namespace string) string { return namespace + "\t" }
	}
	if len(b.Backups) == 0 {
		p.line("There is no backup in %s. That of a command is a file, which restore takes by its path.", where)
		return
	}
	table := tabwriter.NewWriter(p, 0, 0, 3, ' ', 0)
	_, _ = fmt.Fprintln(table, column("NAMESPACE")+"NAME\tID\tOBJECTS\tSECRETS\tAGE")
	for _, saved := range b.Backups {
		_, _ = fmt.Fprintf(table, "%s%s\t%s\t%d\t%d\t%s\n",
			column(saved.Namespace), saved.Name, saved.ID, saved.Objects, saved.Secrets, duration.HumanDuration(time.Since(saved.Created.Time)))
	}
	_ = table.Flush() // into memory
}
