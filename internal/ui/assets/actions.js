// What the buttons do. Every action is confirmed in a dialog that live updates do not change.

import { pathOf, post } from "./api.js";
import { h } from "./dom.js";
import { repository, sentence, state, actionLabels } from "./parts.js";

const effects = {
  approve: "Your vote counts for this digest alone.",
  reject: "One rejection ends the update. This image and every lower tag stay blocked until someone retries.",
  rollback: "The workload returns to its last good image. The one that it leaves stays blocked until someone retries.",
  retry: "The block is lifted, and the image is deployed if the policy and the gates still allow it.",
};
const done = { approve: "Approved", reject: "Rejected", rollback: "Rollback requested for", retry: "Retry requested for" };

let toastTimer;
function toast(text) {
  const element = document.getElementById("toast");
  element.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.replaceChildren(), 5000);
}

function describeChange(action, { name, from, to, lastGood }) {
  const image = (label, { image, tag, digest }) => [h("dt", label), h("dd", h("code", h("strong", tag)), h("small", h("code", repository(image))), h("small", h("code", digest)))];
  const [before, after] = action === "rollback" ? [to, lastGood] : [from, to];
  return h("dl", { "aria-label": name }, image("From", before), image("To", after));
}

export function confirm(button, afterwards) {
  const { action } = button.dataset;
  const { workload, record, digests, containers } = JSON.parse(button.dataset.update);
  const name = `${workload.namespace}/${workload.name}`;
  const dialog = document.querySelector("dialog");
  const outcome = h("p", { role: "alert" });
  const no = h("button", { type: "button", autofocus: true }, "Cancel");
  const yes = h("button.primary", { type: "button", id: "confirm" }, actionLabels[action]);
  no.onclick = () => dialog.close();
  yes.onclick = async () => {
    yes.disabled = true;
    try {
      await post(`${pathOf(workload)}/${action}`, { record, digests });
      if (yes.isConnected) dialog.close();
      toast(`${done[action]} ${name}`);
    } catch (error) {
      // With no answer from Skeg itself, the request may have gone through.
      const refused = error.status >= 400 && error.status < 500;
      outcome.replaceChildren(state("bad", refused ? "Refused" : "Not confirmed"), " ", sentence(error.message));
      if (!dialog.open) toast(`${actionLabels[action]} ${name}: ${error.message}`);
      yes.disabled = false;
      no.focus();
    }
    afterwards();
  };
  dialog.replaceChildren(h("h2", { id: "question" }, `${actionLabels[action]} ${name}?`), ...containers.map((c) => describeChange(action, c)),
    h("p.muted", effects[action]), outcome, h("div.actions", no, yes));
  dialog.showModal();
}

export async function copy(button) {
  const code = button.parentElement.querySelector("code");
  try {
    await navigator.clipboard.writeText(code.textContent);
    toast("Copied");
  } catch {
    // Browsers offer no clipboard to a page served over plain HTTP.
    getSelection().selectAllChildren(code);
    toast("Selected, ready to copy");
  }
}
