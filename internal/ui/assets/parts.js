// The pieces that the overview and a workload's page share.

import { pathOf, root } from "./api.js";
import { crashLog } from "./crash.js";
import { h } from "./dom.js";

export const number = (n) => n.toLocaleString("en");
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const shortDigest = (digest) => digest.split(":").pop().slice(0, 7);
export const shortVersion = ({ tag, digest }) => digest ? `${tag}@${shortDigest(digest)}` : tag;
export const repository = (image) => image.replace(/(:[^:/@]+)?(@.*)?$/, "");
export const tagOf = (image) => image.slice(repository(image).length).replace(/@.*/, "").slice(1) || "latest";
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

// Each tone has its own sign in the style sheet and each state has a label, so nothing depends on colour alone.
export const state = (tone, word) => h(`span.state.${tone}`, word);

export function section(id, title, total, ...content) {
  const heading = h("h2", title, total > 0 && h("span.total", number(total)));
  return h("section", { id, tabindex: -1, "aria-label": title }, heading, content);
}

export const note = (...text) => h("p.note", text);

export const facts = (list) => h("p.facts", list.filter(Boolean).map((fact) => h("span", fact)));

// An empty list of namespaces means all of them.
export function namespaceList(names) {
  if (names.length <= 1) return names.length ? `namespace ${names[0]}` : "all namespaces";
  const shown = names.length > 12 ? [...names.slice(0, 10), `and ${number(names.length - 10)} more`] : names;
  return `namespaces ${shown.join(", ")}`;
}

export function when(stamp) {
  const date = new Date(stamp);
  const minutes = Math.abs(date - Date.now()) / 60_000;
  const future = date > Date.now();
  let text = future ? "in under a minute" : "just now";
  if (minutes >= 1) {
    const [size, unit] = minutes < 90 ? [1, "min"] : minutes < 48 * 60 ? [60, "h"] : [24 * 60, "days"];
    const span = `${Math.round(minutes / size)} ${unit}`;
    text = future ? `in ${span}` : `${span} ago`;
  }
  return h("time", { datetime: stamp, title: date.toString() }, text);
}

export function link(workload) {
  return h("a.workload", { href: root + pathOf(workload) }, h("span.muted", `${workload.namespace}/`), workload.name);
}

export function version({ tag, digest }, withDigest) {
  return h("code.version", { title: digest }, tag, digest && (withDigest || !tag) && h("span.muted", `@${shortDigest(digest)}`));
}

export const blockedImage = ({ version, coversLowerTags }) => [h("code.version", version), coversLowerTags && h("span.muted", " and earlier tags")];

export const arrow = () => h("span.arrow", { role: "img", "aria-label": "to" }, "→");

// The digest is shown if the tags are the same, and whenever someone is asked to approve it.
export function changes(update) {
  return update.containers.map(({ name, from, to }) => {
    const moved = from.tag === to.tag;
    const label = update.containers.length > 1 && h("span.muted", name);
    return h("p.change", label, version(from, moved), arrow(), version(to, moved || update.approvalsNeeded > 0));
  });
}

export const actionLabels = {
  approve: "Approve", reject: "Reject", rollback: "Roll back", retry: "Retry", unblock: "Lift block", "rollback-to": "Roll back",
};

// A button carries its subject as it was shown, so that its action cannot apply to anything else.
export function buttons(actions, subject, versions, primary = []) {
  const { namespace, name } = subject.workload;
  return actions.length > 0 && h("div.actions", actions.map((action) => h(
    primary.includes(action) ? "button.primary" : "button",
    {
      type: "button", "data-key": action, "data-action": action, "data-subject": JSON.stringify(subject),
      "aria-label": `${actionLabels[action]} ${namespace}/${name} ${versions}`,
    },
    actionLabels[action],
  )));
}

function updateButtons({ workload, record, digests, containers, actions, need }) {
  const versions = containers.map((c) => c.to.tag).join(", ");
  return buttons(actions, { workload, record, digests, containers }, versions, ["approve", need && "rollback"]);
}

// words turns "AwaitingApproval" into "Awaiting approval", which a search then finds.
const words = (name) => name.replace(/(?<=[a-z])[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`);

export const held = (reason) => [{ AwaitingApproval: "ask", AwaitingMerge: "ask", StrategyCannotWork: "bad", WriteBackFailed: "bad", Frozen: "cold" }[reason] ?? "idle", words(reason || "Held")];

export function until({ reason, heldUntil }) {
  const [ahead, past] = { AwaitingApproval: ["expires ", "expired "], Frozen: ["ends ", "ended "] }[reason] ?? ["gate opens ", "gate opened "];
  return [new Date(heldUntil) > Date.now() ? ahead : past, when(heldUntil)];
}

function phase({ phase, reason, rollbackOf, stalled, completedLate, stable }) {
  if (stable === "False") return ["bad", rollbackOf ? "Rollback regressed" : "Regressed"];
  if (completedLate) return ["good", "Completed late"];
  switch (phase) {
    case "Pending": return held(reason);
    case "Rolling": return stalled ? ["ask", rollbackOf ? "Rollback stalled" : "Stalled"] : ["busy", rollbackOf ? "Rolling back" : "Rolling"];
    case "Succeeded": return ["good", rollbackOf ? "Rolled back" : phase];
    case "Failed": return ["bad", rollbackOf ? "Rollback failed" : phase];
    case "TimedOut": return ["bad", rollbackOf ? "Rollback timed out" : "Timed out"];
    default: return ["idle", phase];
  }
}

export const soakLeft = ({ until, waiting }) => waiting ? `the soak waits: ${waiting}` : new Date(until) > Date.now() ? ["soak ends ", when(until)] : "the soak is ending";

function updateFacts(update) {
  const { approvalsNeeded, approvedBy, rejectedBy, heldUntil } = update;
  return facts([
    approvalsNeeded && h("strong", `${approvedBy.length} of ${count(approvalsNeeded, "approval")}`),
    approvedBy.length && `approved by ${approvedBy.join(", ")}`,
    rejectedBy.length && `rejected by ${rejectedBy.join(", ")}`,
    heldUntil && until(update),
    update.sourceURL ? h("a", { href: update.sourceURL, rel: "noreferrer" }, update.source) : update.source,
    update.soak ? h("strong", soakLeft(update.soak)) : update.stable === "True" && "stable",
    update.finishedAt ? ["ended ", when(update.finishedAt)] : update.startedAt ? ["began ", when(update.startedAt)] : ["seen ", when(update.createdAt)],
    update.by ? `${update.trigger} (${update.by})` : update.trigger,
    update.claimedActor && ["the webhook's caller claims that ", h("q", update.claimedActor), " pushed it"],
  ]);
}

// The old pods are named first, so that a stalled rollout does not read as an outage.
function podCounts({ oldServing, available, wanted }) {
  if (!oldServing) return `${available} of ${count(wanted, "new pod")} ready`;
  return `${count(oldServing, "old pod")} serving, ${available} of ${number(wanted)} new ready`;
}

function progress(update) {
  return h("p.progress", h("progress", { max: Math.max(update.wanted, 1), value: update.available, "aria-hidden": "true" }), podCounts(update));
}

// For these reasons the card's label and its facts say all that the message does.
const saidElsewhere = ["AwaitingApproval", "Progressing", "PodsReady", "VotedDown"];

export function card(update, title, withLog) {
  const [tone, word] = phase(update);
  const quiet = update.stable !== "False" && saidElsewhere.includes(update.reason);
  const message = update.replacedBy ? `Replaced by ${update.replacedBy}` : !quiet && update.message;
  return h(`li.card.${tone}`, { "data-key": `${update.workload.namespace}/${update.record}` },
    h("div.body",
      h("div.head", state(tone, word), title, changes(update)),
      message && h(tone === "bad" || update.stalled ? "p.cause" : "p", message),
      crashLog(update.workload, update.crash, withLog),
      update.phase === "Rolling" ? progress(update) : update.need === "failure" && update.stable !== "False" && h("p", podCounts(update)),
      update.notes.map((text) => h("p", sentence(text))),
      updateFacts(update),
      update.need && update.denied && h("small", `No buttons: ${update.denied}`)),
    updateButtons(update));
}

const problems = {
  settings: ["Invalid settings", "Updates are stopped until the setting is fixed"],
  down: ["No pod is ready", "No update by Skeg is under way"],
};

export function problemCard({ need, workload, problem, crash }, title, withLog) {
  const [label, detail] = problems[need];
  return h("li.card.bad", { "data-key": `${need} ${pathOf(workload)}` },
    h("div.body", h("div.head", state("bad", label), title), h("p.cause", problem), crashLog(workload, crash, withLog), h("p.facts", detail)));
}

const tones = {
  Failed: "bad", TimedOut: "bad", Stalled: "ask", Unpullable: "bad", Unknown: "ask", Untracked: "ask",
  RolledBack: "ask", NotReady: "ask", Rolling: "busy", Current: "good",
};

export function imageState(row) {
  if (row.state === "Invalid") return state("bad", "Invalid settings");
  if (row.state === "Held" || row.reason === "Frozen") return state(...held(row.reason));
  return state(tones[row.state] ?? "idle", words(row.state));
}

// In these states an update's card, or the state's own label, gives the reason.
const explainedElsewhere = ["Invalid", "Failed", "TimedOut", "Stalled", "Rolling", "Held"];

// reasonOf always includes a registry's error, since no card shows that.
export function reasonOf(row) {
  if (!explainedElsewhere.includes(row.state) || row.reason === "AwaitingUpstream") return row.why;
  return row.registryError && `The registry fails: ${row.registryError}`;
}

export function table(name, headings, rows) {
  return h(`table.${name}`, h("thead", h("tr", headings.map((text) => h("th", { scope: "col" }, text)))), h("tbody", rows));
}
