package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strings"

	"github.com/spf13/pflag"

	"skeg.dev/skeg/internal/store"
	"skeg.dev/skeg/internal/ui"
	"skeg.dev/skeg/provider/kubernetes"
)

var headerName = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

// pageConfig says where the web page is served, and to whom.
type pageConfig struct {
	listen, proxyHeader string
	trustedProxies      []string
	actions             bool
	// guard is set once the rest has been checked.
	guard ui.Guard
}

func (c *pageConfig) flags(fs *pflag.FlagSet) {
	fs.StringVar(&c.listen, "ui-listen", "", "address for the web page, which needs the Basic credentials or --ui-proxy-header (default: no page)")
	fs.BoolVar(&c.actions, "ui-actions", false, "let the web page approve, reject, roll back, retry and lift blocks")
	fs.StringVar(&c.proxyHeader, "ui-proxy-header", "", "header in which an authenticating proxy names the web page's user")
	fs.StringSliceVar(&c.trustedProxies, "ui-trusted-proxies", nil, "addresses or CIDRs that may set --ui-proxy-header (default: loopback)")
}

// checkPage makes sure that a page has exactly one kind of authentication.
func (c *Config) checkPage() (err error) {
	page, user, password := &c.page, c.webhooks.basicUser, c.webhooks.basicPassword
	page.listen, page.proxyHeader, page.trustedProxies = strings.TrimSpace(page.listen), strings.TrimSpace(page.proxyHeader), splitList(page.trustedProxies)
	switch {
	case page.listen == "":
		if page.actions || page.proxyHeader != "" || len(page.trustedProxies) > 0 {
			c.warnings = append(c.warnings, "the web page is off, so its settings have no effect; turn it on with --ui-listen")
		}
	case page.proxyHeader != "" && user+password != "" && !c.webhooks.basic:
		return errors.New("the web page takes one kind of authentication; drop --ui-proxy-header, or --basic-auth-user and --basic-auth-password")
	case page.proxyHeader != "":
		page.guard, err = page.proxyGuard()
	case len(page.trustedProxies) > 0:
		return errors.New("--ui-trusted-proxies needs --ui-proxy-header, the header in which they name the user")
	case strings.TrimSpace(user) == "" || strings.TrimSpace(password) == "":
		return errors.New("the web page needs authentication; set --basic-auth-user and --basic-auth-password, or --ui-proxy-header")
	case strings.Contains(user, ":"):
		return errors.New("--basic-auth-user must have no colon, since no browser could send it")
	default:
		if page.guard = ui.Password(user, password); page.actions && c.webhooks.basic {
			c.warnings = append(c.warnings, "webhook senders have the web page's password, and so can approve and roll back; give them --webhook-token instead")
		}
	}
	return err
}

func (c *pageConfig) proxyGuard() (ui.Guard, error) {
	if !headerName.MatchString(c.proxyHeader) {
		return nil, fmt.Errorf("--ui-proxy-header %q is no header's name, such as X-Forwarded-User", c.proxyHeader)
	}
	trusted := c.trustedProxies
	if len(trusted) == 0 {
		if !ui.OnLoopback(c.listen) {
			return nil, fmt.Errorf("anyone who reaches %q could send %s; put --ui-listen on 127.0.0.1, or set --ui-trusted-proxies", c.listen, c.proxyHeader)
		}
		trusted = []string{"127.0.0.0/8", "::1"}
	}
	var proxies []netip.Prefix
	for _, text := range trusted {
		proxy, err := netip.ParsePrefix(text)
		if address, addressErr := netip.ParseAddr(text); addressErr == nil {
			proxy, err = address.Unmap().Prefix(address.Unmap().BitLen())
		}
		if err != nil || proxy.Bits() == 0 {
			return nil, fmt.Errorf("--ui-trusted-proxies %q must be the proxies' own address or CIDR, such as 10.2.0.0/24", text)
		}
		proxies = append(proxies, proxy)
	}
	return ui.Proxy(c.proxyHeader, proxies), nil
}

func (d *daemon) wirePage(records *store.RecordClient) {
	if d.page.listen == "" {
		return
	}
	options := ui.Options{
		Workloads: d.cache, Histories: d.records, Upstreams: d.upstreams, Registry: d.registries, LastOutage: d.conn.outages.Last,
		Daemon: &ui.Daemon{
			Leading: d.leading.Load, Webhooks: d.webhookHandler.LastSeen, Scans: d.controller.Scans, Mirrors: d.Registry.mirrorHosts(),
		},
		Guard: d.page.guard, Records: records, Cluster: d.notify.Cluster, URL: strings.TrimSpace(d.notify.PageURL), Log: d.log,
		Namespaces: d.watched(), Selector: d.selector,
	}
	if d.dryRun {
		options.ReadOnly = "a dry run has no actions"
	} else if !d.page.actions {
		options.ReadOnly = "actions are off; --ui-actions turns them on"
	} else {
		// Logs can hold secrets, so they are only for a page whose viewers have the daemon's permissions anyway.
		options.Logs, options.LogLines = d.cluster, int64(d.failureLogLines)
	}
	d.ui = ui.New(options)
}

func (d *daemon) refreshPage(key kubernetes.Key) {
	if d.ui != nil {
		d.ui.Changed(key)
	}
}

// openPage listens on the page's port, and returns a function that serves there. Without a page, that function does nothing.
func (d *daemon) openPage(ctx context.Context) (func(context.Context) error, error) {
	if d.ui == nil {
		return func(context.Context) error { return nil }, nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", d.page.listen)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --ui-listen", err)
	}
	return func(ctx context.Context) error {
		d.log.WithField("listen", listener.Addr().String()).Info("serving the web page")
		return d.ui.Serve(ctx, listener)
	}, nil
}
