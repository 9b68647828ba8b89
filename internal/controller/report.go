package controller

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/sirupsen/logrus"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/notify"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/kubernetes"
)

// maxLogged bounds the lines that are remembered for one workload.
const maxLogged = 32

func (r *reconciler) log() logrus.FieldLogger {
	return r.Log.WithField("workload", r.snapshot.Key.String())
}

// report turns what is new in a record into Events, log lines and metrics.
func (r *reconciler) report(record *v1alpha1.ImageUpdate) {
	u := update.ReadUpdate(record)
	if u.Stage == update.Done && u.IsUpdate() && u.Status.Phase != r.previousStatus(record).Phase {
		r.metrics.finished(record)
	}
	for _, stored := range r.newNotices(record) {
		notice := u.NoticeDetails(stored)
		if notice.Reason == update.ReasonFailedLater {
			r.metrics.updates.WithLabelValues(notice.Event).Inc()
		}
		if update.Event(notice.Event) == update.EventRegressed {
			r.metrics.updates.WithLabelValues(string(v1alpha1.PhaseFailed)).Inc()
		}
		event := kubernetes.Event{Reason: notice.Event, Message: notice.String()}
		event.Warning = notice.Level == update.LevelWarn || notice.Level == update.LevelError || notice.Reason == update.ReasonStrategyCannotWork
		if update.Event(notice.Event) == update.EventWarning {
			event.Reason = notice.Reason
		}
		r.Events.Add(r.snapshot.Workload, event)
		level := logrus.InfoLevel
		if event.Warning {
			level = logrus.WarnLevel
		}
		r.log().WithFields(logrus.Fields{"record": u.Name, "event": notice.Event, "reason": cmp.Or(notice.Reason, string(u.Spec.Trigger))}).Log(level, event.Message)
	}
}

// warn gives a warning once. Its Event keeps the next process from sending the notice again.
func (r *reconciler) warn(ctx context.Context, warning update.Warning) {
	if !r.ws.markLogged(warning.Message) {
		return
	}
	r.publish(&r.state.Workload, warning, r.now, func(event kubernetes.Event) (bool, error) { return r.Events.AddOnce(ctx, r.snapshot.Workload, event) })
}

// publish logs a warning, writes its Event, and sends its notice unless the Event was there already.
func (c *Controller) publish(subject *update.Workload, warning update.Warning, now time.Time, addOnce func(kubernetes.Event) (bool, error)) {
	log := c.Log.WithField("workload", kubernetes.Key(subject.Key).String())
	log.WithField("reason", warning.Reason).Warn(warning.Message)
	if c.DryRun {
		return
	}
	wrote, err := addOnce(kubernetes.Event{Warning: true, Reason: warning.Reason, Message: warning.Message})
	if err != nil {
		log.WithError(err).Warn("the warning is in this log only")
	}
	alreadySent := !wrote && err == nil
	if warning.Level == "" || alreadySent {
		return
	}
	notice := notify.OfWarning(subject, warning, now)
	for _, receiver := range c.Notifier.Receivers(notice) {
		c.Notifier.Send(receiver, notice, nil)
	}
}

func (c *Controller) warnOfRegistry(key kubernetes.Key, err error) {
	message := update.CleanMessage(err.Error())
	c.Log.WithFields(logrus.Fields{"workload": key.String(), "reason": update.ReasonRegistryError}).Warn(message)
	if snapshot, exists := c.Cache.Snapshot(key); exists && !c.DryRun {
		c.Events.Add(snapshot.Workload, kubernetes.Event{Warning: true, Reason: update.ReasonRegistryError, Message: message})
	}
}

// logPlan is all that a dry run does with a plan.
func (r *reconciler) logPlan(ctx context.Context, plan *update.Plan) {
	for _, warning := range plan.Warnings {
		r.warn(ctx, warning)
	}
	for _, status := range plan.Status {
		if intent := status.Intent(); intent != "" && r.ws.markLogged(intent) {
			r.log().Info("dry run: " + intent)
		}
	}
}

// markLogged stores a line as logged. It returns false if the line was logged recently.
func (ws *workloadState) markLogged(line string) bool {
	if slices.Contains(ws.logged, line) {
		return false
	}
	ws.logged = append(ws.logged[max(0, len(ws.logged)-maxLogged):], line)
	return true
}
