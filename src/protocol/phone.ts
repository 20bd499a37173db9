// What the phone page and its server agree on, besides the protocol itself.

export const SOCKET_PATH = "/ws";

/** A browser can set no header on a WebSocket, so the token travels as a second subprotocol. */
export const SUBPROTOCOL = "pitwall";
export const TOKEN_SUBPROTOCOL = "token.";

// A browser never sends what follows `#`, so a token there reaches no proxy's log.
export const TOKEN_FRAGMENT = "#token=";
export const TASK_FRAGMENT = "#/task/";
