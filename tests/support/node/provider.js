// An OpenID provider for the tests: node provider.js PORT REDIRECT_URI
//
// Its own login page takes any password. PUT /users/NAME with a JSON list gives a user those groups,
// and DELETE removes the user with all that they were issued.

import { generateKeyPairSync } from "node:crypto";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import Provider from "oidc-provider";

const [port, redirect] = process.argv.slice(2);
const users = new Map();
const issued = [];
const program = (id) => ({ client_id: id, client_secret: "secret", grant_types: ["client_credentials"], redirect_uris: [], response_types: [] });

const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [
    { client_id: "console", client_secret: "secret", redirect_uris: [redirect], grant_types: ["authorization_code", "refresh_token"] },
    program("robot"),
    program("drone"),
  ],
  jwks: { keys: [generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" })] },
  cookies: { keys: ["for the tests"] },
  claims: { profile: ["preferred_username", "groups"] },
  findAccount: (_, id) => users.has(id) ? { accountId: id, claims: () => ({ sub: id, preferred_username: id, groups: users.get(id) }) } : undefined,
  issueRefreshToken: () => true,
  rotateRefreshToken: true,
  extraTokenClaims: (_, token) => ({ groups: users.get(token.accountId ?? token.clientId) }),
  ttl: { ClientCredentials: (_, token) => token.resourceServer.accessTokenTTL },
  features: {
    clientCredentials: { enabled: true },
    introspection: { enabled: true, allowedPolicy: () => true },
    resourceIndicators: {
      // A program asks for the resource urn:FORMAT:AUDIENCE:SECONDS.
      getResourceServerInfo(_, resource) {
        const [, accessTokenFormat, audience, seconds] = resource.split(":");
        return { scope: "", audience, accessTokenFormat, accessTokenTTL: Number(seconds) };
      },
    },
  },
});
provider.on("client_credentials.saved", (token) => issued.push(token));
// Its pages would load a font from the internet.
provider.use(async (context, next) => {
  await next();
  if (typeof context.body === "string") context.body = context.body.replace(/@import url\(.*?\);/g, "");
});

const callback = provider.callback();
createServer(async (request, response) => {
  const [, name] = request.url.match(/^\/users\/(.*)/) ?? [];
  if (!name) return callback(request, response);
  if (request.method === "PUT") users.set(name, await json(request));
  else {
    users.delete(name);
    await Promise.all(issued.filter((token) => token.clientId === name).map((token) => token.destroy()));
  }
  response.end();
}).listen(port, "127.0.0.1", () => console.log("ready"));
