package backup

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
)

// Saved describes a backup that is kept in Secrets.
type Saved struct {
	Namespace string      `json:"namespace"`
	Name      string      `json:"name"`
	ID        string      `json:"id"`
	CRD       string      `json:"crd"`
	Objects   int         `json:"objects"`
	Secrets   int         `json:"secrets"`
	Created   metav1.Time `json:"created"`
}

// List returns the backups in a namespace, oldest first. It does not check their parts.
func List(ctx context.Context, client coreclient.SecretInterface) ([]Saved, error) {
	all := []Saved{}
	// Pages are small, since each head may hold most of a MiB.
	options := metav1.ListOptions{LabelSelector: labelID, FieldSelector: "type=" + string(typeHead), Limit: 16}
	for {
		page, err := client.List(ctx, options)
		if err != nil {
			return nil, fmt.Errorf("listing backups: %w", err)
		}
		for _, head := range page.Items {
			objects, _ := strconv.Atoi(head.Annotations[annotationObjects]) // an edited count must not hide the backup
			all = append(all, Saved{
				Namespace: head.Namespace, Name: head.Name, ID: head.Labels[labelID], CRD: head.Annotations[annotationCRD], Objects: objects,
				Secrets: 1 + len(bytes.Fields(head.Data[keyParts])), Created: head.CreationTimestamp,
			})
		}
		if options.Continue = page.Continue; page.Continue == "" {
			break
		}
	}
	slices.SortFunc(all, func(a, b Saved) int {
		return cmp.Or(a.Created.Compare(b.Created.Time), cmp.Compare(a.Name, b.Name))
	})
	return all, nil
}

// Read returns the YAML of a backup: all of it, or an error.
func Read(ctx context.Context, client coreclient.SecretInterface, name string) ([]byte, error) {
	head, err := client.Get(ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf(`there is no backup %s; "crd-manager backups -n NAMESPACE" lists those of a manager's namespace`, name)
	case err != nil:
		return nil, fmt.Errorf("reading backup %s: %w", name, err)
	case head.Type != typeHead:
		return nil, fmt.Errorf("the Secret %s is not a backup: its type is %s", name, head.Type)
	}
	packed := bytes.NewBuffer(head.Data[keyPiece])
	for wanted := range strings.FieldsSeq(string(head.Data[keyParts])) {
		part, err := client.Get(ctx, wanted, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
			return nil, fmt.Errorf("backup %s is incomplete: the Secret %s is missing", name, wanted)
		case err != nil:
			return nil, fmt.Errorf("reading backup %s: %w", name, err)
		case partName(name, part.Data[keyPiece]) != wanted:
			return nil, fmt.Errorf("backup %s is damaged: the Secret %s does not hold what was saved", name, wanted)
		}
		packed.Write(part.Data[keyPiece])
	}
	text, err := unpack(packed)
	if err != nil {
		return nil, fmt.Errorf("backup %s is damaged: %w", name, err)
	}
	return text, nil
}

// unpack relies on gzip's checksum to notice a changed head.
func unpack(packed io.Reader) ([]byte, error) {
	reader, err := gzip.NewReader(packed)
	if err != nil {
		return nil, err
	}
	const limit = 2 * MaxBytes // more than Save ever wrote
	text, err := io.ReadAll(io.LimitReader(reader, limit))
	if len(text) == limit {
		return nil, ErrTooLarge
	}
	return text, err
}

// AsList turns the YAML of a backup into a List, for output as JSON.
func AsList(text []byte) (*metav1.List, error) {
	list := &metav1.List{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "List"}}
	decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(text))
	for {
		var object json.RawMessage
		if err := decoder.Decode(&object); errors.Is(err, io.EOF) {
			return list, nil
		} else if err != nil {
			return nil, err
		}
		if len(object) > 0 {
			list.Items = append(list.Items, runtime.RawExtension{Raw: object})
		}
	}
}

// ListIn is List for one namespace. With none given, it is for all that the account may read, or else for the fallback.
func ListIn(ctx context.Context, client coreclient.SecretsGetter, namespace, fallback string) ([]Saved, error) {
	saved, err := List(ctx, client.Secrets(namespace))
	if namespace == "" && apierrors.IsForbidden(err) {
		return List(ctx, client.Secrets(fallback))
	}
	return saved, err
}

// Find returns the YAML of the one backup that has a name or an ID. See ListIn for the namespaces.
func Find(ctx context.Context, client coreclient.SecretsGetter, namespace, fallback, nameOrID string) ([]byte, error) {
	if namespace != "" && strings.HasPrefix(nameOrID, "backup-") {
		return Read(ctx, client.Secrets(namespace), nameOrID) // which needs no right to list
	}
	saved, err := ListIn(ctx, client, namespace, fallback)
	if err != nil {
		return nil, err
	}
	saved = slices.DeleteFunc(saved, func(s Saved) bool { return s.Name != nameOrID && s.ID != nameOrID })
	switch len(saved) {
	case 0:
		return nil, fmt.Errorf(`there is no backup %s; "crd-manager backups" lists those of the managers`, nameOrID)
	case 1:
		return Read(ctx, client.Secrets(saved[0].Namespace), saved[0].Name)
	}
	return nil, fmt.Errorf("both %s and %s have a backup %s; name the manager's namespace with --namespace", saved[0].Namespace,
		saved[1].Namespace, nameOrID)
}
