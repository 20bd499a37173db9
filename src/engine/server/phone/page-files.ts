import { readAsset } from "../../../assets.ts";

const FILES = {
  "/": ["index.html", "text/html; charset=utf-8"],
  "/page.js": ["page.js", "text/javascript; charset=utf-8"],
  "/page.css": ["page.css", "text/css; charset=utf-8"],
  "/icon.svg": ["icon.svg", "image/svg+xml"],
} as const;

/** Trusted Types with no policy: the browser itself refuses to turn any string into markup or script. */
const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
];

export const PAGE_HEADERS = {
  "content-security-policy": POLICY.join("; "),
  "x-content-type-options": "nosniff",
  "referrer-policy": "no-referrer",
  "cache-control": "no-store",
};

/** The page by path. It holds no data. */
export function readPageFiles(): Map<string, { type: string; body: Buffer }> {
  return new Map(
    Object.entries(FILES).map(([path, [file, type]]) => [
      path,
      { type, body: readAsset("dist", "phone", file) },
    ]),
  );
}
