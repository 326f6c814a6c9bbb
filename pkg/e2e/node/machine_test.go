package node

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testnode"
)

// settings are what the node must leave as it is on the machine, by the file or command that shows each.
type settings map[string]string

// These can be written, and move by themselves.
var counters = []string{
	"ns_last_pid", "stat_refresh", "perf_event_max_sample_rate", "cgroup.procs", "cgroup.threads", "tasks",
	"cpuacct.usage", "usage_in_bytes", "failcnt", "oom_control", ".pressure", ".peak",
}

func readSettings() (settings, error) {
	s := settings{}
	return s, errors.Join(s.addSysctls(), s.addCgroups(), s.addCommands())
}

// changes lists each setting that is no longer the same. New ones come with the modules that the kernel loads.
func (s settings) changes() error {
	now, err := readSettings()
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(s)) {
		if s[name] != now[name] {
			err = errors.Join(err, fmt.Errorf("the machine's %s has changed from %q to %q", name, s[name], now[name]))
		}
	}
	return err
}

// addFile takes a file that can be both written and read.
func (s settings) addFile(path string, entry fs.DirEntry) {
	info, err := entry.Info()
	isCounter := slices.ContainsFunc(counters, func(suffix string) bool { return strings.HasSuffix(path, suffix) })
	if err != nil || info.IsDir() || info.Mode()&0o600 != 0o600 || isCounter {
		return
	}
	content, err := os.ReadFile(path)
	if err == nil {
		s[path] = string(content)
	}
}

func (s settings) addSysctls() error {
	return filepath.WalkDir("/proc/sys", func(path string, entry fs.DirEntry, err error) error {
		if err == nil {
			s.addFile(path, entry)
		}
		return err
	})
}

// ownCgroups returns this process's folder in each hierarchy. A node's cgroups are made in those.
func ownCgroups() (dirs []string, err error) {
	content, err := os.ReadFile("/proc/self/cgroup")
	for line := range strings.Lines(string(content)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		hierarchy := strings.TrimPrefix(fields[1], "name=")
		if hierarchy == "" {
			hierarchy = "unified"
		}
		dirs = append(dirs, filepath.Join("/sys/fs/cgroup", hierarchy, fields[2]))
	}
	return dirs, err
}

// addCgroups takes the settings and children of our own cgroups, and the place where a kubelet would put its pods.
func (s settings) addCgroups() error {
	dirs, err := ownCgroups()
	for _, dir := range dirs {
		entries, _ := os.ReadDir(dir) // the unified hierarchy need not be mounted
		var children []string
		for _, entry := range entries {
			path := filepath.Join(dir, entry.Name())
			s.addFile(path, entry)
			if entry.IsDir() && !strings.HasPrefix(entry.Name(), testnode.NamePrefix) {
				children = append(children, entry.Name())
			}
		}
		s[dir] = strings.Join(children, " ")
	}
	pods, _ := filepath.Glob("/sys/fs/cgroup/*/kubepods")
	s["cgroups of pods"] = strings.Join(pods, " ")
	return err
}

func (s settings) addCommands() error {
	containers, err := testcluster.Tool("containers")
	if err != nil {
		return err
	}
	ip, nft := containers+"/bin/ip", containers+"/bin/nft"
	for _, command := range [][]string{
		{"cat", "/proc/self/mountinfo"}, {"cut", "-f1,2", "/proc/cgroups"}, {"ls", "/var/lib", "/opt"},
		{ip, "link"}, {ip, "-brief", "address"}, {ip, "route", "show", "table", "all"}, {ip, "rule"},
		{nft, "--stateless", "list", "ruleset"},
	} {
		cmd := exec.Command(command[0], command[1:]...)
		cmd.Env = []string{"LD_LIBRARY_PATH=" + containers + "/lib"}
		output, err := cmd.CombinedOutput()
		if err != nil {
			return fmt.Errorf("%s: %w: %s", cmd, err, output)
		}
		s[cmd.String()] = string(output)
	}
	return nil
}

// tracesOf is an error that lists the folder, cgroups and processes of a sandbox, if any exist.
func tracesOf(dir string) error {
	name := filepath.Base(dir)
	parents, err := ownCgroups()
	var traces []string
	for _, parent := range append(parents, filepath.Dir(dir)) {
		found, _ := filepath.Glob(filepath.Join(parent, name))
		traces = append(traces, found...)
	}
	// The script that runs the sandbox is outside of its cgroups.
	for _, pattern := range []string{"/proc/[0-9]*/cgroup", "/proc/[0-9]*/cmdline"} {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			content, _ := os.ReadFile(path) // the process may have ended
			if strings.Contains(string(content), name) {
				traces = append(traces, path)
			}
		}
	}
	if len(traces) > 0 {
		return fmt.Errorf("%s has left %s", name, strings.Join(traces, ", "))
	}
	return err
}
