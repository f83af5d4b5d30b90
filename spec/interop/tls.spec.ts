// Needs openssl, and a server that was built with TLS.
import { execFileSync } from 'node:child_process';
import { copyFileSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { serverOf } from '../support/binaries';
import { inThisProcess, packhash } from '../support/cli';
import { range, until } from '../support/harness';
import { addressOf, bulk, PACKED_PLAN, useProxies } from '../support/raw';
import { HOST, startServer } from '../support/servers';

const folder = mkdtempSync(join(tmpdir(), 'packhash-tls-'));
const file = (name) => join(folder, name);
const openssl = (line) => execFileSync('openssl', line.split(' '), { cwd: folder, stdio: 'ignore' });

/** Makes `<name>.crt` and `<name>.key`. The certificate is self-signed unless it has an issuer. */
function certify(name, subject, issuer) {
  const signing = issuer ? ` -CA ${issuer}.crt -CAkey ${issuer}.key` : '';
  const key = `-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout ${name}.key`;
  openssl(`req -x509 ${key} -out ${name}.crt -subj /CN=${name} -addext subjectAltName=${subject}${signing}`);
}

beforeAll(() => {
  certify('self', `IP:${HOST}`);
  certify('authority', 'DNS:authority.test');
  certify('named', 'DNS:redis.test', 'authority');
  certify('client', 'DNS:client.test', 'authority');
});
afterAll(() => rmSync(folder, { recursive: true }));

const started = [];
afterEach(() => Promise.all(started.splice(0).map((server) => server.stop())));

async function serve(name, settings = {}, options = {}) {
  const server = await startServer(
    (port) => ({
      port: 0,
      'tls-port': port,
      'tls-cert-file': file(`${name}.crt`),
      'tls-key-file': file(`${name}.key`),
      'tls-ca-cert-file': file('authority.crt'),
      'tls-auth-clients': 'no',
      ...settings,
    }),
    options,
  );
  started.push(server);
  const args = (scheme) => ['set', 'n', 'a', '1', '--url', `${scheme}://${HOST}:${server.port}`];
  return { server, args, run: (flags = [], scheme = 'rediss') => inThisProcess([...args(scheme), ...flags]) };
}

const WORKS = { code: 0, stdout: 'OK\n', stderr: '' };
const fails = (message, code = 1) => ({ code, stdout: '', stderr: expect.stringMatching(message) });

test('a self-signed certificate is refused, with the flags that accept it', async () => {
  const { run, args } = await serve('self');
  expect(await run()).toEqual(fails(/self.signed.*--cacert.*--insecure/));
  expect(await run(['--tls'], 'redis')).toEqual(fails(/--cacert/));
  expect(await run(['--cacert', file('authority.crt')])).toEqual(fails(/--cacert/));
  expect(await run([], 'redis')).toEqual(fails(/rediss:\/\/ or --tls/));
  expect(await run(['--insecure'])).toEqual(WORKS);
  expect(await run(['--cacert', file('self.crt')], 'redis')).toEqual(WORKS);
  expect(await packhash(args('rediss'), { NODE_EXTRA_CA_CERTS: file('self.crt') })).toEqual(WORKS);
});

test('a private authority can be in a bundle, in DER form or in a directory, and the name is checked', async () => {
  const { run } = await serve('named');
  const bundle = ['self.crt', 'authority.crt'].map((name) => `# ${name}\n${readFileSync(file(name))}`).join('');
  writeFileSync(file('bundle.pem'), `\uFEFF${bundle.replaceAll('\n', '\r\n')}`);
  openssl('x509 -in authority.crt -outform DER -out authority.der');
  mkdirSync(file('trusted'));
  for (const name of ['authority.crt', 'self.key']) copyFileSync(file(name), file(`trusted/${name}`));

  expect(await run(['--sni', 'redis.test'])).toEqual(fails(/--cacert/));
  expect(await run(['--cacert', file('authority.crt')])).toEqual(fails(/--sni/));
  expect(await run(['--cacert', file('authority.crt'), '--sni', 'other.test'])).toEqual(fails(/--sni/));
  for (const [flag, name] of [
    ['--cacert', 'bundle.pem'],
    ['--cacert', 'authority.der'],
    ['--cacertdir', 'trusted'],
  ]) {
    expect([name, await run([flag, file(name), '--sni', 'redis.test'])]).toEqual([name, WORKS]);
  }
});

test("a server may ask for the client's certificate", async () => {
  const { run } = await serve('self', { 'tls-auth-clients': 'yes' });
  const as = (cert, key) => run(['--insecure', '--cert', file(cert), '--key', file(key)]);
  writeFileSync(file('both.pem'), Buffer.concat(['client.key', 'client.crt'].map((name) => readFileSync(file(name)))));
  expect(await run(['--insecure'])).toEqual(fails(/--cert and --key/));
  expect(await as('self.crt', 'self.key')).toEqual(fails(/--cert and --key/));
  expect([await as('client.crt', 'client.key'), await as('both.pem', 'both.pem')]).toEqual([WORKS, WORKS]);
});

const { rawClient } = useProxies();

test("the proxy reaches a server over TLS, and its certificate logs in none of the proxy's clients", async () => {
  const users = { user: 'client on nopass ~* +@all', requirepass: 'pw' };
  const settings = { 'tls-auth-clients': 'yes', 'tls-auth-clients-user': 'CN', ...users };
  const { server } = await serve('self', settings, { binary: serverOf('valkey-9.1') });
  writeFileSync(file('routes.json'), JSON.stringify(PACKED_PLAN));
  const args = ['proxy', '--routes', file('routes.json'), '--listen', '0', '--url', `rediss://${HOST}:${server.port}`];
  expect(await inThisProcess(args)).toEqual(fails(/--cacert/));

  const proxy = packhash([
    ...args,
    '--cacert',
    file('self.crt'),
    '--cert',
    file('client.crt'),
    '--key',
    file('client.key'),
  ]);
  const replies = await rawClient(await addressOf(proxy.child)).inTurn('get k:a', 'auth pw', 'set k:a 1', 'get k:a');
  proxy.child.kill();
  expect(replies).toEqual([expect.stringMatching(/^-NOAUTH/), '+OK\r\n', '+OK\r\n', bulk('1')]);
  expect(await proxy).toMatchObject({ code: 0, stderr: '' });
});

test('the flags reach the nodes of a Cluster', async () => {
  const { server, run } = await serve('self', {
    'cluster-enabled': 'yes',
    'tls-cluster': 'yes',
    'cluster-announce-ip': HOST,
  });
  const admin = (server.admin = server.connect({ tls: { ca: readFileSync(file('self.crt')) } }));
  await admin.cluster('ADDSLOTS', ...range(16_384));
  await until(async () => (await admin.cluster('INFO')).includes('cluster_state:ok'));
  expect(await run(['--cluster', '--cacert', file('self.crt')])).toEqual(WORKS);
});

test('a wrong file is named, with the cause, and a key is never printed', async () => {
  const { run } = await serve('self');
  openssl('pkey -in client.key -aes128 -passout pass:test -out locked.key');
  mkdirSync(file('none'));
  const secret = readFileSync(file('client.key'), 'utf8');
  for (const [flags, message] of [
    [['--cacert', file('absent')], /--cacert.*absent" cannot be read: no such file/],
    [['--cacert', folder], /is a directory/],
    [['--cacert', file('client.key')], /client\.key" is not a certificate/],
    [['--cacertdir', file('none')], /none" holds no certificate/],
    [['--cacertdir', file('self.crt')], /self\.crt" cannot be read: not a directory/],
    [['--key', file('client.crt')], /client\.crt" is not a private key/],
    [['--key', file('locked.key')], /locked\.key" needs a passphrase/],
    [['--key', secret], /path of a file, not its contents/],
    [['--cert', file('client.crt')], /--cert and --key together/],
    [['--cert', file('client.crt'), '--key', file('self.key')], /not the key of/],
  ]) {
    const result = await run(flags);
    expect(result).toEqual(fails(message, 2));
    expect(result.stderr).not.toContain(secret.split('\n')[1]);
  }
});
