// The token for reads, where the server wants one. It lasts as long as the tab, and travels only in a header.

import { byId } from "./dom.js";

const KEY = "deadreckon-token";
let token = null;

// A browser that blocks storage throws, and then the token lasts until the page is reloaded.
function stored(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

export async function fetchWithToken(address, signal) {
  const sent = (token ??= stored((storage) => storage.getItem(KEY)));
  const response = await fetch(address, { signal, headers: sent ? { Authorization: `Bearer ${sent}` } : {} });
  if (sent !== token) return fetchWithToken(address, signal);
  const form = byId("sign-in");
  const isRefused = response.status === 401;
  const appears = isRefused && form.hidden;
  form.hidden = !isRefused;
  if (appears) byId("token").focus();
  if (isRefused) throw new Error(sent ? "the server refuses this token" : "the server wants a token");
  return response;
}

export function onToken(then) {
  byId("sign-in").addEventListener("submit", (event) => {
    event.preventDefault();
    token = byId("token").value.trim();
    byId("token").value = "";
    stored((storage) => storage.setItem(KEY, token));
    then();
  });
}
