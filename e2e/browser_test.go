package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/input"
	"github.com/go-rod/rod/lib/launcher"
	"github.com/go-rod/rod/lib/launcher/flags"
	"github.com/go-rod/rod/lib/proto"

	"skeg.dev/skeg/e2e/harness"
)

// tab is a page in its own Chromium process. A script error or a violation of the Content Security Policy fails the
// test.
type tab struct {
	t    *testing.T
	w    *harness.World
	page *rod.Page
}

// openTab takes more flags for Chromium, each written NAME=VALUE.
func openTab(t *testing.T, w *harness.World, address string, browserFlags ...string) *tab {
	t.Helper()
	b := &tab{t: t, w: w}
	var err error
	b.page, err = startChromium(t, w, browserFlags).Page(proto.TargetCreateTarget{})
	w.Must(err)
	b.failOnBrowserErrors()
	b.resize(1200, 900)
	w.Must(b.page.Navigate(address))
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the page showed:\n%s", b.text("body"))
		}
	})
	return b
}

func startChromium(t *testing.T, w *harness.World, browserFlags []string) *rod.Browser {
	t.Helper()
	program, err := exec.LookPath("chromium")
	w.Must(err)
	chromium := launcher.New().Bin(program).Leakless(false).NoSandbox(os.Geteuid() == 0).
		Set("disable-gpu").Set("disable-quic").Set("disable-component-update").Set("no-proxy-server").
		Set("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
	for _, flag := range browserFlags {
		name, value, _ := strings.Cut(flag, "=")
		chromium.Set(flags.Flag(name), value)
	}
	address, err := chromium.Launch()
	w.Must(err)
	t.Cleanup(func() {
		chromium.Kill()
		chromium.Cleanup()
	})
	browser := rod.New().ControlURL(address).NoDefaultDevice()
	w.Must(browser.Connect())
	return browser
}

func (b *tab) failOnBrowserErrors() {
	var mu sync.Mutex
	var browserErrors []string
	recordError := func(text string) {
		mu.Lock()
		defer mu.Unlock()
		browserErrors = append(browserErrors, text)
	}
	go b.page.EachEvent(
		func(e *proto.RuntimeExceptionThrown) { recordError(e.ExceptionDetails.Exception.Description) },
		func(e *proto.LogEntryAdded) {
			if e.Entry.Source == proto.LogLogEntrySourceSecurity {
				recordError(e.Entry.Text)
			}
		},
	)()
	b.t.Cleanup(func() {
		mu.Lock()
		defer mu.Unlock()
		expectEqual(b.t, "the browser's complaints", strings.Join(browserErrors, "\n"), "")
	})
}

// text returns what the first match shows, on one line. It is empty if there is none.
func (b *tab) text(selector string) string {
	result, err := b.page.Timeout(harness.DefaultTimeout).Eval(`(s) => document.querySelector(s)?.innerText ?? ""`, selector)
	if err != nil {
		return "" // The browser is navigating to another page.
	}
	return strings.Join(strings.Fields(result.Value.Str()), " ")
}

// await waits until the first match shows all the phrases at once.
func (b *tab) await(selector string, phrases ...string) {
	b.t.Helper()
	b.w.Eventually(selector+" shows "+strings.Join(phrases, ", "), func() bool {
		text := b.text(selector)
		for _, phrase := range phrases {
			if !strings.Contains(text, phrase) {
				return false
			}
		}
		return true
	})
}

func (b *tab) evaluate(expression string) bool {
	b.t.Helper()
	result, err := b.page.Timeout(harness.DefaultTimeout).Eval("() => Boolean(" + expression + ")")
	b.w.Must(err)
	return result.Value.Bool()
}

func (b *tab) find(selector string) *rod.Element {
	b.t.Helper()
	element, err := b.page.Timeout(harness.DefaultTimeout).Element(selector)
	b.w.Must(err)
	return element
}

func (b *tab) click(selector string) {
	b.t.Helper()
	b.w.Must(b.find(selector).Click(proto.InputMouseButtonLeft, 1))
}

func (b *tab) openDialog(action string) {
	b.t.Helper()
	b.openDialogOf("[data-action=" + action + "]")
}

// openDialogOf clicks a button until its dialog opens: a button that has just moved ignores clicks.
func (b *tab) openDialogOf(button string) {
	b.t.Helper()
	b.w.Eventually("the dialog opens", func() bool {
		b.click(button)
		return b.evaluate(`document.querySelector("dialog").open`)
	})
}

// confirm takes a button's action once its dialog shows the phrases, and waits until Skeg has accepted it.
func (b *tab) confirm(button string, phrases ...string) {
	b.t.Helper()
	b.openDialogOf(button)
	b.await("dialog", phrases...)
	b.click("#confirm")
	b.w.Eventually("the dialog closes", func() bool { return b.evaluate(`!document.querySelector("dialog").open`) })
}

func (b *tab) press(keys ...input.Key) {
	b.t.Helper()
	b.w.Must(b.page.Keyboard.Type(keys...))
}

func (b *tab) resize(width, height int) {
	b.t.Helper()
	b.w.Must(b.page.SetViewport(&proto.EmulationSetDeviceMetricsOverride{Width: width, Height: height, DeviceScaleFactor: 1}))
}

// checkPhoneLayout checks that the page fits a phone. With SCREENSHOTS set to a folder, it leaves pictures there.
func (b *tab) checkPhoneLayout(name string) {
	b.t.Helper()
	b.resize(360, 740)
	if b.evaluate("document.documentElement.scrollWidth > innerWidth") {
		b.t.Errorf("%s is wider than a phone", name)
	}
	if b.evaluate(`[...document.querySelectorAll("header span, dialog[open]")].some((e) => e.scrollWidth > e.clientWidth)`) {
		b.t.Errorf("%s has text that a phone cuts off", name)
	}
	b.screenshot(name + "-phone")
	b.resize(1200, 900)
	b.screenshot(name)
}

func (b *tab) screenshot(name string) {
	b.t.Helper()
	if folder := os.Getenv("SCREENSHOTS"); folder != "" {
		picture, err := b.page.Screenshot(true, nil)
		b.w.Must(err)
		b.w.Must(os.WriteFile(filepath.Join(folder, name+".png"), picture, 0o600))
	}
}
