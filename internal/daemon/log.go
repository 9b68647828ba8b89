package daemon

import (
	"fmt"
	"io"
	"strings"

	"github.com/go-logr/logr/funcr"
	"github.com/sirupsen/logrus"
	"k8s.io/klog/v2"
)

func (c *Config) newLog(out io.Writer) (*logrus.Logger, error) {
	log := logrus.New()
	log.SetOutput(out)
	switch strings.ToLower(strings.TrimSpace(c.logFormat)) {
	case "text":
		log.SetFormatter(&logrus.TextFormatter{FullTimestamp: true})
	case "json":
		log.SetFormatter(&logrus.JSONFormatter{})
	default:
		return nil, fmt.Errorf("--log-format %q is unknown; use text or json", c.logFormat)
	}
	level, err := logrus.ParseLevel(strings.TrimSpace(c.logLevel))
	if err != nil {
		return nil, fmt.Errorf("--log-level %q is unknown; use debug, info, warn or error", c.logLevel)
	}
	if c.debug {
		level = logrus.DebugLevel
	}
	log.SetLevel(level)
	// client-go logs through klog. Its errors, such as a failed watch, are logged as warnings.
	klog.SetLogger(funcr.New(func(_, line string) {
		entry := log.WithField("source", "client-go")
		if strings.Contains(line, `"error"=`) {
			entry.Warn(line)
		} else {
			entry.Debug(line)
		}
	}, funcr.Options{}))
	return log, nil
}
