// What the buttons do. Every action is confirmed in a dialog, whose question live updates do not change.

import { pathOf, post } from "./api.js";
import { h } from "./dom.js";
import { actionLabels, blockedImage, repository, sentence, shortVersion, state, tagOf } from "./parts.js";

const effects = {
  approve: "Your vote counts for this digest alone.",
  reject: "One rejection ends the update, even after an approval of yours. This image and every lower tag stay blocked until someone retries.",
  rollback: "The workload returns to its last good image. The one that it leaves stays blocked until someone retries.",
  retry: "The block is lifted, and the image is deployed if the policy and the gates still allow it.",
  unblock: "Only this block is lifted. If the policy then chooses the image and no gate holds it, it is deployed.",
  "rollback-to": "No gate or freeze holds a rollback. The block stays until someone lifts it, and a later push is deployed as usual.",
};
const done = {
  approve: "Approved", reject: "Rejected", rollback: "Rollback requested for", retry: "Retry requested for",
  unblock: "Block lifted for", "rollback-to": "Rollback requested for",
};

let toastTimer;
function toast(text) {
  const element = document.getElementById("toast");
  element.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.replaceChildren(), 5000);
}

const entry = (label, ...content) => [h("dt", label), h("dd", content)];
const imageEntry = (label, { image, tag, digest }) =>
  entry(label, h("code", h("strong", tag)), h("small", h("code", repository(image))), h("small", h("code", digest)));
const container = (name, ...entries) => h("dl", entry("Container", h("strong", name)), entries);

function describe(action, subject) {
  switch (action) {
    case "rollback":
      return subject.containers.map(({ name, to, lastGood }) => container(name, imageEntry("From", to), imageEntry("To", lastGood)));
    case "rollback-to":
      return subject.from.map((from, i) => container(from.container,
        imageEntry("From", { ...from, tag: tagOf(from.image) }), imageEntry("To", { ...subject.to, image: from.image }),
        entry("Blocks", blockedImage(subject.blocks[i]))));
    case "unblock":
      return subject.images.map((image) => container(image.container,
        entry("Unblocks", blockedImage(image), h("small", h("code", image.repository))), entry("Cause", subject.cause),
        image.alsoBlockedBy && entry("Note", `It stays blocked by ${image.alsoBlockedBy}.`)));
    default:
      return subject.containers.map(({ name, from, to }) => container(name, imageEntry("From", from), imageEntry("To", to)));
  }
}

// The server's refusals of the request itself. With any other error, an action may have gone through.
const isRefusal = (error) => error.status >= 400 && error.status < 500;

let checkOpenDialog = () => {};

// recheck disables the open dialog's button if its action is no longer possible, and says what has changed.
export const recheck = () => checkOpenDialog();

export function confirm(button, afterwards) {
  const { action } = button.dataset;
  const subject = JSON.parse(button.dataset.subject);
  const { workload, record, digests, from, to } = subject;
  const name = `${workload.namespace}/${workload.name}`;
  const send = (path) => post(`${pathOf(workload)}/${path}`, { record, digests, from, to });
  const dialog = document.querySelector("dialog");
  const outcome = h("p", { role: "alert" });
  const no = h("button", { type: "button", autofocus: true }, "Cancel");
  const yes = h("button.primary", { type: "button", id: "confirm" }, actionLabels[action]);
  const fail = (word, error) => {
    outcome.replaceChildren(state("bad", word), " ", error.message);
    // After a refusal, the user must close the dialog and open it again with current data.
    yes.disabled = isRefusal(error);
    no.textContent = "Close";
    no.focus();
  };
  let isSent = false;
  checkOpenDialog = () => dialog.open && !isSent && !yes.disabled && send(`check/${action}`).catch((error) => {
    if (error.status === 409 && !isSent) fail("Out of date", error);
  });
  no.onclick = () => dialog.close();
  yes.onclick = async () => {
    isSent = yes.disabled = true;
    try {
      const { blocked } = await send(action);
      if (yes.isConnected) dialog.close();
      toast(`${done[action]} ${name}${blocked ? `; ${[...new Set(blocked)].join(", ")} is blocked` : ""}`);
    } catch (error) {
      fail(isRefusal(error) ? "Refused" : "Not confirmed", error);
      if (!dialog.open || !yes.isConnected) toast(`${actionLabels[action]} ${name}: ${sentence(error.message)}`);
    }
    afterwards();
  };
  const question = { unblock: `Lift this block of ${name}?`, "rollback-to": `Roll back ${name} to ${to && shortVersion(to)}?` }[action];
  dialog.replaceChildren(h("h2", { id: "question" }, question ?? `${actionLabels[action]} ${name}?`), ...describe(action, subject),
    h("p.muted", effects[action]), outcome, h("div.actions", no, yes));
  dialog.showModal();
  recheck();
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
