package policy

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"skeg.dev/skeg/image"
)

func newSeededRand() *rand.Rand {
	return rand.New(rand.NewPCG(1, 2)) //nolint:gosec // Seeded, so that a failure repeats.
}

// randomTags draws from few parts, so that ties and near misses are common.
func randomTags(random *rand.Rand, n int) []string {
	pick := func(parts ...string) string { return parts[random.IntN(len(parts))] }
	tags := make([]string, n)
	for i := range tags {
		tags[i] = pick("", "", "", "v", "b-") + pick("1", "1", "2", "10", "01") + pick("", ".0", ".0", ".9", ".10") + pick("", ".0", ".1") +
			pick("", "", "", "-rc1", "-rc10", "-RC1", "b1", "-alpine", "-alpine3.9", "-alpine3.20", "-ls9", "-ls10", "_x", ".",
				"-pg9", "-pg10", "-security-01")
		if random.IntN(10) == 0 {
			tags[i] = pick("latest", "nightly", "alpine", "93abc12", "20260101", "x.sig")
		}
	}
	return tags
}

func everyKindOfRule(t testing.TB) []Rule {
	t.Helper()
	rules := []Rule{ruleOf(t, "minor", "skeg.dev/match-pre-release=false")}
	for _, policy := range []string{
		"patch", "minor", "keel major", "all", "force", "digest", "semver:<2.5",
		"glob:*", "glob:1.*", "regexp:^b-", `regexp:\.(?P<compare>\d+)`,
	} {
		rules = append(rules, ruleOf(t, policy))
	}
	return rules
}

func TestTheOrderIsTotal(t *testing.T) {
	tags := randomTags(newSeededRand(), 150)
	for _, rule := range everyKindOfRule(t) {
		f := rule.newFilter("v1.0", tags)
		var entries []parsedTag
		for _, tag := range tags {
			entry, _ := f.check(tag)
			entries = append(entries, entry)
		}
		// An order is total if every pair agrees with one sorted list.
		slices.SortFunc(entries, f.compareBestFirst)
		for i, a := range entries {
			for _, b := range entries[i:] {
				if a.tag != b.tag && (f.compareBestFirst(a, b) >= 0 || f.compareBestFirst(b, a) <= 0) {
					t.Fatalf("%s: %s and %s are out of order", rule, a.tag, b.tag)
				}
			}
		}
	}
}

// checkChoice asserts what holds of every choice, whatever the input.
func checkChoice(t *testing.T, rule Rule, current string, tags []string) {
	t.Helper()
	choice := rule.Choose(current, tags, nil)
	shuffled := slices.Clone(tags)
	newSeededRand().Shuffle(len(tags), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
	if again := rule.Choose(current, shuffled, nil); !slices.Equal(again.Candidates, choice.Candidates) || choice.Reason == "" {
		t.Fatalf("%s on %q: %v, but shuffled %v", rule, current, choice, again)
	}
	for i, tag := range choice.Candidates {
		if tag == current || !image.ValidTag(tag) || rule.Lower(tag, current) || i > 0 && rule.Lower(choice.Candidates[i-1], tag) {
			t.Fatalf("%s on %q: %q is misplaced in %v", rule, current, tag, choice.Candidates)
		}
	}
	accounted := slices.Clone(choice.Candidates)
	for _, passed := range rule.PassedOver(current, tags) {
		accounted = append(accounted, passed.Tag)
	}
	want := slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(tags))), func(tag string) bool { return tag == current })
	if slices.Sort(accounted); !slices.Equal(accounted, want) {
		t.Fatalf("%s on %q: accounted for %q of %q", rule, current, accounted, want)
	}
}

func TestChoiceIgnoresListOrderAndNeverMovesDown(t *testing.T) {
	random := newSeededRand()
	for _, rule := range everyKindOfRule(t) {
		for range 300 {
			tags := randomTags(random, 20)
			checkChoice(t, rule, tags[0], tags[random.IntN(2):])
		}
	}
}

func TestChooseIsIdempotent(t *testing.T) {
	random := newSeededRand()
	for _, rule := range everyKindOfRule(t) {
		for range 1000 {
			tags := randomTags(random, 12)
			// The step into the rule's order is cautious by design (from "latest",
			// to a stable version), so these rules may go on from there.
			if !rule.newFilter(tags[0], nil).ordered && (rule.suffix == suffixAny || rule.isPattern()) {
				continue
			}
			once := best(rule, tags[0], tags, nil)
			if twice := best(rule, once, tags, nil); twice != once {
				t.Fatalf("%s: %s, %s, %s in %v", rule, tags[0], once, twice, tags)
			}
		}
	}
}

func TestRepeatedChoosingNeverCycles(t *testing.T) {
	random := newSeededRand()
	for _, rule := range append(everyKindOfRule(t), slices.Repeat([]Rule{ruleOf(t, "force")}, 20)...) {
		for range 500 {
			tags := randomTags(random, 12)
			webhookTags := tags[6 : 6+random.IntN(6)]
			path := []string{tags[random.IntN(len(tags))]}
			for next := best(rule, path[0], tags, webhookTags); next != path[len(path)-1]; next = best(rule, next, tags, webhookTags) {
				if slices.Contains(path, next) {
					t.Fatalf("%s cycles: %v, %s in %v, vouched %v", rule, path, next, tags, webhookTags)
				}
				path = append(path, next)
			}
		}
	}
}

func FuzzTags(f *testing.F) {
	f.Add("1.2.3", "1.2.4 v1.3 2 latest 1.2.3-rc.1")
	f.Add("latest", "1..2 v 1. 00.00 99999999999999999999999 \xff")
	f.Add("b-9", "b-10 b-09 b-9b1 93abc12-dirty sha256-")
	rules := everyKindOfRule(f)
	f.Fuzz(func(t *testing.T, current, tags string) {
		for _, rule := range rules {
			checkChoice(t, rule, current, strings.Split(tags, " "))
		}
	})
}

func FuzzSettings(f *testing.F) {
	for _, line := range everySetting() {
		key, value, _ := strings.Cut(line, "=")
		f.Add(key, value)
	}
	f.Add("keel.sh/pollSchedule", "TZ=UTC")
	f.Add("keel.sh/pollSchedule", ", * * * *")
	f.Add("skeg.dev/policy.app", "regexp:(\n")
	f.Add("skeg.dev/policy.app", "semver:^1 || 2.x")
	f.Add("SKEG.dev/\x1b", "\uFEFF")
	now := at(f, "2026-03-29T00:30:00Z")
	f.Fuzz(func(t *testing.T, key, value string) {
		m := metadataOf("skeg.dev/policy=minor")
		m.Annotations[key] = value
		if len(Explain(m, Defaults{})) == 0 {
			t.Error("nothing is explained")
		}
		s, err := Parse(m, Defaults{})
		if err != nil {
			if printable(err.Error()) != err.Error() || s.Managed() {
				t.Errorf("error %q, managed %v", err, s.Managed())
			}
			return
		}
		if next := s.Schedule.Next(now, "example.com/app"); !next.After(now) {
			t.Errorf("next poll at %v", next)
		}
		if hold, _ := s.Gates.Hold(Candidate{}, now); !hold.Until.IsZero() && !hold.Until.After(now) {
			t.Errorf("held until the past: %+v", hold)
		}
		for _, rule := range s.Rules {
			checkChoice(t, rule, "1.0.0", []string{"0.9", "1.0.1", "2.0.0-rc1", "latest"})
		}
	})
}

func TestATagThatDoesNotConcernARuleNeverChangesItsChoice(t *testing.T) {
	random, unconcerned := newSeededRand(), 0
	for _, rule := range everyKindOfRule(t) {
		for range 400 {
			tags := randomTags(random, 40)
			current := tags[0]
			fewer := slices.DeleteFunc(slices.Clone(tags), func(tag string) bool { return !rule.Concerns(current)(tag) })
			unconcerned += len(tags) - len(fewer)
			announced := tags[1:][:random.IntN(2)]
			if all, some := rule.Choose(current, tags, announced), rule.Choose(current, fewer, announced); !reflect.DeepEqual(all, some) {
				t.Fatalf("%s on %s: %+v from %q, but %+v from %q", rule, current, all, tags, some, fewer)
			}
		}
	}
	if unconcerned < 20000 {
		t.Errorf("only %d tags were left out", unconcerned)
	}
}
