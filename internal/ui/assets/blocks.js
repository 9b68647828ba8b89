// What keeps updates back on purpose: freezes and blocks. A request for a rollback to a chosen version is a block too.

import { h } from "./dom.js";
import { arrow, blockedImage, buttons, facts, namespaceList, shortVersion, state, version, when } from "./parts.js";

const longTime = { dateStyle: "medium", timeStyle: "long" };

export function freezeCards(freezes) {
  const card = ({ namespaces, until, by, reason }) => h("li.card.cold", { "data-key": namespaces[0] },
    h("div.body",
      h("div.head", state("cold", "Frozen"), h("strong", namespaceList(namespaces)),
        h("span", "until ", h("time", { datetime: until }, new Date(until).toLocaleString("en-GB", longTime)))),
      reason && h("p", h("q", reason)),
      facts([by && `by ${by}`, ["ends ", when(until)], "updates wait, and rollbacks do not"])));
  return freezes.length > 0 && h("ul.cards", { id: "freezes", "aria-label": "Freezes" }, freezes.map(card));
}

// isOpenRequest reports whether someone waits for the block's rollback, or has yet to learn that it will not come.
export const isOpenRequest = (block) => Boolean(block.need) || block.rollback?.state === "due";

function label({ rollback, inForce, liftedBy }) {
  switch (rollback?.state) {
    case "due": return ["busy", "Rollback requested"];
    case "delayed": return ["ask", "Rollback waits"];
    case "refused": return ["bad", "Rollback refused"];
    default: return inForce ? ["ask", "Blocked"] : ["idle", liftedBy ? "Block lifted" : "Block ended"];
  }
}

export function blockCard(block, title) {
  const { workload, record, digests, images, cause, rollback, inForce, by, liftedBy } = block;
  const [tone, word] = label(block);
  const showsTarget = ["due", "delayed", "refused"].includes(rollback?.state);
  const image = (i) => h("p.change", images.length > 1 && h("span.muted", i.container),
    showsTarget ? [h("code.version", i.version), arrow(), version(rollback.to, true)] : blockedImage(i));
  return h(`li.card.${tone}`, { "data-key": `${workload.namespace}/${record}/block` },
    h("div.body",
      h("div.head", state(tone, word), title, images.map(image)),
      rollback?.message ? h("p.cause", rollback.message) : !by && h("p", cause),
      facts([
        by && (rollback ? `${by} asked for a rollback to ${shortVersion(rollback.to)}` : `blocked by ${by}`),
        liftedBy && `lifted by ${liftedBy}`,
        by && when(block.createdAt),
        rollback?.state === "refused" && "this request has changed and blocked nothing",
        inForce && block.outdated && "a later update has gone well",
      ])),
    buttons(block.actions, { workload, record, digests, images, cause }, images.map((i) => i.version).join(", ")));
}
