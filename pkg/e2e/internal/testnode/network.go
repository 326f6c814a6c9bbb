package testnode

import (
	"context"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// The addresses are also in scripts/node/init.sh.
const (
	nodeIP       = "10.99.0.1"
	serviceRange = "10.43.0.0/24"
	// apiServiceIP is that of the Service "kubernetes".
	apiServiceIP = "10.43.0.1"
	apiAddress   = nodeIP + ":6443"
)

func (s *Sandbox) inNetwork(do func() error) error {
	pid, err := os.ReadFile(filepath.Join(s.Dir, "pid"))
	if err != nil {
		return err
	}
	return inNetworkNamespace("/proc/"+strings.TrimSpace(string(pid))+"/ns/net", do)
}

// dial connects to an IP address and port inside.
func (s *Sandbox) dial(address string) (conn net.Conn, err error) {
	err = s.inNetwork(func() (err error) {
		conn, err = (&net.Dialer{Timeout: time.Second}).DialContext(context.Background(), "tcp", address)
		return err
	})
	return conn, err
}

// Listen opens a port inside, at which pods can reach a server of the test's.
func (s *Sandbox) Listen() (listener net.Listener, err error) {
	err = s.inNetwork(func() (err error) {
		listener, err = new(net.ListenConfig).Listen(context.Background(), "tcp", nodeIP+":0")
		return err
	})
	return listener, err
}

// forward opens a port on the machine's loopback that leads to an address inside, until it is closed.
func (s *Sandbox) forward(address string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			outside, err := listener.Accept()
			if err != nil {
				return
			}
			go s.connect(outside, address)
		}
	}()
	return listener, nil
}

// connect passes data both ways. The client learns of any error by the end of its connection.
func (s *Sandbox) connect(outside net.Conn, address string) {
	defer func() { _ = outside.Close() }()
	inside, err := s.dial(address)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(inside, outside)
		_ = inside.Close()
	}()
	_, _ = io.Copy(outside, inside)
}
