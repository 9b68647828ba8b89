// The page of one workload: its pods, its updates, the tags passed over, and commands.

import { get, root } from "./api.js";
import { chain } from "./chain.js";
import { h } from "./dom.js";
import { card, count, imageState, note, number, problemCard, reasonOf, section, sentence, shortDigest, soakLeft, state, table } from "./parts.js";

const colours = 5;

export function workload(path, refresh) {
  let tags, askedAt = 0, askedFor;
  // The registry may be slow, so the rest of the page does not wait for it.
  const askForTags = (data) => {
    const about = JSON.stringify([data.containers, data.updates.map((u) => u.record + u.phase)]);
    if (about === askedFor && Date.now() - askedAt < 60_000) return;
    [askedAt, askedFor] = [Date.now(), about];
    get(`${path}/tags`).catch((error) => ({ error: error.message })).then((answer) => {
      if (about === askedFor) tags = answer;
      refresh();
    });
  };
  return async () => {
    try {
      const data = await get(path);
      askForTags(data);
      return { revision: data.revision, title: `${data.workload.name} · Skeg`, draw: () => draw(data, tags) };
    } catch (error) {
      if (error.status !== 404) throw error;
      const { revision } = await get("changes");
      return { revision, title: "Not found · Skeg", draw: () => [back(), h("div.headline.idle", h("h1", "No such workload"), h("p", sentence(error.message)))] };
    }
  };
}

const back = () => h("a.back", { href: root }, "← Overview");

function imageSummary(row, shown) {
  if (!row.container) return h("p", imageState(row));
  const image = h("code", { title: row.image }, row.image.replace(/@.*/, (pin) => `@${shortDigest(pin)}`));
  const facts = [row.container, image, `policy ${row.policy}`, row.running && `serving ${row.running}`, row.soak && soakLeft(row.soak)];
  return [
    h("p.facts", facts.filter(Boolean).map((fact) => h("span", fact))),
    h("p", imageState(row), " ", reasonOf(row)),
    row.warnings?.filter((warning) => !shown.includes(warning)).map((warning) => h("p", state("ask", "Warning"), " ", warning)),
  ];
}

function draw(data, tags) {
  const { workload, problem, updates } = data;
  const urgent = (u) => u.need || u.phase === "Rolling";
  const title = (u) => h("span.muted.record", u.record);
  const now = [problem && problemCard({ need: "settings", workload, problem }), ...updates.filter(urgent).map((u) => card(u, title(u)))].filter(Boolean);
  const earlier = updates.filter((u) => !urgent(u));
  return [
    back(),
    h("div.title", { id: "title" },
      h("h1", h("span.muted", `${workload.namespace}/`), workload.name),
      h("p.facts", [workload.kind, ...data.gates].map((fact) => h("span", fact))),
      !problem && data.images.map((row) => imageSummary(row, data.warnings)),
      data.warnings.map((warning) => h("p", state("ask", "Warning"), " ", warning))),
    now.length > 0 && section("now", "Now", 0, h("ul.cards", now)),
    chain(data.chain),
    pods(data),
    section("timeline", "Timeline", 0, earlier.length ? h("ol.cards.timeline", earlier.map((u) => card(u, title(u)))) :
      h("p.panel.muted", now.length ? "No earlier update." : "Skeg has not updated this workload yet.")),
    data.containers.length > 0 && section("tags", "Tags passed over", 0,
      tags?.containers?.map((c) => passedOver(c, tags.containers.length > 1)) ?? h("p.panel.muted", tags?.error ?? "Asking the registry…")),
    section("commands", "Commands", 0, h("ul.lines.commands", data.commands.map(command))),
  ];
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

function passedOver({ name, error, reason, passed, passedCount }, named) {
  const rows = (list) => table("passed", ["Tag", "Why not"], list.map(({ tag, reason }) => h("tr", h("th", { scope: "row" }, h("code", tag)), h("td", reason))));
  return h("div.group", { "data-key": name },
    h("p", named && h("strong", `${name}: `), error ? [state("bad", "No answer"), " ", error] : reason),
    passed.length > 0 && rows(passed.slice(0, 8)),
    passed.length > 8 && h("details", h("summary", `${number(passedCount - 8)} more`), rows(passed.slice(8)),
      passedCount > passed.length && note(`${number(passedCount - passed.length)} lower tags are not shown.`)),
    note(!error && !passed.length && "No tag was passed over. ", "The registry's answer may be a minute old."));
}

function command({ purpose, command }) {
  return h("li", { "data-key": command }, h("code", command),
    h("button", { type: "button", "data-copy": true, "aria-label": `Copy: ${purpose}` }, "Copy"), h("small", purpose));
}
