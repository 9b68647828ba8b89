// The page of one workload: its pods, its updates, its blocks, its earlier versions, the tags passed over, and commands.

import { get } from "./api.js";
import { blockCard, freezeCards, isOpenRequest } from "./blocks.js";
import { chain } from "./chain.js";
import { crashLog } from "./crash.js";
import { h } from "./dom.js";
import {
  buttons, card, count, facts, imageState, note, number, problemCard, reasonOf, section, sentence, shortDigest, shortVersion, soakLeft,
  state, table, version, when,
} from "./parts.js";
import { overviewAddress } from "./search.js";

const colours = 5;

export function workload(path, refresh) {
  let tags, askedAt = 0, askedFor;
  // The registry may be slow, so the rest of the page does not wait for it.
  const loadTags = (data) => {
    const requestKey = JSON.stringify([data.containers, data.updates.map((u) => u.record + u.phase), data.blocks.map((b) => b.record + b.inForce)]);
    if (requestKey === askedFor && Date.now() - askedAt < 60_000) return;
    [askedAt, askedFor] = [Date.now(), requestKey];
    get(`${path}/tags`).catch((error) => ({ error: error.message })).then((answer) => {
      if (requestKey === askedFor) tags = answer;
      refresh();
    });
  };
  return async () => {
    try {
      const data = await get(path);
      loadTags(data);
      return { revision: data.revision, title: `${data.workload.name} · Skeg`, draw: () => draw(data, tags) };
    } catch (error) {
      if (error.status !== 404) throw error;
      const { revision } = await get("changes");
      return { revision, title: "Not found · Skeg", draw: () => [back(), h("div.headline.idle", h("h1", "No such workload"), h("p", sentence(error.message)))] };
    }
  };
}

const back = () => h("a.back", { href: overviewAddress() }, "← Overview");

function imageSummary(row, { warnings, blocks }) {
  if (!row.container) return h("p", imageState(row));
  const image = h("code", { title: row.image }, row.image.replace(/@.*/, (pin) => `@${shortDigest(pin)}`));
  // The list of blocks gives the cause.
  const isBlockCause = blocks.some((block) => block.inForce && block.cause === reasonOf(row));
  return [
    facts([row.container, image, `policy ${row.policy}`, row.running && `serving ${row.running}`, row.soak && soakLeft(row.soak)]),
    h("p", imageState(row), " ", isBlockCause ? `${row.available} is blocked` : reasonOf(row)),
    row.warnings?.filter((warning) => !warnings.includes(warning)).map((warning) => h("p", state("ask", "Warning"), " ", warning)),
  ];
}

const recordName = ({ record }) => h("span.muted.record", record);
const isUrgent = (u) => u.need || u.phase === "Rolling";

function draw(data, tags) {
  const { workload, problem, updates, blocks } = data;
  const now = [
    problem && problemCard({ need: "settings", workload, problem }),
    ...blocks.filter(isOpenRequest).map((block) => blockCard(block, recordName(block))),
    ...updates.filter(isUrgent).map((u) => card(u, recordName(u))),
  ].filter(Boolean);
  return [
    back(),
    h("div.title", { id: "title" },
      h("h1", h("span.muted", `${workload.namespace}/`), workload.name),
      facts([workload.kind, ...data.gates]),
      !problem && data.images.map((row) => imageSummary(row, data)),
      data.warnings.map((warning) => h("p", state("ask", "Warning"), " ", warning)),
      !updates.some((u) => u.crash) && crashLog(workload, data.crash)),
    freezeCards(data.freezes),
    now.length > 0 && section("now", "Now", 0, h("ul.cards", now)),
    chain(data.chain),
    pods(data),
    blockList(blocks.filter((block) => block.inForce && !isOpenRequest(block))),
    earlierVersions(data),
    timeline(data, now.length > 0),
    data.containers.length > 0 && section("tags", "Tags passed over", 0,
      tags?.containers?.map((c) => passedOver(c, tags.containers.length > 1)) ?? h("p.panel.muted", tags?.error ?? "Asking the registry…")),
    section("commands", "Commands", 0, h("ul.lines.commands", data.commands.map(command))),
  ];
}

function blockList(blocks) {
  const list = (some) => h("ul.cards", some.map((block) => blockCard(block, recordName(block))));
  const recent = blocks.filter((block) => !block.outdated), outdated = blocks.filter((block) => block.outdated);
  return blocks.length > 0 && section("blocks", "Blocks", blocks.length, list(recent),
    outdated.length > 0 && h("details", h("summary", `${number(outdated.length)} from before the last good update`), list(outdated)));
}

const versionsAtFirst = 5;

function earlierVersions({ workload, versions, containers, readOnly }) {
  const row = ({ from, to, blocks, replacedAt, wasGood, actions }) => h("li", { "data-key": `${from[0].container}/${to.tag}@${to.digest}` },
    h("p.change", version(to, true), !wasGood && state("ask", "Not known to be good")),
    buttons(actions, { workload, from, to, blocks }, `to ${shortVersion(to)}`),
    facts([containers.length > 1 && from.map((f) => f.container).join(", "), replacedAt && ["replaced ", when(replacedAt)]]));
  const list = (some) => h("ul.lines.versions", some.map(row));
  return versions.length > 0 && section("versions", "Earlier versions", versions.length, list(versions.slice(0, versionsAtFirst)),
    versions.length > versionsAtFirst &&
      h("details", h("summary", `${number(versions.length - versionsAtFirst)} more`), list(versions.slice(versionsAtFirst))),
    readOnly && note(`No buttons: ${readOnly}`));
}

function timeline({ updates, blocks }, hasOthers) {
  const entries = [
    ...updates.filter((u) => !isUrgent(u)).map((u) => [u.sequence, card(u, recordName(u))]),
    ...blocks.filter((block) => !block.inForce && !isOpenRequest(block)).map((block) => [block.sequence, blockCard(block, recordName(block))]),
  ].sort(([a], [b]) => b - a).map(([, entry]) => entry);
  return section("timeline", "Timeline", 0, entries.length ? h("ol.cards.timeline", entries) :
    h("p.panel.muted", hasOthers ? "No earlier update." : "Skeg has not updated this workload yet."));
}

// A set of digests keeps its letter and colour for as long as the page is open.
const builds = new Map();

function buildOf(pod) {
  const key = pod.containers.map((c) => c.digest).join();
  if (!pod.containers.length || pod.containers.some((c) => !c.digest)) return { letter: "?", colour: "unknown" };
  if (!builds.has(key)) builds.set(key, { letter: String.fromCharCode(65 + builds.size % 26), colour: `build${builds.size % colours}` });
  return builds.get(key);
}

function tile(pod, prefix) {
  const { letter, colour } = buildOf(pod);
  const status = pod.terminating ? state("idle", "Stopping") : pod.ready ? state("good", "Ready") : pod.trouble ? state("bad", pod.trouble) : state("busy", "Not ready");
  return h(`li.tile.${colour}.${pod.ready ? "ready" : "unready"}`, { "data-key": pod.name, title: [pod.name, pod.node].filter(Boolean).join(" on ") },
    h("span.letter", letter),
    h("span.name", pod.name.startsWith(prefix) ? pod.name.slice(prefix.length) : pod.name),
    pod.containers.map((c) => h("code", c.tag, h("span.muted", c.digest ? `@${shortDigest(c.digest)}` : " not pulled"))),
    status, pod.restarts > 0 && h("small", count(pod.restarts, "restart")));
}

function pods({ pods, podCount, ready, wanted, workload }) {
  if (!podCount) return section("pods", "Pods", 0, h("p.panel.muted", workload.kind === "CronJob" ? "A CronJob's pods are not followed." : "It has no pods."));
  return section("pods", "Pods", podCount,
    h("ul.tiles", pods.map((pod) => tile(pod, `${workload.name}-`))),
    note(`${number(ready)} ready, ${number(wanted)} wanted. Pods with the same letter and colour report the same digest.`,
      podCount > pods.length && ` ${number(podCount - pods.length)} are not shown.`));
}

function passedOver({ name, error, reason, passed, passedCount, olderCount }, named) {
  const rows = (list) => table("passed", ["Tag", "Why not"], list.map(({ tag, reason }) => h("tr", h("th", { scope: "row" }, h("code", tag)), h("td", reason))));
  return h("div.group", { "data-key": name },
    h("p", named && h("strong", `${name}: `), error ? [state("bad", "No answer"), " ", error] : reason),
    passed.length > 0 && rows(passed.slice(0, 8)),
    passed.length > 8 && h("details", h("summary", `${number(passedCount - 8)} more`), rows(passed.slice(8)),
      passedCount > passed.length && note(`${number(passedCount - passed.length)} other tags are not shown.`)),
    note(olderCount ? `${count(olderCount, "matching tag")} from before the pushes that Skeg has put in order will not be deployed. ` :
      !error && !passed.length && "No tag was passed over. ", "The registry's answer may be a minute old."));
}

function command({ purpose, command }) {
  return h("li", { "data-key": command }, h("code", command),
    h("button", { type: "button", "data-copy": true, "aria-label": `Copy: ${purpose}` }, "Copy"), h("small", purpose));
}
