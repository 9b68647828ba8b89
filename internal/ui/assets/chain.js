// The chain of workloads that an image passes, with the version at each step and what each waits for.

import { h } from "./dom.js";
import { held, link, section, sentence, state, when } from "./parts.js";

const tones = { stable: "good", trial: "busy", refused: "bad", unknown: "idle" };

function image({ version, stability, why, until }) {
  return h("p.change", h("code.version", version), state(tones[stability], sentence(why.replace(/^is /, ""))), until && h("small", "ends ", when(until)));
}

function wait({ version, reason, why }) {
  return h("div", h("p.change", version && h("code.version", version), state(...held(reason))), h("small", sentence(why)));
}

function step({ cluster, workload, position, hasPage, after, problem, images, waiting }) {
  const name = hasPage && position !== 0 ? link(workload) : h("span.workload", h("span.muted", `${cluster ? `${cluster}:` : ""}${workload.namespace}/`), workload.name);
  return h("li.step", { "data-key": `${cluster}/${workload.namespace}/${workload.kind}/${workload.name}`, "aria-current": position === 0 && "step" },
    h("div", name, h("small", workload.kind, after.length > 0 && `, after ${after.join(", ")}`)),
    images.map(image),
    problem && h("p", state("bad", sentence(problem))),
    waiting.map(wait));
}

export function chain(steps) {
  const positions = [...new Set(steps.map((s) => s.position))];
  return steps.length > 0 && section("chain", "Promotion", 0,
    h("ol.chain", positions.map((position) => h("li", { "data-key": position }, h("ul", steps.filter((s) => s.position === position).map(step))))));
}
