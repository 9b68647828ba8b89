package bench

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"skeg.dev/skeg/e2e/harness"
)

const (
	largeRepositories = 40
	largeList         = 50_000
)

func singleGroups(prefix string, count int) []group {
	groups := make([]group, count)
	for i := range groups {
		groups[i] = group{repository: fmt.Sprintf("bench/%s-%d", prefix, i), size: 1, policy: "patch", trigger: "poll"}
	}
	return groups
}

// answerWith gives the whole list as its first page, and nothing after that.
func answerWith(contentType string, body []byte) http.HandlerFunc {
	return func(reply http.ResponseWriter, request *http.Request) {
		reply.Header().Set("Content-Type", contentType)
		if request.URL.Query().Has("last") {
			_, _ = reply.Write([]byte(`{"tags": []}`))
		} else {
			_, _ = reply.Write(body)
		}
	}
}

func answerWithTags(tags []string) http.HandlerFunc {
	body, _ := json.Marshal(map[string][]string{"tags": tags}) // Strings always encode.
	return answerWith("application/json", body)
}

// BenchmarkLists measures the peak memory with large answers to every request for tags.
func BenchmarkLists(b *testing.B) {
	s, groups := newBench(b).newFixture(), singleGroups("large", largeRepositories)
	printHeading("lists: %d repositories with large answers, over HTTP/2", len(groups))
	s.registry.useHTTP2(b)
	s.create(groups)
	signatures, versions := []string{newestTag}, []string{newestTag}
	for n := range largeList {
		signatures, versions = append(signatures, fmt.Sprintf("sha256-%064x.sig", n)), append(versions, fmt.Sprintf("0.%d.%d", n/100, n%100))
	}

	s.registry.setList(groups, answerWithTags(signatures))
	printResult("peak memory with 50,000 signature tags each", s.measureStart(len(groups)).peak, "MiB")
	s.registry.setList(groups, answerWithTags(versions))
	printResult("peak memory with 50,000 versions each", s.measureStart(len(groups)).peak, "MiB")
	s.registry.setList(groups, answerWith("text/html", append([]byte("<html>"), bytes.Repeat([]byte("x"), 30<<20)...)))
	printResult("peak memory with 30 MiB of HTML each", s.measureStart(len(groups)).peak, "MiB")

	skeg, began := s.Start(), time.Now()
	s.Eventually("each repository has its error", func() bool { return strings.Count(skeg.Log(), "no tag list") >= len(groups) })
	printResult("  all errors are logged after", time.Since(began).Seconds(), "s")
	skeg.Kill()

	// A tag with a prefix makes the policy read every tag of the list.
	shared := singleGroups("shared", largeRepositories)
	for i := range shared {
		shared[i].size = 16
	}
	s.create(shared, func(d *appsv1.Deployment) {
		container := &d.Spec.Template.Spec.Containers[0]
		container.Image = strings.Replace(container.Image, ":"+newestTag, ":v"+newestTag, 1)
	})
	s.registry.setList(groups, answerWithTags([]string{newestTag}))
	s.registry.setList(shared, answerWithTags(append(versions, "v"+newestTag)))
	printResult("peak memory with 50,000 versions and 16 workloads each", s.measureStart(len(groups)+len(shared)).peak, "MiB")
}

// BenchmarkPolicies measures what one push costs among many policies: if it concerns one of them, and if it concerns all.
func BenchmarkPolicies(b *testing.B) {
	const interval = 20 * time.Second
	s := newBench(b).newFixture()
	printHeading("policies: one new tag among %d, with %d different policies", largeList, releaseLines)
	narrow := s.createOnLargeList("bench/narrow", func(annotations map[string]string, line int) string {
		forms := []string{"semver:~2.%d", "glob:2.%d.*", `regexp:^2\.%d\.\d+$`, "semver:2.%d.x"}
		annotations["skeg.dev/policy"] = fmt.Sprintf(forms[line%len(forms)], line)
		return lineTag(line, tagsPerLine-1)
	})
	skeg := s.Start(pollEvery(interval))
	time.Sleep(interval + harness.QuietPeriod)
	printResult("CPU for the start, in which each policy reads all tags", s.usage(skeg).cpuSeconds, "s")
	measure := func(name string, push func()) {
		before := s.usage(skeg)
		push()
		time.Sleep(harness.QuietPeriod)
		printResult(name, s.usage(skeg).cpuSeconds-before.cpuSeconds, "s")
	}

	for line, how := range []string{"poll", "webhook"} {
		measure("CPU for a tag that one policy takes, by "+how, func() {
			tag := lineTag(line, tagsPerLine)
			if s.registry.push(narrow.repository, tag); how == "webhook" {
				skeg.Webhook("native", s.webhookPayload(narrow.repository, tag))
			}
			s.Must(s.awaitImage(narrow.workloadName(line), s.registry.image(narrow.repository, tag)))
		})
	}

	wide := s.createOnLargeList("bench/wide", func(annotations map[string]string, line int) string {
		forms := []string{"minor", "glob:2.*", `regexp:^2\.\d+\.\d+$`, "semver:2.x"}
		// Each policy ignores another tag, so that no two are the same.
		annotations["skeg.dev/policy"], annotations["skeg.dev/ignore-tags"] = forms[line%len(forms)], lineTag(line, 0)
		return lineTag(releaseLines-1, tagsPerLine-1)
	})
	time.Sleep(interval + harness.QuietPeriod)
	measure("CPU for a tag that all take, with their updates", func() {
		tag := lineTag(releaseLines, 0)
		s.registry.push(wide.repository, tag)
		s.Must(s.awaitTag(wide, tag))
	})
	printResult("peak memory", s.usage(skeg).peak, "MiB")
}

const (
	releaseLines = 200
	tagsPerLine  = largeList / releaseLines
)

func lineTag(line, patch int) string { return fmt.Sprintf("2.%d.%d", line, patch) }

// createOnLargeList fills a repository with release lines, and creates one workload for each line. Configure sets that
// workload's annotations, and returns the tag that it starts on.
func (s *fixture) createOnLargeList(repository string, configure func(annotations map[string]string, line int) string) group {
	g := group{repository: repository, size: releaseLines, trigger: "poll"}
	for n := range largeList {
		s.registry.push(repository, lineTag(n/tagsPerLine, n%tagsPerLine))
	}
	s.create([]group{g}, func(d *appsv1.Deployment) {
		_, number, _ := strings.Cut(d.Name, "-")
		line, _ := strconv.Atoi(number)
		d.Spec.Template.Spec.Containers[0].Image = s.registry.image(repository, configure(d.Annotations, line))
	})
	return g
}

// BenchmarkHanging measures one healthy repository on a host where many others never answer.
func BenchmarkHanging(b *testing.B) {
	const interval, intervals = 10 * time.Second, 15
	s, hanging, healthy := newBench(b).newFixture(), singleGroups("hanging", 200), singleGroups("healthy", 1)[0]
	printHeading("hanging: one healthy repository beside %d that hang, polled every %s", len(hanging), interval)
	// Just after a CRD is installed, the API server delays each new object of its kind by two seconds.
	s.Start().Kill()
	time.Sleep(3 * time.Second)
	s.create(append(hanging, healthy))
	s.registry.setList(hanging, func(_ http.ResponseWriter, request *http.Request) { <-request.Context().Done() })
	skeg := s.Start(pollEvery(interval))
	announce := func(tag string) float64 {
		began := time.Now()
		s.pushAndAnnounce(skeg, healthy, tag)
		s.Must(s.awaitTag(healthy, tag))
		return time.Since(began).Seconds()
	}

	printResult("webhook to patch, just after the start", announce("1.0.200"), "s")
	time.Sleep(harness.QuietPeriod)
	s.registry.reset()
	time.Sleep(intervals * interval)
	printResult("polls of the healthy one", s.registry.requests()[healthy.repository], fmt.Sprintf("of %d", intervals))
	printResult("webhook to patch, later", announce("1.0.201"), "s")
	printResult("peak memory", s.usage(skeg).peak, "MiB")
}
