package testnode

import (
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// inNetworkNamespace calls do on a thread that is in the namespace. A socket stays in the one where it was made.
func inNetworkNamespace(path string, do func() error) error {
	theirs, err := os.Open(path)
	if err != nil {
		return err
	}
	defer theirs.Close()
	ours, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return err
	}
	defer ours.Close()

	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err = unix.Setns(int(theirs.Fd()), unix.CLONE_NEWNET)
	if err != nil {
		return os.NewSyscallError("setns", err)
	}
	result := do()
	err = unix.Setns(int(ours.Fd()), unix.CLONE_NEWNET)
	if err != nil {
		panic(err) // any other goroutine could get this thread next
	}
	return result
}
