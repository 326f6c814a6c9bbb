package testnode

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
)

// Check says why the node cannot run on this machine, or returns nil.
func Check() error {
	_, noApt := exec.LookPath("apt-get")
	_, noConda := exec.LookPath("micromamba")
	return machine{
		os: runtime.GOOS, user: os.Geteuid(), files: os.DirFS("/"), hasApt: noApt == nil, hasConda: noConda == nil,
	}.check()
}

type machine struct {
	os               string
	user             int
	files            fs.FS
	hasApt, hasConda bool
}

func (m machine) check() error {
	switch {
	case m.os != "linux":
		return fmt.Errorf("the test node needs Linux, and this is %s", m.os)
	case m.user != 0:
		return errors.New("the test node needs root, to make namespaces and cgroups")
	case m.has("sys/fs/cgroup/cgroup.controllers"):
		return errors.New("the test node needs cgroup v1, and this machine has only v2; " +
			"use a virtual machine that boots with systemd.unified_cgroup_hierarchy=0")
	case !m.has("sys/fs/cgroup/memory/cgroup.procs"):
		return errors.New("the test node needs the cgroup v1 hierarchies in /sys/fs/cgroup, and memory is not there")
	case !m.has("proc/sys/net/bridge/bridge-nf-call-iptables"):
		return errors.New("the test node needs the kernel module br_netfilter; run modprobe br_netfilter")
	case !m.hasApt:
		return errors.New("the test node takes containerd from Debian's packages, and there is no apt-get")
	case !m.hasConda:
		return errors.New("the test node takes the kubelet from conda-forge; put micromamba on the PATH")
	}
	return nil
}

func (m machine) has(path string) bool {
	_, err := fs.Stat(m.files, path)
	return err == nil
}
