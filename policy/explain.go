package policy

import (
	"slices"
	"strconv"

	"skeg.dev/skeg/internal/times"
)

// Origin is an effective setting and where it came from.
type Origin struct {
	// Key has no prefix: "policy", or "policy.app" for one container.
	Key   string
	Value string
	// From is "annotation KEY", "label KEY", "the Namespace's annotation KEY", "default" or "daemon".
	From string
}

// Explain lists every setting that is set or has a default, in the manual's
// order. Values are shown as written, even those that Parse refuses.
func Explain(m Metadata, defaults Defaults) []Origin {
	r := newReader(m)
	fallbacks := r.defaultsFor("").describe(defaults)
	var origins []Origin
	for _, k := range allKeys() {
		e, set := r.find(k, "")
		switch {
		case k == keyTrigger && defaults.NoPolling:
			origins = append(origins, Origin{string(k), triggerWebhook, "daemon"})
		case set:
			origins = append(origins, Origin{string(k), printable(e.shownValue()), e.source()})
			if both := r.findBoth(k); len(both) > 1 && slices.Contains([]key{keyAfter, keyVerify, keyWindow}, k) {
				origins = append(origins, Origin{string(k), printable(both[1].value), both[1].source()})
			}
		case fallbacks[k] != "":
			origins = append(origins, Origin{string(k), fallbacks[k], "default"})
		}
		for _, c := range m.Containers {
			name, own := string(k)+"."+c.Name, r.defaultsFor(c.Name).suffix
			if e, ok := r.find(k, c.Name); ok {
				origins = append(origins, Origin{name, printable(e.value), e.source()})
			} else if k == keyMatchPreRelease && !set && string(own) != fallbacks[k] {
				origins = append(origins, Origin{name, string(own), "default"})
			}
		}
	}
	return origins
}

func (d prefixDefaults) describe(defaults Defaults) map[key]string {
	initContainers := "false"
	if d.sidecars {
		initContainers = "native sidecars only"
	}
	return map[key]string{
		keyPolicy:           "never",
		keyMatchTag:         "false",
		keyMatchPreRelease:  string(d.suffix),
		keyInitContainers:   initContainers,
		keyImageVolumes:     "false",
		keyTrigger:          d.trigger,
		keyPollSchedule:     defaults.Schedule.String(),
		keyStrategy:         string(StrategyAuto),
		keyTimeout:          "the Deployment's progress deadline, else 10m",
		keyMaxRestarts:      strconv.Itoa(DefaultMaxRestarts),
		keyFailFast:         "false",
		keySoak:             times.FormatDuration(DefaultSoak),
		keyOnFailure:        "rollback for a moved tag, hold for a new one",
		keyOnRevert:         string(d.onRevert),
		keyWriteBack:        "none",
		keyPaused:           "false",
		keyNotifyOnly:       "false",
		keyApprovals:        "0",
		keyApprovalDeadline: times.FormatDuration(defaultApprovalDeadline),
	}
}
