package admission

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
)

const (
	// No API server waits longer for a webhook.
	requestTimeout = 30 * time.Second
	closeTimeout   = 3 * time.Second
)

// Server serves the webhook with a certificate that may come late, and may be renewed.
type Server struct {
	server  *http.Server
	certDir string
	// content is nil until the files could be read.
	content atomic.Pointer[dynamiccertificates.DynamicCertKeyPairContent]
	renewed func()
	// isDraining ends each connection with its next answer.
	isDraining atomic.Bool
}

// Serve returns at once. Renewed is called for each new certificate.
func Serve(ctx context.Context, listener net.Listener, certDir string, handler http.Handler, renewed func()) *Server {
	s := &Server{certDir: certDir, renewed: renewed}
	s.server = &http.Server{
		Handler:      s.closingWhileDraining(handler),
		ReadTimeout:  requestTimeout,
		WriteTimeout: requestTimeout,
		IdleTimeout:  2 * time.Minute,
		TLSConfig: &tls.Config{
			MinVersion:     tls.VersionTLS12,
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.certificate() },
		},
		ErrorLog: log.New(logrus.StandardLogger().WriterLevel(logrus.WarnLevel), "", 0),
	}
	go s.followFiles(ctx)
	go func() {
		if err := s.server.ServeTLS(listener, "", ""); !errors.Is(err, http.ErrServerClosed) {
			logrus.WithError(err).Error("The webhook has stopped")
		}
	}()
	return s
}

// followFiles waits for them first: cert-manager may be slow to issue, and repairs must not wait for that.
func (s *Server) followFiles(ctx context.Context) {
	_ = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		content, err := dynamiccertificates.NewDynamicServingContentFromFiles("webhook", filepath.Join(s.certDir, "tls.crt"),
			filepath.Join(s.certDir, "tls.key"))
		if err == nil {
			content.AddListener(s)
			s.content.Store(content)
			s.renewed()
			content.Run(ctx, 1)
		}
		return err == nil, nil
	})
}

// Enqueue implements dynamiccertificates.Listener.
func (s *Server) Enqueue() { s.renewed() }

func (s *Server) certificate() (*tls.Certificate, error) {
	content := s.content.Load()
	if content == nil {
		return nil, fmt.Errorf("%s has no tls.crt with a matching tls.key", s.certDir)
	}
	pair, err := tls.X509KeyPair(content.CurrentCertKeyContent())
	return &pair, err
}

// ValidUntil returns when the certificate expires, or why no new connection can be made with it.
func (s *Server) ValidUntil() (time.Time, error) {
	pair, err := s.certificate()
	if err != nil {
		return time.Time{}, err
	}
	if time.Now().After(pair.Leaf.NotAfter) {
		return time.Time{}, fmt.Errorf("the webhook's certificate expired at %s", pair.Leaf.NotAfter.UTC().Format(time.RFC3339))
	}
	return pair.Leaf.NotAfter, nil
}

// Drain goes on answering, and has each client connect anew for its next request. A connection that an API
// server keeps alive leads to this pod even after the pod has left its Service.
func (s *Server) Drain() { s.isDraining.Store(true) }

// SetKeepAlivesEnabled would also close idle connections, and so lose a review that is just being sent on one.
func (s *Server) closingWhileDraining(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if s.isDraining.Load() {
			w.Header().Set("Connection", "close")
		}
		handler.ServeHTTP(w, request)
	})
}

// Close lets the reviews in progress finish.
func (s *Server) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	return s.server.Shutdown(ctx)
}
