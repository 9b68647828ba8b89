// Talks to the JSON API, wherever the page is mounted.

// Built from parts, since fetch refuses an address with a user name in it.
export const root = location.origin + new URL("..", import.meta.url).pathname;

export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

async function request(path, options, cancel) {
  const timeout = AbortSignal.timeout(40_000);
  const signal = cancel ? AbortSignal.any([cancel, timeout]) : timeout;
  // Without no-store, Chromium makes two tabs take turns at the same address.
  const response = await fetch(`${root}api/v1/${path}`, { cache: "no-store", signal, ...options });
  const body = await response.json().catch(() => null);
  if (!response.ok || !body) throw new ApiError(response.status, body?.error ?? `the server answered ${response.status}`);
  return body;
}

export const get = (path, query, signal) => request(query ? `${path}?${new URLSearchParams(query)}` : path, {}, signal);

export const post = (path, body) =>
  request(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

export const pathOf = ({ namespace, kind, name }) =>
  ["workloads", namespace, kind.toLowerCase(), name].map(encodeURIComponent).join("/");
