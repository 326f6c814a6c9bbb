package objects

import (
	"cmp"
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crd-manager/crd-manager/pkg/internal/kube"
)

const (
	// PageSize is the most objects in a page. Two pages at most are held at a time.
	PageSize = 500
	// Decoded, a page takes up to twenty times its bytes.
	pageBytes = 2 << 20
	// objectBytes is more than any API server stores.
	objectBytes = 32 << 20
)

// pager keeps pages small, whatever the size of the objects. Its zero value is ready.
type pager struct {
	// limit is that of the last page, and next that of the one to come.
	limit, next int64
}

// list calls get, which returns the number of objects, again with fewer for as long as the page is too large.
func (p *pager) list(ctx context.Context, token string, get func(context.Context, metav1.ListOptions) (int, error)) error {
	for p.limit = cmp.Or(p.next, PageSize); ; p.limit = max(1, p.limit/8) {
		budget := &kube.Budget{Max: pageBytes}
		if p.limit == 1 {
			budget.Max = objectBytes
		}
		count, err := get(kube.WithBudget(ctx, budget), metav1.ListOptions{Limit: p.limit, Continue: token})
		if errors.Is(err, kube.ErrOverBudget) && p.limit > 1 {
			continue
		}
		if err == nil && budget.Used > 0 {
			p.next = min(max(1, int64(count)*pageBytes*3/4/int64(budget.Used)), PageSize)
		}
		return err
	}
}

// eachMetadataPage goes on while visit returns true. Metadata can be large too, with a copy of the object in an annotation.
func eachMetadataPage(
	ctx context.Context, clients *kube.Clients, resource schema.GroupVersionResource,
	visit func([]metav1.PartialObjectMetadata) bool,
) error {
	var pages pager
	for page := (&metav1.PartialObjectMetadataList{}); ; {
		err := pages.list(ctx, page.Continue, func(ctx context.Context, options metav1.ListOptions) (_ int, err error) {
			if page, err = clients.Metadata.Resource(resource).List(ctx, options); err != nil {
				return 0, err
			}
			return len(page.Items), nil
		})
		if err != nil || !visit(page.Items) || page.Continue == "" {
			return err
		}
	}
}
