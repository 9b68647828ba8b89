// Keeps the page up to date, without getting in the way of whoever is using it.

import { confirm, copy, recheck } from "./actions.js";
import { get, ApiError, root } from "./api.js";
import { onLogAnswer } from "./crash.js";
import { show } from "./dom.js";
import { overview } from "./overview.js";
import { sentence } from "./parts.js";
import { workload } from "./workload.js";

const main = document.querySelector("main");
const byId = (id) => document.getElementById(id);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

const path = (location.origin + location.pathname).slice(root.length);
const load = path.startsWith("workloads/") ? workload(path, refresh) : overview(refresh);
onLogAnswer(refresh);

// Updates pause while a finger is down or the pointer has just reached a button, so that nothing moves under it.
const pauseAfter = { pointerdown: 5000, pointerup: 400, pointercancel: 400, pointermove: 3000 };
let pausedUntil = 0;
for (const [type, ms] of Object.entries(pauseAfter)) {
  main.addEventListener(type, ({ target, buttons }) => {
    const aiming = type !== "pointermove" || buttons || target.closest("[data-action]");
    pausedUntil = aiming ? performance.now() + ms : 0;
  }, { passive: true });
}

// A click on a button that has just appeared or moved is ignored, since it was aimed at something else.
const clickDelay = 500;
const movedAt = new WeakMap();
const placeOf = (button) => `${Math.round(button.getBoundingClientRect().top)} ${button.dataset.subject}`;

function paint({ title, draw }) {
  const first = !main.querySelector("h1");
  const before = new Map([...main.querySelectorAll("[data-action]")].map((button) => [button, placeOf(button)]));
  document.title = title;
  show(main, draw());
  for (const button of main.querySelectorAll("[data-action]")) {
    if (!first && before.get(button) !== placeOf(button)) movedAt.set(button, performance.now());
  }
}

main.addEventListener("click", ({ target, detail }) => {
  const byKeyboard = detail === 0;
  if (target.matches("[data-copy]")) copy(target);
  if (target.matches("[data-action]") && (byKeyboard || performance.now() - (movedAt.get(target) ?? -clickDelay) >= clickDelay)) {
    confirm(target, () => { pausedUntil = 0; refresh(); });
  }
});

let requested = 0, painted = 0, lastLiveAt;

async function update() {
  const request = ++requested;
  const view = await load();
  recheck();
  while (performance.now() < pausedUntil) await sleep(100);
  if (request > painted) {
    painted = request;
    paint(view);
  }
  return view.revision;
}

function refresh() {
  update().catch(report);
}

// report shows whether the page is live. With an error, it marks the content as stale.
function report(error) {
  const [tone, word] = error ? ["bad", "Not live"] : ["good", "Live"];
  byId("live").className = `state ${tone}`;
  byId("live").textContent = word;
  document.body.classList.toggle("stale", Boolean(error));
  if (!error) lastLiveAt = new Date();
  const cause = error && (error.status ? sentence(error.message) : "Skeg does not answer, or your sign-in has ended");
  show(byId("trouble"), error && `${cause}. ${lastLiveAt ? `What you see may be as old as ${lastLiveAt.toLocaleTimeString()}. ` : ""}Trying again.`);
}

async function loadSession() {
  const { voter, readOnly, cluster } = await get("session");
  byId("cluster").textContent = cluster;
  byId("viewer").textContent = readOnly ? "Read-only" : voter;
  byId("viewer").title = readOnly ?? "The name on your votes and requests";
}

// nextChange returns when there is something new, or when the tab has been hidden. Over HTTP/1.1 a browser has six
// connections to a host for all its tabs, so only the one with the focus holds one open. Other visible ones poll.
async function nextChange(revision) {
  const controller = new AbortController();
  const { signal } = controller;
  addEventListener("blur", () => controller.abort(), { signal });
  document.addEventListener("visibilitychange", () => controller.abort(), { signal });
  try {
    for (const deadline = Date.now() + 20_000; !document.hidden && Date.now() < deadline;) {
      if (document.hasFocus()) return await get("changes", { after: revision }, signal);
      if ((await get("changes", null, signal)).revision !== revision) return;
      await sleep(1000);
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    controller.abort();
  }
}

async function follow() {
  for (let hasSession = false; ;) {
    // A hidden tab costs the server nothing.
    while (document.hidden && painted) await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    try {
      if (!hasSession) await loadSession();
      hasSession = true;
      const revision = await update();
      const { outageAt } = await get("changes");
      report(outageAt && new ApiError(503, `the Kubernetes API server did not answer at ${new Date(outageAt).toLocaleTimeString()}`));
      await Promise.all([nextChange(revision), sleep(500)]);
    } catch (error) {
      hasSession = false;
      report(error);
      await sleep(2000);
    }
  }
}

follow();
