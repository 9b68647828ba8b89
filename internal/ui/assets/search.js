// Remembers the overview's search in this tab, so that the way back from a workload leads to the same rows.

import { root } from "./api.js";

const key = `search ${root}`;

// A browser that blocks site data throws at any use of the storage. The search is then kept only in the history.
export function rememberSearch(query) {
  try {
    sessionStorage.setItem(key, query);
  } catch {}
}

export function overviewAddress() {
  try {
    return root + (sessionStorage.getItem(key) ?? "");
  } catch {
    return root;
  }
}
