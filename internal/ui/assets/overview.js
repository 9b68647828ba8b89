// The first page: what needs a person, what is rolling, every image, then registries and webhooks.

import { get, pathOf } from "./api.js";
import { blockCard, freezeCards } from "./blocks.js";
import { h } from "./dom.js";
import {
  arrow, card, count, facts, imageState, link, namespaceList, note, number, problemCard, reasonOf, repository, section, sentence,
  soakLeft, state, table, until, when,
} from "./parts.js";
import { rememberSearch } from "./search.js";

const pageSize = 50;
const shownAtFirst = 6;

export function overview(refresh) {
  const address = new URLSearchParams(location.search);
  const view = { q: address.get("q") ?? "", offset: Math.max(0, parseInt(address.get("offset")) || 0) };
  const navigate = (change) => {
    Object.assign(view, change);
    const query = String(new URLSearchParams(Object.entries(view).filter(([, value]) => value)));
    history.replaceState(null, "", query ? `?${query}` : location.pathname);
    rememberSearch(location.search);
    refresh();
  };
  addEventListener("pageshow", () => rememberSearch(location.search));
  let searchTimer;
  addEventListener("input", ({ target }) => {
    clearTimeout(searchTimer);
    searchTimer = setTimeout(navigate, 120, { q: target.value, offset: 0 });
  });
  addEventListener("click", ({ target }) => target.matches("[data-offset][aria-disabled=false]") && navigate({ offset: Number(target.dataset.offset) }));
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input")) return;
    event.preventDefault();
    document.getElementById("search")?.focus();
  });
  return async () => {
    const [data, page] = await Promise.all([get("overview"), get("images", { ...view, limit: pageSize })]);
    const title = needs(data.counts) ? `(${needs(data.counts)}) Skeg` : "Skeg";
    return { revision: data.revision, title, draw: () => draw(data, page, view.q) };
  };
}

const needs = (counts) => counts.down + counts.rollbacks + counts.failures + counts.badSettings + counts.approvals;

function draw(data, page, q) {
  const { counts } = data;
  const need = (item, i) => {
    if (item.block) return blockCard(item.block, link(item.workload));
    if (item.update) return card(item.update, link(item.workload), i < shownAtFirst);
    return problemCard(item, item.onNamespace ? h("strong", `namespace ${item.workload.namespace}`) : link(item.workload), i < shownAtFirst);
  };
  const rolling = (u, i) => card(u, link(u.workload), i < shownAtFirst);
  return [
    headline(data),
    data.scope.warning && h("p.warning", state("ask", "Warning"), " ", data.scope.warning),
    freezeCards(data.freezes),
    needs(counts) > 0 && section("needs-you", "Needs you", needs(counts), cards(data.needsYou.map(need), needs(counts))),
    counts.rolling > 0 && section("rolling", "In progress", counts.rolling, cards(data.rolling.map(rolling), counts.rolling)),
    counts.workloads > 0 ? images(page, q, data.source) : welcome(data.scope),
    h("div.pair", { id: "sources" }, registries(data), webhookSenders(data)),
  ];
}

// downSummary names the workloads that are down, as long as they fit in a headline.
function downSummary({ counts, needsYou }) {
  const names = needsYou.filter((item) => item.need === "down").map(({ workload }) => `${workload.namespace}/${workload.name}`);
  if (counts.down > 1) return `${names[0]} and ${number(counts.down - 1)} more have no ready pod`;
  return counts.down && `${names[0]} has no ready pod`;
}

function headline(data) {
  const { counts, registries } = data;
  const failing = (registries ?? []).filter((registry) => registry.error || registry.waitUntil).length;
  const { Stalled: stalled, Unpullable: unpullable, Untracked: untracked, RolledBack: rolledBack, NotReady: notReady } = counts.states;
  const isBad = counts.down || counts.rollbacks || counts.failures || counts.badSettings || unpullable;
  const needsAttention = counts.approvals || stalled || untracked || counts.registryErrors || failing;
  const tone = isBad ? "bad" : needsAttention ? "ask" : counts.workloads ? "good" : "idle";
  const totals = [
    counts.rollbacks && `${count(counts.rollbacks, "rollback")} not done`,
    counts.failures && `${count(counts.failures, "update")} failed`,
    counts.badSettings && `${number(counts.badSettings)} misconfigured`,
    counts.approvals && `${number(counts.approvals)} to approve`,
    stalled && `${number(stalled)} stalled`,
    unpullable && `${count(unpullable, "image")} gone from the registry`,
    untracked && `${number(untracked)} untracked`,
    counts.registryErrors && `${count(counts.registryErrors, "image")} not checked`,
    failing && `${failing} ${failing === 1 ? "registry" : "registries"} in trouble`,
  ].filter(Boolean).map((part) => part.replaceAll(" ", "\u00a0"));
  const text = [downSummary(data), ...totals].filter(Boolean).join(", ");
  const summary = [
    counts.workloads && `${count(counts.images, "image")} in ${count(counts.workloads, "workload")}`,
    `watching ${namespaceList(data.scope.namespaces)}${data.scope.selector ? ` for ${data.scope.selector}` : ""}`,
    counts.rolling && `${number(counts.rolling)} in progress`,
    rolledBack && h("strong", `${number(rolledBack)} rolled back`),
    counts.blocked && h("strong", `${number(counts.blocked)} with blocks`),
    notReady && h("strong", `${number(notReady)} not ready`),
    counts.warnings && h("strong", `${number(counts.warnings)} with warnings`),
  ];
  return h(`div.headline.${tone}`, { id: "headline" },
    h("h1", { "aria-live": "polite" }, text || (counts.workloads ? "Nothing needs you" : "Nothing is tracked yet")),
    facts(summary));
}

function cards(list, total) {
  return [
    h("ul.cards", list.slice(0, shownAtFirst)),
    total > shownAtFirst && h("details", h("summary", `${number(total - shownAtFirst)} more`), h("ul.cards", list.slice(shownAtFirst)),
      total > list.length && note(`The table below has the other ${number(total - list.length)}.`)),
  ];
}

function welcome({ namespaces, selector }) {
  const namespace = namespaces.length === 1 ? namespaces[0] : "NAMESPACE";
  return section("welcome", "Track a workload", 0, h("div.panel",
    h("p", `Give a Deployment or another workload in ${namespaces.length ? namespaceList(namespaces) : "any namespace"} a policy, and it appears here.`,
      selector && [" Its labels must match ", h("code", selector), "."]),
    h("pre", `kubectl annotate deployment/NAME -n ${namespace} skeg.dev/policy=minor`)));
}

// A version that is blocked, or that serves already, is not where the row is heading.
function versions(row) {
  const tag = (text) => h("code.version", text);
  const isStopped = ["RolledBack", "Blocked", "Paused"].includes(row.state);
  const next = !isStopped && row.available !== row.running && row.available;
  const blocked = (row.blocked ?? []).filter((version) => version !== next);
  const names = blocked.length > 3 ? `${blocked.slice(-2).join(", ")} and ${number(blocked.length - 2)} more` : blocked.join(", ");
  return [
    h("p.change", row.running && tag(row.running), next && [arrow(), tag(next)]),
    blocked.length > 0 && h("small", `${names} ${blocked.length === 1 ? "is" : "are"} blocked`),
  ];
}

// A long name wraps after a slash, and not within a word.
const breakable = (name) => name.split(/(?<=\/)/).map((part) => [part, h("wbr")]);

function imageRow(row) {
  const countsNewPods = ["Failed", "TimedOut", "Stalled", "Rolling"].includes(row.state);
  const reason = reasonOf(row);
  const warnings = (row.warnings ?? []).filter((warning) => !reason?.includes(warning));
  return h("tr", { "data-key": `${pathOf(row)}/${row.container}` },
    h("th", { scope: "row" }, link(row), h("small", [row.kind, row.container].filter(Boolean).join(" · "))),
    h("td.name", row.image ? breakable(repository(row.image)) : row.images?.map((image) => h("div", breakable(image.replace(/@.*/, "")))),
      reason && h("small", reason),
      warnings.map((warning) => h("small", state("ask", "Warning"), " ", warning))),
    h("td.tag", versions(row)),
    h("td.policy", row.policy),
    h("td.pods", row.kind !== "CronJob" && [`${row.ready}/${row.wanted}`, countsNewPods && h("small", " new pods")],
      row.oldServing && h("small.old", `${count(row.oldServing, "old pod")} serving`)),
    h("td.status", { title: row.why }, imageState(row), row.heldUntil && h("small", until(row)),
      row.freeze && row.reason !== "Frozen" && h("small", "frozen"), row.soak && h("small", soakLeft(row.soak))));
}

function images({ images, total, offset }, q, source) {
  const pageButton = (text, to, possible) => h("button", { type: "button", "data-offset": to, "aria-disabled": String(!possible) }, text);
  const range = total > pageSize ? `${number(offset + 1)}–${number(offset + images.length)} of ${number(total)}` : q && `${number(total)} found`;
  return section("images", "Images", 0,
    h("div.tools",
      h("input", { id: "search", type: "search", value: q, maxlength: 200, placeholder: "Search name, image, tag or state", "aria-label": "Search images", autocomplete: "off", autocapitalize: "off", spellcheck: "false" }),
      h("span.muted", { role: "status" }, range),
      total > pageSize && h("div.actions", pageButton("Previous", Math.max(0, offset - pageSize), offset > 0), pageButton("Next", offset + pageSize, offset + pageSize < total))),
    total ? table("images", ["Workload", "Image", "Version", "Policy", "Ready", "State"], images.map(imageRow)) : h("p.panel.muted", `No image matches “${q}”.`),
    source !== "leader" && note("Here, Current means that no update is on record. This page cannot tell whether the daemon's polls succeed; ", h("code", "skeg get"), " asks the registries."));
}

const line = (key, status, detail) => h("li", { "data-key": key }, h("span.name", key), status, h("small", detail));
const lines = (list, empty) => list?.length ? h("ul.lines", list) : h("p.panel.muted", empty);

function registries({ registries, source }) {
  const row = ({ host, error, waitUntil, lastSuccess }) => line(host,
    waitUntil ? state("ask", "Rate limited") : error ? state("bad", "Failing") : lastSuccess ? state("good", "Answering") : state("idle", "No answer yet"),
    [error && `${error} · `, waitUntil && ["next try ", when(waitUntil), " · "], lastSuccess ? ["last answer ", when(lastSuccess)] : "has not answered"]);
  const empty = {
    leader: "No registry has been asked in the last day.",
    standby: "This replica is on standby. The leader polls the registries, and only it knows their health.",
    local: "Only the daemon knows how its polls fare, and this page is served by skeg ui.",
  };
  return section("registries", "Registries", 0, lines(registries?.map(row), empty[source]));
}

function webhookSenders({ webhooks, source }) {
  const outcomes = { accepted: "good", unauthorized: "bad", invalid: "bad", unavailable: "bad" };
  const row = ({ sender, outcome, at }) => line(sender, state(outcomes[outcome] ?? "idle", sentence(outcome)), ["last call ", when(at)]);
  const empty = source === "local" ? "Only the daemon knows which webhooks it got, and this page is served by skeg ui." : "None has reached this replica since it started.";
  return section("webhooks", "Webhooks", 0, lines(webhooks?.map(row), empty), webhooks?.length > 0 && note("Only the calls that reached this replica since it started."));
}
