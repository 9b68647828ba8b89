// The end of a crashed container's log, or else the command that shows it.

import { get, pathOf } from "./api.js";
import { h } from "./dom.js";

// The last answer for each workload, and what was asked. A log is read once for each crash, and not at each change.
const logs = new Map();
const askAgainAfter = 60_000;
let onAnswer = () => {};

export const onLogAnswer = (refresh) => { onAnswer = refresh; };

function loadLog(workload, crash) {
  const path = pathOf(workload), requestKey = JSON.stringify(crash);
  const known = logs.get(path) ?? {};
  const isSamePod = known.answer?.crash?.pod === crash.pod;
  const hasLines = isSamePod && known.answer.lines.length > 0;
  const isAsked = known.requestKey === requestKey && (hasLines || Date.now() - known.askedAt < askAgainAfter);
  // The log of a run that has not ended yet would replace the lines that show the cause.
  if (!isAsked && !(crash.running && hasLines) && !known.inFlight) {
    logs.set(path, Object.assign(known, { requestKey, askedAt: Date.now(), inFlight: true }));
    get(`${path}/log`).catch((error) => ({ crash, lines: [], unavailable: error.message })).then((answer) => {
      if (answer.lines.length > 0 || !hasLines) known.answer = answer;
      known.inFlight = false;
      onAnswer();
    });
  }
  return isSamePod ? known.answer : null;
}

// Without withLog nothing is read, so that a flood of failures does not become a flood of requests.
export function crashLog(workload, crash, withLog = true) {
  if (!crash) return null;
  const answer = withLog && loadLog(workload, crash);
  if (answer && answer.lines.length > 0) {
    return h("figure.log", h("figcaption", h("small", `Log of ${crash.pod}, container ${crash.container}`)),
      h("pre", { tabindex: 0 }, answer.lines.join("\n")));
  }
  return h("div.log-command", h("code", crash.command),
    h("button", { type: "button", "data-copy": true, "aria-label": "Copy the command for the log" }, "Copy"),
    answer && h("small", answer.unavailable ? `Run this for the log, since ${answer.unavailable}.` : "The log is empty."));
}
