// Talking to the server, and the latest summary that it has given.

const UNREACHABLE = "The server cannot be reached, so that was not saved.";
const RETRY_MILLISECONDS = 700;

export const state = { summary: null, isOnline: true };
const listeners = [];
let queue = Promise.resolve();

export const onChange = (listener) => listeners.push(listener);

function changed(summary, isOnline) {
  // Answers can overtake each other, but after a restart any version is news.
  const isNews = summary && (!state.isOnline || !state.summary || summary.version >= state.summary.version);
  if (!isNews && isOnline === state.isOnline) return;
  if (isNews) state.summary = summary;
  state.isOnline = isOnline;
  if (!state.summary) return;
  for (const listener of listeners) listener();
}

export async function call(route, body = {}) {
  const request = {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  const response = await fetch(`api/${route}`, request).catch(() => null);
  if (!response) throw new Error(UNREACHABLE);
  const answer = await response.json().catch(() => ({ error: "The server failed. Its terminal says why." }));
  if (answer.error) throw new Error(answer.error);
  if (answer.summary) changed(answer.summary, true);
  return answer;
}

/** Runs the task after all earlier ones, so that steps arrive in the order of the keys. */
export function inTurn(task) {
  const result = queue.then(task);
  queue = result.catch(() => {});
  return result;
}

/** Follows the server for ever: through other tabs' labels, and through a restart. */
export async function watch() {
  for (;;) {
    // A browser has few connections to one server, and tabs out of sight must not hold them all.
    if (document.hidden && state.summary) {
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    }
    try {
      const response = await fetch(`api/summary?after=${state.isOnline ? state.summary?.version : ""}`);
      if (!response.ok) throw new Error(response.statusText);
      changed(await response.json(), true);
    } catch (error) {
      console.warn(error);
      changed(null, false);
      await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
    }
  }
}
