package rollout

import (
	"strconv"
	"testing"
)

func onNode(p *Pod)       { p.Node = &Node{Name: "node-" + p.Name, Created: at(longAgo), Ready: true} }
func onNewNode(p *Pod)    { onNode(p); p.Node.Created = at(1) }
func onFailedNode(p *Pod) { onNode(p); p.Node.Ready = false }

func oneTainted(s *scenario) { s.Replicas, s.Misscheduled = s.Replicas-1, 1 }

func daemonSet(pods ...Pod) scenario { return newScenario(KindDaemonSet, int32(len(pods)), pods...) } //nolint:gosec // A handful.

func TestADaemonSetIsJudgedOnTheStartingNodesThatAreStillHealthy(t *testing.T) {
	churn := []Pod{oldPod("down", unready, onFailedNode), newPod("x", creating, onNewNode), newPod("y", crashing(9), onNewNode)}
	var many []Pod
	for i := range 9 {
		churn = append(churn, newPod(strconv.Itoa(i), onNode))
	}
	for i := range 12 {
		many = append(many, oldPod(strconv.Itoa(i), onFailedNode))
	}
	const leftOut = "9 of 9 pods ready; nodes left out: node-down (not ready), node-x (joined meanwhile), node-y (joined meanwhile)"
	checkVerdicts(t, map[string]verdictCase{
		"two join and one fails":  {daemonSet(churn...), Succeeded, ReasonPodsReady, leftOut},
		"the failed one, tainted": {daemonSet(churn...).with(oneTainted), Succeeded, ReasonPodsReady, leftOut},
		"a new node that is done": {daemonSet(newPod("a", onNode), newPod("b", onNewNode)), Succeeded, ReasonPodsReady, "2 of 2"},
		"stands in for no other":  {daemonSet(newPod("a", unready, onNode), newPod("b", onNewNode)), Rolling, ReasonPodNotReady, ""},
		"a new node, an old pod":  {daemonSet(newPod("a", onNode), oldPod("b", outdated, onNewNode)), Rolling, ReasonOldPodsRemain, ""},
		"a pod is missing":        {newScenario(KindDaemonSet, 2, newPod("a", onNode)), Rolling, ReasonProgressing, "1 not yet created"},
		"nodes cannot be read":    {daemonSet(newPod("a"), newPod("b", unready)), Rolling, ReasonPodNotReady, ""},
		"every node has failed":   {daemonSet(many...), Applied, ReasonNoPods, "and 2 more"},
	})
}

func TestADaemonSetsBudgetCountsHealthyNodesOnly(t *testing.T) {
	failed := daemonSet(oldPod("a", onFailedNode), oldPod("b", onNode), oldPod("c", onNode))
	checkEvictions(t, evictionCases{
		"a failed node":           {failed, "b"},
		"a failed, tainted node":  {failed.with(oneTainted), "b"},
		"a new node's pod starts": {daemonSet(newPod("a", creating, onNewNode), oldPod("b", onNode)), ""},
	})
}

// A pod stays on a healthy node that gets a NoSchedule taint, though the DaemonSet no longer wants that node.
func TestAMisscheduledPodDoesNotCountForAnUnreadyOne(t *testing.T) {
	checkEvictions(t, evictionCases{
		"in the budget": {daemonSet(newPod("a", unready, onNode), oldPod("b", onNode), oldPod("extra", onNode)).with(oneTainted), ""},
	})
	checkVerdicts(t, map[string]verdictCase{
		"in the verdict": {daemonSet(newPod("a", unready, onNode), newPod("extra", onNode)).with(oneTainted), Rolling, ReasonPodNotReady, ""},
	})
}
