// Reading the server. A key lives in this tab alone. A token dies with its server, so the tabs of
// this origin, which includes the port, may share it.

const KEY = "foldline-key", TOKEN = "foldline-token";

export function setToken(token) {
  sessionStorage.removeItem(KEY);
  localStorage.setItem(TOKEN, token);
}

export function setKey(key) {
  sessionStorage.setItem(KEY, key);
}

export const hasKey = () => Boolean(sessionStorage.getItem(KEY));

/** A refusal has a `status`. Any other error means that the server was not reached. */
export async function get(route, query = {}) {
  const secret = sessionStorage.getItem(KEY) ?? localStorage.getItem(TOKEN);
  const headers = secret ? { "X-Foldline-Key": secret } : {};
  const response = await fetch(`api/${route}?${new URLSearchParams(query)}`, { headers });
  if (response.ok) return response.json();
  const body = await response.json().catch(() => ({}));
  const message = body.error?.message ?? `The server answered ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status, code: body.error?.code });
}
