import { SOCKET_PATH, TOKEN_FRAGMENT } from "../../protocol/wire.ts";

// Not a cookie: one would also go to every other port of the host, such as an agent's forwarded dev server.
const KEY = "pitwall.token";
const TIMEOUT_MS = 8000;

export function hasTokenInLink(): boolean {
  return location.hash.startsWith(TOKEN_FRAGMENT);
}

/** Moves a pairing link's token out of the address bar and into storage. A stale link unpairs nothing. */
export async function takeTokenFromLink(): Promise<void> {
  const token = location.hash.slice(TOKEN_FRAGMENT.length).replace(/[^\w-].*/, "");
  history.replaceState(null, "", location.pathname);
  if (storedToken() === "" || (await refusalOf(token)) === null) localStorage.setItem(KEY, token);
}

export function storedToken(): string {
  return localStorage.getItem(KEY) ?? "";
}

/** A browser hides why a WebSocket was refused, and a plain request tells. Null: nothing speaks against it. */
export async function refusalOf(token: string): Promise<string | null> {
  try {
    const response = await fetch(SOCKET_PATH, {
      headers: { authorization: `Bearer ${token}` },
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    return response.status === 401 || response.status === 403 ? await response.text() : null;
  } catch {
    return null;
  }
}
