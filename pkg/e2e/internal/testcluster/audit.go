package testcluster

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
)

// The administrator's reads are left out: they are the tests' own polling.
const auditPolicy = `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: None, users: [system:apiserver, system:anonymous]}
  - {level: Metadata, users: [admin], resources: [{group: "", resources: [namespaces]}]}
  - {level: None, users: [admin]}
  - {level: Metadata}
`

// Request is one line of the audit log.
type Request struct {
	User, Verb, URI             string
	Resource, Subresource, Name string
	Code                        int32
	Time                        time.Time
}

// IsWrite is true of any attempt to change something, whether or not it succeeded.
func (r Request) IsWrite() bool {
	return !slices.Contains([]string{"get", "list", "watch"}, r.Verb) && !strings.Contains(r.URI, "dryRun=")
}

type auditLog struct {
	path     string
	mutex    sync.Mutex
	offset   int64
	requests []Request
}

// AuditFlags have an API server write the log that Requests reads. dir is the cluster's, as that server sees it.
func AuditFlags(dir string) map[string]string {
	return map[string]string{
		"audit-policy-file": filepath.Join(dir, "audit-policy.yaml"),
		"audit-log-path":    filepath.Join(dir, "audit.log"),
		"audit-log-maxsize": "10000",
	}
}

func (a *auditLog) configure(dir string) error {
	a.path = filepath.Join(dir, "audit.log")
	return os.WriteFile(filepath.Join(dir, "audit-policy.yaml"), []byte(auditPolicy), 0o600)
}

// Requests returns all that a user has asked of the first API server so far.
func (c *Cluster) Requests(ctx context.Context, user string) ([]Request, error) {
	// The log is written after the response, so wait until it shows a request made now.
	marker := "audit-marker-" + rand.String(8)
	_, _ = c.Kube.CoreV1().Namespaces().Get(ctx, marker, metav1.GetOptions{})
	var requests []Request
	err := wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		var err error
		requests, err = c.audit.read()
		return slices.ContainsFunc(requests, func(r Request) bool { return r.Name == marker }), err
	})
	return slices.DeleteFunc(slices.Clone(requests), func(r Request) bool { return r.User != user }), err
}

func (a *auditLog) read() ([]Request, error) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	file, err := os.Open(a.path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	fresh, err := io.ReadAll(io.NewSectionReader(file, a.offset, math.MaxInt64-a.offset))
	if err != nil {
		return nil, err
	}
	fresh = fresh[:bytes.LastIndexByte(fresh, '\n')+1]
	a.offset += int64(len(fresh))
	for line := range bytes.Lines(fresh) {
		var event auditv1.Event
		if err := json.Unmarshal(line, &event); err != nil {
			return nil, err
		}
		if event.Verb == "watch" && event.Stage == auditv1.StageResponseComplete {
			continue // it was logged when it began
		}
		request := Request{User: event.User.Username, Verb: event.Verb, URI: event.RequestURI, Time: event.RequestReceivedTimestamp.Time}
		if ref := event.ObjectRef; ref != nil {
			request.Resource, request.Subresource, request.Name = ref.Resource, ref.Subresource, ref.Name
		}
		if event.ResponseStatus != nil {
			request.Code = event.ResponseStatus.Code
		}
		a.requests = append(a.requests, request)
	}
	return a.requests, nil
}
