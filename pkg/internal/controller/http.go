package controller

import (
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/sirupsen/logrus"
)

// serveHTTP starts the endpoint that every replica has. Nothing in it writes.
func serveHTTP(listener net.Listener, answers *answers, metrics http.Handler, whyNotReady func() string) io.Closer {
	alive := func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") }
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", alive)
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, request *http.Request) {
		if why := whyNotReady(); why != "" {
			http.Error(w, why, http.StatusServiceUnavailable)
			return
		}
		alive(w, request)
	})
	mux.Handle("GET /metrics", metrics)
	mux.Handle("GET /policies/{name}", policyHandler(answers))

	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			logrus.WithError(err).Error("The HTTP endpoint has stopped")
		}
	}()
	return server
}

func policyHandler(answers *answers) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		body, err := answers.to(request.Context(), question{request.PathValue("name"), request.URL.Query().Get("revision")})
		if err != nil {
			return // the caller has gone
		}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Cache-Control", "no-store")
		if !body.Ready {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_ = json.NewEncoder(w).Encode(body) // the caller has gone
	}
}
