import { expect, test } from "vitest";
import { maskLog } from "../../src/engine/services/secrets/in-logs.ts";
import { Secrets } from "../../src/engine/services/secrets/secrets.ts";

const RANDOM = "a1B2c3D4e5F6".repeat(3);
const UUID = "3f2b8c1e-9d4a-4c6b-8e7f-1a2b3c4d5e6f";

const mask = async (message, known) => (await maskLog([{ message, stack: null }], known))[0].message;

// What is between « and » must go, and nothing else.
test.each([
  "login failed user=jo password=«hunter2» attempt=3",
  "password=«swordfish» was refused",
  "wrong password: «Tr0ub4dor&3», try again",
  "Server=db;User Id=sa;Password=«p@ss»;Encrypt=true",
  "GET /reset?token=«abc123»&next=home 200",
  "sent Authorization: Bearer «abc123» to billing",
  "sent Authorization: Basic «am86aHVudGVyMg==» to billing",
  `retrying with Bearer «${RANDOM}»`,
  'headers {"Authorization":["Bearer «abc»"],"Accept":["*/*"]}',
  `Cookie: theme=dark; sid=«${RANDOM}»; lang=en`,
  'body {"user":"jo","password":"«two \\"words»","client_secret": "«s3cret»"}',
  'body "{\\"apiKey\\":\\"«abc123»\\",\\"n\\":1}"',
  '{"values":[{"key":"password","value":{"stringValue":"«hunter2»"}}]}',
  "{ user: 'jo', password: '«swordfish»' }",
  '{"password"=>"«swordfish»"}',
  "user: jo, password: «swordfish»",
  "password=«abc(12x»",
  "Authorization: Bearer «opaque» failed",
  "https://shop.example:8443/hook?id=1&token=«abc123»",
  "{User:jo Password:«swordfish»}",
  "<password>«swordfish»</password>",
  "ran mysql --password «hunter2» --user jo",
  `x-api-key: «${UUID}»`,
  "postgres is down: postgres://postgres:«postgres»@db:5432/shop",
  "redis://:«p@ss»@cache:6379",
  "dial app:«hunter2hunter2»@tcp(db)/app",
  `GitHub refused «ghp_${RANDOM}».`,
  `expired «eyJ${RANDOM}.eyJ${RANDOM}.${RANDOM}» for jo`,
  `bad key «-----BEGIN PRIVATE KEY-----\n${RANDOM}\n${RANDOM}\n-----END PRIVATE KEY-----» in config`,
  `bad key «-----BEGIN PRIVATE KEY-----\n${RANDOM}\n${RANDOM}»…`,
  'cut short {"password":"«hunte…»',

  "Invalid token: expired",
  "password: required",
  "Password: must be at least 8 characters",
  "SyntaxError: Unexpected token: '<'",
  "JsonWebTokenError: invalid signature",
  "Authorization: Bearer token is missing",
  "could not read secret: java.io.IOException: /etc/shop/secret.json",
  "token=null password=[FILTERED] secret=*** max_tokens=4096 pass=3 auth=ok",
  `cache miss key=order-12345 idempotency_key=${UUID} token_id=81723 request_id=${RANDOM}`,
  `GET https://shop.example/orders/${UUID}?page=2 from jo@example.com`,
  "http://localhost:3000?email=jo@example.com",
  "    at verifyToken (/app/auth/token.js:12:5)\n\tat com.shop.Password.check(Password.java:42)",
  `    at f (https://shop.example/assets/${RANDOM}.js:1:200)`,
  "shop::auth::token::verify at src/secret.rs:7:5",
  '  File "/app/login.py", line 9\n    token = fetch_token(user, password=read_password())',
])("%s", async (line) => {
  const masked = await mask(line.replace(/[«»]/g, ""));
  expect(masked.replace(/\[secret \w+\]/g, "«»")).toBe(line.replace(/«[^»]*»/g, "«»"));
  expect(await mask(masked)).toBe(masked);
});

test("a known secret is masked whole, under its own name", async () => {
  const known = new Secrets();
  known.learn("DB_PASSWORD", "correct horse 42");
  expect(await mask("password=correct horse 42", known)).toBe("password=[secret DB_PASSWORD]");
});

test("other work goes on while a long log is masked", async () => {
  const entries = Array.from({ length: 200 }, (_, n) => ({
    message: `${n} token=abc${n}`,
    stack: "at f ".repeat(800),
  }));
  await mask("The rules are loaded.");
  let turns = 0;
  let next = setImmediate(function turn() {
    turns++;
    next = setImmediate(turn);
  });
  const masked = await maskLog(entries);
  clearImmediate(next);
  expect(masked.map(({ message }) => message)).toEqual(entries.map((_, n) => `${n} token=[secret token]`));
  expect(turns).toBeGreaterThan(10);
});
