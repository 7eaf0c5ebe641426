// oidc-provider, set up by the JSON in $SETTINGS. It prints a line of JSON for each event.
import http from 'node:http';
import https from 'node:https';
import { createRequire } from 'node:module';
import { text } from 'node:stream/consumers';

const settings = JSON.parse(process.env.SETTINGS);
const library = await import(createRequire(settings.tools).resolve('oidc-provider'));
const report = (event, fields) => console.log(JSON.stringify({ event, ...fields }));
const HOUR = 3600;

const provider = new library.Provider(settings.issuer, {
  clients: settings.clients,
  jwks: { keys: settings.keys },
  // Cookies ignore ports, so two providers on one host need names of their own.
  cookies: {
    keys: ['test'],
    names: Object.fromEntries(
      ['session', 'interaction', 'resume'].map((name) => [name, `${name}${settings.port}`]),
    ),
  },
  scopes: ['openid', 'offline_access', 'notes'],
  claims: { openid: ['sub'], email: ['email'] },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, email: `${sub}@example.com` }) }),
  issueRefreshToken: (_, client) => client.grantTypeAllowed('refresh_token'),
  expiresWithSession: () => false,
  // A refresh token that is sent twice ends its whole grant.
  rotateRefreshToken: true,
  ttl: {
    AccessToken: settings.lifetime,
    ...Object.fromEntries(
      ['ClientCredentials', 'Grant', 'IdToken', 'Interaction', 'RefreshToken', 'Session']
        .map((name) => [name, HOUR]),
    ),
  },
  // The default pages load a font from the internet.
  renderError: (ctx, out) => { ctx.type = 'text'; ctx.body = JSON.stringify(out); },
  features: {
    clientCredentials: { enabled: true },
    dPoP: settings.nonces ? { nonceSecret: Buffer.alloc(32, 1), requireNonce: () => true } : {},
    devInteractions: { enabled: false },
    introspection: { enabled: true, allowedPolicy: () => true },
    registration: { enabled: settings.registration },
    revocation: { enabled: settings.revocation },
    resourceIndicators: {
      enabled: true,
      useGrantedResource: () => true,
      getResourceServerInfo: (_, audience) => ({ scope: 'notes', audience, accessTokenFormat: 'opaque' }),
    },
  },
});

provider.on('grant.success', (ctx) => report('granted', { type: ctx.oidc.params.grant_type, ...ctx.body }));
provider.on('grant.error', (ctx, error) => report('refused', { error: error.error }));
provider.on('grant.revoked', () => report('revoked'));
provider.on('registration_create.success', () => report('registered'));
provider.on('server_error', (_, error) => console.error(error));
if (settings.extension) await (await import(settings.extension)).default(provider, settings, library);

async function interact(request, response) {
  const { prompt, params, session, grantId } = await provider.interactionDetails(request, response);
  if (request.method === 'GET') {
    const name = prompt.name === 'login' ? '<input name="user">' : '';
    response.setHeader('Content-Type', 'text/html');
    response.end(`<form method="post">${name}<button>Allow</button><button name="deny">Deny</button></form>`);
    return;
  }
  const form = new URLSearchParams(await text(request));
  let result = { login: { accountId: form.get('user') } };
  if (form.has('deny')) {
    result = { error: 'access_denied' };
  } else if (prompt.name === 'consent') {
    const owner = { accountId: session.accountId, clientId: params.client_id };
    const grant = grantId ? await provider.Grant.find(grantId) : new provider.Grant(owner);
    grant.addOIDCScope((prompt.details.missingOIDCScope ?? []).join(' '));
    for (const [resource, scopes] of Object.entries(prompt.details.missingResourceScopes ?? {})) {
      grant.addResourceScope(resource, scopes.join(' '));
    }
    result = { consent: { grantId: await grant.save() } };
  }
  await provider.interactionFinished(request, response, result);
}

const serve = provider.callback();
function route(request, response) {
  if (request.url === '/jwks') report('keys');
  if (!request.url.startsWith('/interaction/')) serve(request, response);
  else interact(request, response).catch((error) => response.writeHead(400).end(String(error)));
}

const server = settings.tls ? https.createServer(settings.tls, route) : http.createServer(route);
server.listen(settings.port, settings.host);
