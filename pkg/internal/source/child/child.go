// Package child does work that cannot be interrupted, such as rendering a template, in a process of its
// own, with limits on memory and time. That process is this same program.
package child

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"
)

const (
	// MaxBytes is the memory that one task may take.
	MaxBytes = 224 << 20
	// MaxTime is how long it may take.
	MaxTime = 30 * time.Second
	// RetryAfter is how long the same work is not tried again, once it has passed a limit.
	RetryAfter = 10 * time.Minute

	taskVariable = "CRD_MANAGER_CHILD_TASK"
	exitMemory   = 70
	maxStack     = 32 << 20
)

// The errors of work that was stopped.
var (
	ErrMemory = fmt.Errorf("it needs more than the limit of %d MiB of memory", MaxBytes>>20)
	ErrTime   = fmt.Errorf("it did not finish within the limit of %s", MaxTime)
	errDepth  = errors.New("it calls itself without end")
)

var (
	// turn lets one child run at a time, so that a container needs room for no more.
	turn = make(chan struct{}, 1)
	// stopped has the error of each request that has passed a limit, by its digest.
	stopped = cache.NewExpiring()
)

// Task is one kind of work. Its request and its response must suit encoding/gob.
type Task[Request, Response any] struct {
	Name string
	Do   func(Request) (Response, error)
}

type answer[Response any] struct {
	Response Response
	Error    string
}

// Serve does the task and exits, if this process was started for that. It belongs in an init function:
// then it also works in a program that has a main of its own, and runs none of that.
func (t Task[Request, Response]) Serve() {
	if os.Getenv(taskVariable) != t.Name {
		return
	}
	debug.SetMaxStack(maxStack)
	go enforceLimits()
	var request Request
	var result answer[Response]
	err := gob.NewDecoder(os.Stdin).Decode(&request)
	if err == nil {
		result.Response, err = t.Do(request)
	}
	if err != nil {
		result.Error = err.Error()
	}
	if gob.NewEncoder(os.Stdout).Encode(result) != nil {
		os.Exit(1)
	}
	os.Exit(0)
}

// enforceLimits counts memory when it is allocated, which is before it is touched. It also ends a child whose parent has died.
func enforceLimits() {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	for deadline := time.Now().Add(2 * MaxTime); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		if metrics.Read(samples); samples[0].Value.Uint64()-samples[1].Value.Uint64() > MaxBytes {
			os.Exit(exitMemory)
		}
	}
	os.Exit(1)
}

// Run has a child do the task. Only the text of the task's own error comes back.
func (t Task[Request, Response]) Run(ctx context.Context, request Request) (response Response, err error) {
	var input bytes.Buffer
	if err := gob.NewEncoder(&input).Encode(request); err != nil {
		return response, err
	}
	select {
	case turn <- struct{}{}:
		defer func() { <-turn }()
	case <-ctx.Done():
		return response, context.Cause(ctx)
	}
	digest := sha256.Sum256(input.Bytes())
	if err, wasStopped := stopped.Get(digest); wasStopped {
		return response, err.(error)
	}
	output, err := t.start(ctx, &input)
	if err != nil {
		if ctx.Err() == nil {
			stopped.Set(digest, err, RetryAfter)
		}
		return response, err
	}
	var result answer[Response]
	if err := gob.NewDecoder(output).Decode(&result); err != nil {
		return response, fmt.Errorf("the child process gave no answer: %w", err)
	}
	if result.Error != "" {
		return response, errors.New(result.Error)
	}
	return result.Response, nil
}

func (t Task[Request, Response]) start(ctx context.Context, input *bytes.Buffer) (*bytes.Buffer, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, MaxTime, ErrTime)
	defer cancel()
	var output, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = input, &output, &stderr
	// With no PATH it finds no program to run. The collector works to stay below the limit, and enforceLimits has a thread.
	cmd.Env = append(os.Environ(), taskVariable+"="+t.Name, "PATH=", fmt.Sprint("GOMEMLIMIT=", MaxBytes*3/4), "GOGC=100", "GOMAXPROCS=2")
	// What it has printed is not shown, since a crash may quote a secret value.
	switch err := cmd.Run(); {
	case err == nil:
		return &output, nil
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case bytes.Contains(stderr.Bytes(), []byte("stack overflow")):
		return nil, errDepth
	case cmd.ProcessState.ExitCode() == exitMemory || bytes.Contains(stderr.Bytes(), []byte("out of memory")):
		return nil, ErrMemory
	default:
		return nil, fmt.Errorf("the child process has failed: %w", err)
	}
}

// IsLimit reports whether work was stopped at a limit.
func IsLimit(err error) bool {
	return errors.Is(err, ErrMemory) || errors.Is(err, ErrTime) || errors.Is(err, errDepth)
}
