// Adds the grants that oidc-provider leaves to its users: token exchange, with ID-JAG, and the JWT
// bearer grant. The provider itself authenticates clients, and issues and introspects the tokens.
// `settings.trusted` has the public keys of each other issuer whose JWTs are accepted.
import { randomUUID } from 'node:crypto';
import { createRequire } from 'node:module';

const GRANT = 'urn:ietf:params:oauth:grant-type:';
const TYPE = 'urn:ietf:params:oauth:token-type:';

export default async function extend(provider, settings, { errors }) {
  const jose = await import(createRequire(settings.tools).resolve('jose'));
  const [own] = settings.keys;
  const trusted = { ...settings.trusted, [settings.issuer]: [{ kty: own.kty, n: own.n, e: own.e, kid: own.kid }] };

  async function verify(jwt, audience) {
    try {
      const keys = jose.createLocalJWKSet({ keys: trusted[jose.decodeJwt(jwt).iss] });
      return await jose.jwtVerify(jwt, keys, { audience });
    } catch (error) {
      throw new errors.InvalidGrant(error.message);
    }
  }

  async function issue(ctx, accountId, audience, scope = 'notes') {
    if (!audience) throw new errors.InvalidTarget();
    const resourceServer = new provider.ResourceServer(audience, { audience, scope, accessTokenFormat: 'opaque' });
    const token = new provider.AccessToken({ accountId, client: ctx.oidc.client, scope, resourceServer });
    const value = await token.save();
    ctx.body = { access_token: value, token_type: token.tokenType, expires_in: token.expiration };
  }

  provider.registerGrantType(`${GRANT}token-exchange`, async (ctx) => {
    const { params } = ctx.oidc;
    const { payload } = await verify(params.subject_token, 'chat');
    if (payload.suspended) throw new errors.InvalidGrant('the user is suspended');
    if (params.requested_token_type !== `${TYPE}id-jag`) {
      await issue(ctx, payload.sub, params.audience ?? params.resource, params.scope);
      ctx.body.issued_token_type = `${TYPE}access_token`;
      return;
    }
    if (params.subject_token_type !== `${TYPE}id_token`) throw new errors.InvalidRequest('not an ID token');
    const claims = { sub: payload.sub, resource: params.resource, scope: params.scope, jti: randomUUID() };
    const grant = await new jose.SignJWT(claims)
      .setProtectedHeader({ alg: 'RS256', kid: own.kid, typ: 'oauth-id-jag+jwt' })
      .setIssuer(settings.issuer).setAudience(params.audience).setExpirationTime('5m')
      .sign(await jose.importJWK(own, 'RS256'));
    ctx.body = { access_token: grant, token_type: 'N_A', issued_token_type: `${TYPE}id-jag` };
  }, ['subject_token', 'subject_token_type', 'requested_token_type', 'audience', 'resource', 'scope']);

  provider.registerGrantType(`${GRANT}jwt-bearer`, async (ctx) => {
    const { params } = ctx.oidc;
    const { payload, protectedHeader } = await verify(params.assertion, settings.issuer);
    const asked = protectedHeader.typ === 'oauth-id-jag+jwt' ? payload : params;
    await issue(ctx, payload.sub, asked.resource, asked.scope);
  }, ['assertion', 'resource', 'scope']);
}
