package cli

import (
	"fmt"
	"maps"

	"github.com/go-logr/logr"
	"github.com/sirupsen/logrus"
	"k8s.io/klog/v2"
)

func (g *globalFlags) setUpLogging() error {
	level, err := logrus.ParseLevel(g.logLevel)
	if err != nil {
		return err
	}
	logrus.SetLevel(level)
	if g.logFormat == "json" {
		logrus.SetFormatter(&logrus.JSONFormatter{})
	} else {
		logrus.SetFormatter(&logrus.TextFormatter{FullTimestamp: true})
	}
	klog.SetLoggerWithOptions(logr.New(logrusSink{}), klog.ContextualLogger(true))
	return nil
}

// logrusSink takes client-go's logging into logrus.
type logrusSink struct{ fields logrus.Fields }

func levelOf(verbosity int) logrus.Level {
	return logrus.InfoLevel + logrus.Level(min(2, (verbosity+3)/4))
}

func (s logrusSink) with(pairs []any) logrus.Fields {
	fields := logrus.Fields{}
	maps.Copy(fields, s.fields)
	for i := 0; i+1 < len(pairs); i += 2 {
		fields[fmt.Sprint(pairs[i])] = fmt.Sprint(pairs[i+1])
	}
	return fields
}

func (logrusSink) Init(logr.RuntimeInfo) {}

// Enabled stops short of the verbosities at which client-go logs the objects that it reads.
func (logrusSink) Enabled(verbosity int) bool {
	return verbosity <= 6 && logrus.IsLevelEnabled(levelOf(verbosity))
}

func (s logrusSink) Info(verbosity int, message string, pairs ...any) {
	logrus.WithFields(s.with(pairs)).Log(levelOf(verbosity), message)
}

func (s logrusSink) Error(err error, message string, pairs ...any) {
	logrus.WithFields(s.with(pairs)).WithError(err).Error(message)
}

func (s logrusSink) WithValues(pairs ...any) logr.LogSink { return logrusSink{s.with(pairs)} }

func (s logrusSink) WithName(name string) logr.LogSink { return s.WithValues("logger", name) }
