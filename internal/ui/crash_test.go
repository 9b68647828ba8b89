package ui

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/provider/rollout"
)

// fakeLogs gives one answer, and notes what was asked for.
type fakeLogs struct {
	text  string
	err   error
	asked []string
}

func (l *fakeLogs) LogTail(_ context.Context, namespace, pod, container string, lines int64) (string, error) {
	l.asked = append(l.asked, fmt.Sprint(namespace, "/", pod, " ", container, " ", lines))
	return l.text, l.err
}

func crashPod(pod *rollout.Pod) {
	pod.ReadySince, pod.Containers[0].Ready = time.Time{}, false
	pod.Containers[0].Trouble = &rollout.Trouble{Reason: "Error", Exited: true, ExitCode: 1}
}

func TestACrashHasTheCommandForItsLogWhereverItIsShown(t *testing.T) {
	f := newFixture(t)
	web := f.deploy("web")
	f.addUpdate(web, "1.1.0", v1alpha1.PhaseFailed, "ContainerCrashing")
	pods := f.snapshots[web.Key].Pods
	crashPod(&pods[0])
	crashPod(&pods[2])
	pods[2].Current = true
	for i, down := 0, f.snapshots[f.deploy("api").Key].Pods; i < len(down); i++ {
		crashPod(&down[i])
	}

	needs := get[overview](f, "/api/v1/overview").NeedsYou

	expectEqual(t, "a workload that is down", needs[0].Crash.Command, "kubectl logs api-0000 -c app -n shop")
	expectEqual(t, "a failed update", needs[1].Update.Crash.Command, "kubectl logs web-0002 -c app -n shop")
	c := &pods[2].Containers[0]
	c.Trouble, c.RunningSince, c.LastRun = nil, time.Now(), &rollout.Run{ExitCode: 1}
	expectEqual(t, "between two crashes", get[workloadPage](f, webPath).Crash.Command, "kubectl logs web-0002 -c app -n shop --previous")
}

func TestOnlyACrashedContainersLogIsReadAndOnlyWhereThatIsAllowed(t *testing.T) {
	f, logs := newFixture(t), &fakeLogs{text: "\x1b[31mpanic\x1b[0m\n" + strings.Repeat("x", 5000)}
	pods := f.snapshots[f.deploy("web").Key].Pods
	f.options.Logs, f.options.LogLines = logs, 500
	expectEqual(t, "without a crash", get[logTail](f, webPath+"/log?pod=web-0000"), logTail{Lines: []string{}})

	crashPod(&pods[1])
	lines := get[logTail](f, webPath+"/log").Lines
	expectEqual(t, "the first line, and the length of the second", fmt.Sprint(lines[0], " ", len(lines[1])), "panic 1000")

	f.options.LogLines = 0
	expectEqual(t, "with logs off", get[logTail](f, webPath+"/log").Unavailable, "this page shows no logs")
	expectEqual(t, "requests", logs.asked, []string{"shop/web-0001 app 20"})

	f.options.LogLines, logs.err = 5, apierrors.NewForbidden(schema.GroupResource{Resource: "pods/log"}, "web-0001", errors.New("RBAC"))
	expectEqual(t, "without the permission", get[logTail](f, webPath+"/log").Unavailable, "this page may not read logs in namespace shop")
}
