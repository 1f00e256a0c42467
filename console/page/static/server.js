// Questions to the server, about the cluster and time that are shown.

import { view } from "./address.js";
import { fetchWithToken } from "./token.js";

// A little longer than the server gives a replay.
const PATIENCE_MS = 190_000;

export async function ask(question, query = {}, patience = PATIENCE_MS) {
  const given = Object.entries({ cluster: view.cluster, time: view.time, ...query }).filter(([, value]) => value !== null);
  const request = new AbortController();
  const deadline = setTimeout(() => request.abort(), patience);
  try {
    const response = await fetchWithToken(`page/${question}?${new URLSearchParams(given)}`, request.signal);
    const body = await response.json();
    if (!response.ok) throw Object.assign(new Error(body.message ?? `the server answered ${response.status}`), { body });
    return body;
  } catch (error) {
    if (error instanceof SyntaxError) throw new Error("the answer is not deadreckon's; a proxy may stand in the way");
    throw error instanceof TypeError || request.signal.aborted ? new Error("the server does not answer") : error;
  } finally {
    clearTimeout(deadline);
  }
}
