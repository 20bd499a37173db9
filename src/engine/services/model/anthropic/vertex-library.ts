// The entry of the bundle that stands in for both packages.
export { AnthropicVertex } from "@anthropic-ai/vertex-sdk";
export { GoogleAuth, OAuth2Client } from "google-auth-library";
