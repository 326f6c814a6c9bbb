package testnode

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCheckNamesWhatTheMachineLacks(t *testing.T) {
	const memory, bridge = "sys/fs/cgroup/memory/cgroup.procs", "proc/sys/net/bridge/bridge-nf-call-iptables"
	fit := machine{os: "linux", files: fstest.MapFS{memory: {}, bridge: {}}, hasApt: true, hasConda: true}
	require.NoError(t, fit.check())

	for want, change := range map[string]func(*machine){
		"needs Linux, and this is darwin": func(m *machine) { m.os, m.user = "darwin", 501 },
		"needs root":                      func(m *machine) { m.user = 1000 },
		"has only v2":                     func(m *machine) { m.files = fstest.MapFS{"sys/fs/cgroup/cgroup.controllers": {}} },
		"memory is not there":             func(m *machine) { m.files = fstest.MapFS{bridge: {}} },
		"modprobe br_netfilter":           func(m *machine) { m.files = fstest.MapFS{memory: {}} },
		"no apt-get":                      func(m *machine) { m.hasApt = false },
		"put micromamba on the PATH":      func(m *machine) { m.hasConda = false },
	} {
		unfit := fit
		change(&unfit)
		assert.ErrorContains(t, unfit.check(), want)
	}
}
