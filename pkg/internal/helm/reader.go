package helm

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"

	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/kube/served"
)

const (
	// Selector finds the Secrets and ConfigMaps that are records.
	Selector = "owner=helm"
	// Concurrency is how many records are read at a time.
	Concurrency = 4

	dataKey = "release"
)

// The resources in which Helm keeps records.
var (
	Secrets    = corev1.SchemeGroupVersion.WithResource("secrets")
	ConfigMaps = corev1.SchemeGroupVersion.WithResource("configmaps")
)

// Reader reads records, and remembers the summary of each until it changes. It is safe for concurrent use.
type Reader struct {
	clients *kube.Clients
	core    corev1client.CoreV1Interface
	// followed is nil for a command, which reads all that it may, and lists each namespace once.
	followed func() []string

	mutex     sync.Mutex
	listings  map[string]func() ([]Release, error)
	summaries map[Record]summaryOrError
}

type summaryOrError struct {
	Summary
	err error
}

// NewReader returns a Reader for one command. It does not see what Helm does after its first look.
func NewReader(clients *kube.Clients) *Reader {
	config := rest.CopyConfig(clients.Config)
	config.ContentType, config.Timeout = runtime.ContentTypeProtobuf, served.RequestTimeout
	return &Reader{
		clients: clients, core: corev1client.NewForConfigOrDie(config), // clients were made of this very configuration
		listings: map[string]func() ([]Release, error){}, summaries: map[Record]summaryOrError{},
	}
}

// NewFollower returns a Reader for a manager, which trusts the records of some namespaces alone.
func NewFollower(clients *kube.Clients, namespaces func() []string) *Reader {
	reader := NewReader(clients)
	reader.followed = namespaces
	return reader
}

// List returns the releases of a namespace, or of all. It reads only the records' metadata.
func (r *Reader) List(ctx context.Context, namespace string) ([]Release, error) {
	if r.followed != nil {
		return r.list(ctx, namespace)
	}
	r.mutex.Lock()
	if r.listings[namespace] == nil {
		r.listings[namespace] = sync.OnceValues(func() ([]Release, error) { return r.list(context.WithoutCancel(ctx), namespace) })
	}
	listing := r.listings[namespace]
	r.mutex.Unlock()
	return listing()
}

func (r *Reader) list(ctx context.Context, namespace string) ([]Release, error) {
	var records []Record
	for _, resource := range []schema.GroupVersionResource{Secrets, ConfigMaps} {
		list := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return r.clients.Metadata.Resource(resource).Namespace(namespace).List(ctx, options)
		})
		err := list.EachListItem(ctx, metav1.ListOptions{LabelSelector: Selector}, func(object runtime.Object) error {
			if record, isRecord := recordOf(&object.(*metav1.PartialObjectMetadata).ObjectMeta, resource == ConfigMaps); isRecord {
				records = append(records, record)
			}
			return nil
		})
		// Secrets are the default, and whoever may read Helm's records elsewhere knows where they are.
		if err != nil && (resource == Secrets || !apierrors.IsForbidden(err)) {
			return nil, err
		}
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	maps.DeleteFunc(r.summaries, func(record Record, _ summaryOrError) bool {
		return record.Namespace == namespace && !slices.Contains(records, record)
	})
	return releasesOf(records), nil
}

// Read returns a record's content.
func (r *Reader) Read(ctx context.Context, record Record) (*Stored, error) {
	_, packed, err := r.get(ctx, record)
	if err != nil {
		return nil, err
	}
	var stored *Stored
	text, err := unpack(packed)
	if err == nil {
		stored, err = Parse(text)
	}
	var known summaryOrError
	if err != nil {
		known.err = fmt.Errorf("its record, %s, %w", record, err)
	} else {
		known.Summary = stored.Summary
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.summaries[record] = known
	return stored, known.err
}

// Summarize reads a record only if it has changed since it was last read.
func (r *Reader) Summarize(ctx context.Context, record Record) (Summary, error) {
	r.mutex.Lock()
	known, isKnown := r.summaries[record]
	r.mutex.Unlock()
	if isKnown {
		return known.Summary, known.err
	}
	stored, err := r.Read(ctx, record)
	if err != nil {
		return Summary{}, err
	}
	return stored.Summary, nil
}

// Summarized is a release, with what its records in use hold.
type Summarized struct {
	Release
	// Summaries are those of InUse. They are incomplete if Err is set.
	Summaries []Summary
	// Err says why a record is of no use.
	Err error
}

// Any reports whether something is true of a record in use.
func (s Summarized) Any(holds func(Summary) bool) bool {
	return slices.ContainsFunc(s.Summaries, holds)
}

// SummarizeAll leaves out the releases that are uninstalled. It fails only if the API server does not answer.
func (r *Reader) SummarizeAll(ctx context.Context, releases []Release) ([]Summarized, error) {
	releases = slices.DeleteFunc(slices.Clone(releases), Release.IsUninstalled)
	all := make([]Summarized, len(releases))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(Concurrency)
	for i, release := range releases {
		all[i].Release = release
		group.Go(func() error {
			for _, record := range release.InUse() {
				switch summary, err := r.Summarize(ctx, record); {
				case err == nil:
					all[i].Summaries = append(all[i].Summaries, summary)
				case IsUnusable(err):
					all[i].Err = err
				default:
					return err
				}
			}
			return nil
		})
	}
	return all, group.Wait()
}

// IsUnusable tells a failure that lies in a record, or in the right to it, from one that may pass.
func IsUnusable(err error) bool {
	return errors.Is(err, ErrDamaged) || apierrors.IsForbidden(err) || apierrors.IsNotFound(err)
}

// get returns the Secret or the ConfigMap, and the packed record in it.
func (r *Reader) get(ctx context.Context, record Record) (object runtime.Object, packed []byte, err error) {
	if record.isConfigMap {
		configMap, err := r.core.ConfigMaps(record.Namespace).Get(ctx, record.Name, metav1.GetOptions{})
		return configMap, []byte(configMap.Data[dataKey]), err
	}
	secret, err := r.core.Secrets(record.Namespace).Get(ctx, record.Name, metav1.GetOptions{})
	return secret, secret.Data[dataKey], err
}
