package testnode

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Log is the output of one run of a container.
type Log struct {
	Pod, Container string
	Text           string

	started string
}

// keepLogs links each container's log into a folder of ours, since the kubelet deletes it with its pod.
func (n *Node) keepLogs() {
	pods := filepath.Join(n.Dir, "var/log/pods")
	paths, _ := filepath.Glob(pods + "/*/*/*.log")
	for _, path := range paths {
		// As NAMESPACE_POD_UID_CONTAINER_RESTARTS.log. It fails if the log is linked already, or has just gone.
		name := strings.ReplaceAll(strings.TrimPrefix(path, pods+"/"), "/", "_")
		_ = os.Link(path, filepath.Join(n.Dir, "log", name))
	}
}

// Logs returns the output of all containers that ever ran in a namespace, oldest first.
func (n *Node) Logs(namespace string) []Log {
	n.keepLogs()
	var logs []Log
	paths, _ := filepath.Glob(filepath.Join(n.Dir, "log", namespace+"_*.log"))
	for _, path := range paths {
		name := filepath.Base(path)
		parts := strings.Split(name, "_")
		log := parseLog(n.log(name))
		log.Pod, log.Container = parts[1], parts[3]
		if log.Text != "" {
			logs = append(logs, log)
		}
	}
	slices.SortFunc(logs, func(a, b Log) int { return cmp.Compare(a.started, b.started) })
	return logs
}

// parseLog reads the runtime's format: a time, the stream, P if the line goes on or else F, and the text.
func parseLog(content string) (log Log) {
	var text strings.Builder
	for line := range strings.Lines(content) {
		fields := strings.SplitN(line, " ", 4)
		if len(fields) < 4 {
			continue
		}
		log.started = cmp.Or(log.started, fields[0])
		if fields[2] == "P" {
			fields[3] = strings.TrimSuffix(fields[3], "\n")
		}
		text.WriteString(fields[3])
	}
	log.Text = text.String()
	return log
}
