// Package web is the manager's HTTP endpoint. Every replica serves it, and nothing in it writes.
package web

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/sirupsen/logrus"
	"k8s.io/client-go/rest"

	"github.com/crd-manager/crd-manager/pkg/gate"
)

// The endpoint asks for no credentials, so its callers must not be able to flood the API server.
const concurrentChecks = 4

// Serve returns when ctx ends.
func Serve(ctx context.Context, listener net.Listener, config *rest.Config, metrics http.Handler) {
	alive := func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") }
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", alive)
	mux.HandleFunc("GET /readyz", alive)
	mux.Handle("GET /metrics", metrics)
	mux.Handle("GET /policies/{name}", policyHandler{config, make(chan struct{}, concurrentChecks)})

	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		logrus.WithError(err).Error("The HTTP endpoint has stopped")
	}
}

// answer is the body of /policies/{name}.
type answer struct {
	Policy   string         `json:"policy"`
	Revision string         `json:"revision,omitempty"`
	Ready    bool           `json:"ready"`
	Problems []gate.Problem `json:"problems"`
}

type policyHandler struct {
	config *rest.Config
	slots  chan struct{}
}

// ServeHTTP runs the same gate as the library and the wait command do, so the three agree.
func (h policyHandler) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	select {
	case h.slots <- struct{}{}:
		defer func() { <-h.slots }()
	case <-request.Context().Done():
		return
	}
	body := answer{Policy: request.PathValue("name"), Revision: request.URL.Query().Get("revision"), Problems: []gate.Problem{}}
	g, err := gate.New(h.config, gate.Policy(body.Policy).AtRevision(body.Revision))
	if err == nil {
		err = g.Check(request.Context())
	}
	code := http.StatusServiceUnavailable
	if notReady, isShut := errors.AsType[*gate.NotReadyError](err); isShut {
		body.Problems = notReady.Problems
	} else if err != nil {
		body.Problems = append(body.Problems, gate.Problem{Subject: "policy/" + body.Policy, Reason: gate.ReasonMissing, Message: err.Error()})
	} else {
		code, body.Ready = http.StatusOK, true
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // the caller has gone
}
